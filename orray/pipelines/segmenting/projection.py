"""Gaussian observables from sensors: standardised, seen with their surroundings, and reduced."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from orray.pipelines.segmenting.config import SensorConfig

OUTLIER = 3  # Standard deviations, beyond which a reading counts as no further out.
STILL = 0.05  # Standard deviations a step. Slower motion is all alike.


def _moments(values: np.ndarray) -> np.ndarray:
    """The mean and standard deviation (2, C) of the known values in (T, C); 1 where there is no spread."""
    counts = np.isfinite(values).sum(0).clip(1)
    mean = np.nansum(values, 0, dtype=float) / counts
    deviation = np.sqrt(np.nansum(np.square(values - mean), 0) / counts)
    return np.stack([mean, np.where(deviation > 1e-6 * abs(mean), deviation, 1)])


def _standardise(values: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return (values - moments[0]) / moments[1]


def _explained(cases: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> float:
    """The share of each channel's variance that lies between activities, summed over the channels."""
    marks = np.concatenate(labels)
    values, marks = np.concatenate(cases)[marks >= 0], marks[marks >= 0]
    values = _standardise(values, _moments(values))
    return sum(
        np.square(_moments(values[marks == k])[0]).sum() * np.mean(marks == k) for k in np.unique(marks)
    )


def _suits_per_case(cases: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> bool:
    """It removes the offsets of a surgeon or a set-up, but also what a case's mix of activities does.

    One labelled case cannot tell which matters more. Of the two, offsets do more harm.
    """
    within = [_standardise(values, _moments(values)) for values in cases]
    return bool(_explained(within, labels) >= _explained(cases, labels) - 1e-6)


def _features(
    values: np.ndarray, moments: np.ndarray | None, config: SensorConfig, rate: float
) -> np.ndarray:
    """(T, C) to (T, a multiple of C). A missing reading lies on the line between its neighbours."""
    values = _standardise(values, _moments(values) if moments is None else moments).clip(-OUTLIER, OUTLIER)
    steps = np.arange(len(values))
    for column in values.T:
        if (lost := np.isnan(column)).any():
            column[lost] = 0 if lost.all() else np.interp(steps[lost], steps[~lost], column[~lost])
    parts = [values]
    for seconds in config.context:
        reach = max(1, round(seconds * rate))
        means = uniform_filter1d(values, reach | 1, axis=0)
        parts += [means[(steps + offset).clip(0, steps[-1])] for offset in (-reach, reach)]
    if config.motion:
        speed = abs(values[(steps + 1).clip(max=steps[-1])] - values[(steps - 1).clip(0)]) / 2
        motion = np.log(STILL + uniform_filter1d(speed, round(config.motion * rate) | 1, axis=0))
        parts.append(_standardise(motion, _moments(motion)) if moments is None else motion)
    return np.hstack(parts)


@dataclass(frozen=True)
class Projection:
    """The training cases' `moments` (2, C), or None to use each case's own, and their principal `axes`."""

    moments: np.ndarray | None
    axes: np.ndarray

    @classmethod
    def fit(
        cls, cases: Sequence[np.ndarray], labels: Sequence[np.ndarray], config: SensorConfig, rate: float
    ) -> Projection:
        per_case = _suits_per_case(cases, labels) if config.per_case is None else config.per_case
        moments = None if per_case else _moments(np.concatenate(cases))
        total, products = np.zeros(1), np.zeros((1, 1))
        for values in cases:
            features = _features(values, moments, config, rate)
            total, products = total + features.sum(0), products + features.T @ features
        variances, axes = np.linalg.eigh(products - np.outer(total, total) / sum(map(len, cases)))
        varying = variances > 1e-8 * variances.max(initial=0)
        return cls(moments, axes[:, varying][:, ::-1][:, : config.components])

    def __call__(self, values: np.ndarray, config: SensorConfig, rate: float) -> np.ndarray:
        """(T, C) to (T, components). A step without any reading stays missing."""
        points = _features(values, self.moments, config, rate) @ self.axes
        points[np.isnan(values).all(1)] = np.nan
        return points
