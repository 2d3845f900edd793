"""Change points by PELT under the kernelised mean change (Killick et al. 2012; Arlot et al. 2019)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from ruptures import KernelCPD
from scipy.spatial.distance import pdist

MIN_STEPS = 2
MAX_UNITS = 32  # The kernel's cost grows with the width, so wider layers go by principal components.
SAMPLE_STEPS = 1000  # Of a signal, wherever statistics are enough.
SEARCH_ROUNDS = 16


def stride(steps: int) -> int:
    return -(-steps // SAMPLE_STEPS)


def thinned(signal: np.ndarray) -> np.ndarray:
    return signal[:: stride(len(signal))].copy()


@dataclass(frozen=True)
class Detector:
    """An RBF kernel, over the directions `axes` (units, at most MAX_UNITS), and a penalty for each change."""

    axes: np.ndarray
    gamma: float
    penalty: float = 1

    @classmethod
    def of(cls, sample: np.ndarray) -> Detector:
        """With the kernel's width from the median distance between rows of `sample` (N, units)."""
        # Left to itself, ruptures takes the median of all pairs, and holds them all.
        rows = thinned(sample).astype(np.float64)
        rows -= rows.mean(0)
        if (units := rows.shape[1]) > MAX_UNITS:
            axes = np.linalg.svd(rows, full_matrices=False).Vh[:MAX_UNITS].T
        else:
            axes = np.eye(units)
        distances = pdist(rows @ axes, "sqeuclidean")
        apart = distances[distances > 0]
        return cls(axes, 1 / float(np.median(apart)) if len(apart) else 1)

    def changes(self, signal: np.ndarray) -> np.ndarray:
        """The first step of every segment of `signal` (T, units) but the first."""
        return self._pelt(self._project(signal), self.penalty)

    def tuned(self, signals: Sequence[np.ndarray], lengths: Sequence[int], count: float) -> Detector:
        """With the penalty that finds nearest to `count` changes in the mean.

        `signals` may be thinned from `lengths` steps: costs shrink with the steps, and so does the penalty.
        """
        trials = [(self._project(each), len(each) / n) for each, n in zip(signals, lengths, strict=True)]
        # No change can save more than the kernel's cost of a whole trial, which is under its length.
        low, high, tried = 1e-4, float(max(lengths)), {}
        for _ in range(SEARCH_ROUNDS):
            penalty = math.sqrt(low * high)
            found = np.mean([len(self._pelt(signal, penalty * share)) for signal, share in trials])
            tried[penalty] = abs(found - count)
            if tried[penalty] <= 0.01 * count:
                break
            low, high = (penalty, high) if found > count else (low, penalty)
        return replace(self, penalty=min(tried, key=tried.__getitem__))

    def _project(self, signal: np.ndarray) -> np.ndarray:
        return signal.astype(np.float32) @ self.axes.astype(np.float32)

    def _pelt(self, signal: np.ndarray, penalty: float) -> np.ndarray:
        # PELT never prunes a constant signal, and would take quadratic time to find nothing.
        if len(signal) < 2 * MIN_STEPS or (signal == signal[0]).all():
            return np.empty(0, int)
        search = KernelCPD("rbf", MIN_STEPS, params={"gamma": self.gamma})
        return np.array(search.fit_predict(signal, pen=penalty)[:-1], int)
