"""Expectation maximisation of the posterior. Priors are imagined data, added to the expected counts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from orray.temporal.hsmm.categorical import Categorical
from orray.temporal.hsmm.dynamics import Dynamics, Events, Impossible
from orray.temporal.hsmm.gaussian import Gaussian, Moments

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Trial(NamedTuple):
    """Indicators (T, levels), Gaussian values (T, D), labels (T,) with -1 for none, and its weight in EM.

    `closing` (K,) is the evidence that its end gives, unless a label says otherwise.
    """

    symbols: csr_array
    values: np.ndarray
    labels: np.ndarray
    closing: np.ndarray
    weight: float = 1


@dataclass(frozen=True)
class Statistics:
    """All that the M-step needs: `symbols` (K, levels) are counts."""

    events: Events
    symbols: np.ndarray
    moments: Moments

    def __add__(self, other: Statistics) -> Statistics:
        events = map(add, self.events, other.events, strict=True)
        moments = map(add, self.moments, other.moments, strict=True)
        return Statistics(Events(*events), self.symbols + other.symbols, Moments(*moments))


@dataclass(frozen=True)
class Parameters:
    """The probability of each step's observation is raised to the power `temper`."""

    dynamics: Dynamics
    categorical: Categorical
    gaussian: Gaussian
    temper: float = 1

    def evidence(self, trial: Trial) -> np.ndarray:
        """Logs (T, K), which are -inf for the activities that a label rules out."""
        evidence = self.categorical.evidence(trial.symbols)
        if trial.values.size:
            evidence += self.gaussian.evidence(trial.values)
        if self.temper != 1:
            evidence *= self.temper
        if trial.labels[-1] < 0:
            evidence[-1] += trial.closing
        rows = np.flatnonzero(trial.labels >= 0)
        evidence[rows] += np.where(trial.labels[rows, None] == np.arange(evidence.shape[1]), 0, -np.inf)
        return evidence

    def count(self, trial: Trial, posteriors: np.ndarray, events: Events) -> Statistics:
        weights = posteriors if trial.weight == 1 else trial.weight * posteriors
        return Statistics(
            Events(*(trial.weight * counts for counts in events)),
            (trial.symbols.T @ weights).T,
            self.gaussian.expect(trial.values, weights),
        )

    def expect(self, trial: Trial) -> tuple[float, Statistics] | None:
        """The E-step on one trial, with its weighted log-likelihood. None if the trial is impossible."""
        try:
            likelihood, posteriors, events = self.dynamics.expect(self.evidence(trial))
        except Impossible:
            return None
        return trial.weight * likelihood, self.count(trial, posteriors, events)

    def maximise(self, statistics: Statistics, diagonal: bool) -> Parameters:
        return Parameters(
            Dynamics.maximising(statistics.events, self.dynamics.shapes),
            Categorical.maximising(statistics.symbols, self.categorical.levels),
            Gaussian.maximising(statistics.moments, diagonal),
            self.temper,
        )

    def log_prior(self, prior: Statistics) -> float:
        emissions = self.categorical.log_density(prior.symbols) + self.gaussian.log_density(prior.moments)
        return self.dynamics.log_density(prior.events) + self.temper * emissions


def step(
    parameters: Parameters, trials: Sequence[Trial], prior: Statistics, diagonal: bool, spread: Map
) -> tuple[float, Parameters]:
    """The objective, log-likelihood plus log-prior, and parameters for which it is no lower."""
    results = list(spread(parameters.expect, trials))
    if None in results:
        raise Impossible(results.index(None))
    likelihoods, statistics = zip(*results, strict=True)
    return sum(likelihoods) + parameters.log_prior(prior), parameters.maximise(
        sum(statistics, prior), diagonal
    )
