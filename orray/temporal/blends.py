"""Weighted sums of a layer's units that mark an event better than any one of them."""

from collections.abc import Sequence

import numpy as np

from orray.temporal.events import FEWEST, Ranked, Trial, rank_layer

ROUNDS = 6
AFTER = 0.03  # The share of a trial that stands for what follows an onset.
SHRINKAGE = 0.05
SUFFIX = ".blend"  # Makes the name of a layer's blends from its own.


def blend(trials: Sequence[Trial], lengths: Sequence[int], seeds: Sequence[Ranked]) -> np.ndarray:
    """Weights (units, seeds), a column for the event of each seed, which may come from any layer.

    In turn, Fisher's discriminant parts what precedes the onsets from what follows them, and the onsets move
    to where that sum crosses its best threshold. No label takes part.
    """
    sample = np.concatenate([trial.values for trial in trials])
    spread = sample.std(0) + 1e-6
    for _ in range(ROUNDS):
        weights = np.stack([_discriminant(trials, seed.onsets, spread) for seed in seeds], axis=1)
        weights = (weights / ((sample @ weights).std(0) + 1e-12)).astype(np.float32)
        seeds = rank_layer("", blended(trials, weights), lengths)
    return weights


def blended(trials: Sequence[Trial], weights: np.ndarray) -> list[Trial]:
    return [Trial(trial.values @ weights, trial.changes) for trial in trials]


def _discriminant(trials: Sequence[Trial], onsets: np.ndarray, spread: np.ndarray) -> np.ndarray:
    cuts = [(values, round(onset * len(values))) for (values, _), onset in zip(trials, onsets, strict=True)]
    before = np.concatenate([values[:at] for values, at in cuts]) / spread
    after = (
        np.concatenate([values[at:][: max(FEWEST, round(AFTER * len(values)))] for values, at in cuts])
        / spread
    )
    if min(len(before), len(after)) < 2:
        return np.zeros(len(spread))
    # With more units than steps, any onsets could be parted, and would seem to be an event.
    ridge = SHRINKAGE + len(spread) / min(len(before), len(after))
    scatter = np.cov(before.T) + np.cov(after.T) + ridge * np.eye(len(spread))
    return np.linalg.solve(scatter, after.mean(0) - before.mean(0)) / spread
