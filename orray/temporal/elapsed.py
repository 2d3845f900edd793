"""The baseline for remaining progress: a predictor that sees no frame, only the time since the first."""

from collections.abc import Sequence

import numpy as np


def remaining_by_elapsed(lengths: Sequence[int], instants: int) -> np.ndarray:
    """The guess for each of `instants` that has the least mean absolute error on videos of these lengths.

    That is a median over the videos still running. Each weighs one over its length, as errors are averaged
    within a video first.
    """
    ends = np.sort(lengths) - 1
    weights = np.cumsum(1 / (ends + 1))
    elapsed = np.arange(instants)
    ended = np.r_[0, weights][np.searchsorted(ends, elapsed)]
    typical = ends.take(np.searchsorted(weights, (ended + weights[-1]) / 2), mode="clip")
    return np.maximum(0, 1 - elapsed / typical)
