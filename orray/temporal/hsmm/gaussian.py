"""Gaussian observables. A missing value, NaN, is integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Weighted counts (K,), sums (K, D), and sums of outer products (G, D, D) with their counts (G,)."""

    counts: np.ndarray
    sums: np.ndarray
    products: np.ndarray
    freedom: np.ndarray


def _patterns(values: np.ndarray) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    """Rows of (T, D) that lack the same columns, and which columns (D,) they have."""
    known = ~np.isnan(values)
    if known.all():
        yield slice(None), known[0]
        return
    _, which, sizes = np.unique(np.packbits(known, 1), axis=0, return_inverse=True, return_counts=True)
    for rows in np.split(np.argsort(which, kind="stable"), sizes.cumsum()[:-1]):
        yield rows, known[rows[0]]


@dataclass(frozen=True)
class Gaussian:
    """`means` (K, D), and `covariances` (G, D, D): one that is tied across activities, or one for each."""

    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def maximising(cls, moments: Moments, diagonal: bool) -> Gaussian:
        means = moments.sums / moments.counts[:, None]
        groups = (len(moments.freedom), len(means) // len(moments.freedom), means.shape[1])
        explained = moments.sums.reshape(groups).mT @ means.reshape(groups)
        covariances = (moments.products - explained) / moments.freedom[:, None, None]
        return cls(means, covariances * np.eye(means.shape[1]) if diagonal else covariances)

    def _groups(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Each covariance, with the activities that share it."""
        size = len(self.means) // len(self.covariances)
        for group, covariance in enumerate(self.covariances):
            yield slice(group * size, (group + 1) * size), covariance

    def evidence(self, values: np.ndarray) -> np.ndarray:
        evidence = np.empty((len(values), len(self.means)))
        for rows, known in _patterns(values):
            for own, covariance in self._groups():
                root = np.linalg.cholesky(covariance[np.ix_(known, known)])
                whiten, means = np.linalg.inv(root).T, self.means[own][:, known]
                points, centres = (values[rows][:, known] - means[0]) @ whiten, (means - means[0]) @ whiten
                squares = (
                    np.vecdot(points, points)[:, None] - 2 * points @ centres.T + np.vecdot(centres, centres)
                )
                evidence[rows, own] = -squares / 2 - np.log(root.diagonal() * np.sqrt(2 * np.pi)).sum()
        return evidence

    def expect(self, values: np.ndarray, weights: np.ndarray) -> Moments:
        """The moments of (T, D) under weights (T, K), with missing values regressed on the known ones."""
        sums, products = np.zeros_like(self.means), np.zeros_like(self.covariances)
        for rows, known in _patterns(values) if values.size else ():
            points, lost = values[rows], ~known
            for group, (own, covariance) in enumerate(self._groups()):
                if known.all():
                    sums[own] += weights[rows, own].T @ points
                    products[group] += (points.T * weights[rows, own].sum(1)) @ points
                    continue
                slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[np.ix_(known, lost)])
                doubt = covariance[np.ix_(lost, lost)] - covariance[np.ix_(lost, known)] @ slopes
                products[group][np.ix_(lost, lost)] += weights[rows, own].sum() * doubt
                for k in range(own.start, own.stop):
                    filled = points.copy()
                    filled[:, lost] = self.means[k, lost] + (points - self.means[k])[:, known] @ slopes
                    sums[k] += weights[rows, k] @ filled
                    products[group] += (filled.T * weights[rows, k]) @ filled
        counts = np.ones(len(weights)) @ weights
        return Moments(counts, sums, products, counts.reshape(len(products), -1).sum(1))

    def log_density(self, moments: Moments) -> float:
        """Of values with these moments, up to a constant."""
        total = 0.0
        for group, (own, covariance) in enumerate(self._groups()):
            means, sums = self.means[own], moments.sums[own]
            scatter = moments.products[group] - sums.T @ means - means.T @ sums
            scatter += (means.T * moments.counts[own]) @ means
            total -= np.linalg.solve(covariance, scatter).trace() / 2
            total -= moments.freedom[group] * np.linalg.slogdet(covariance).logabsdet / 2
        return total

    def sample(self, path: np.ndarray, random: np.random.Generator) -> np.ndarray:
        values = self.means[path]
        for own, covariance in self._groups():
            rows = (path >= own.start) & (path < own.stop)
            values[rows] += random.normal(size=values[rows].shape) @ np.linalg.cholesky(covariance).T
        return values
