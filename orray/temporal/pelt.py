"""Change points by PELT under the kernelised mean change (Killick et al. 2012; Arlot et al. 2019)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from ruptures import KernelCPD
from scipy.spatial.distance import cdist, pdist

MIN_STEPS = 2
MAX_UNITS = 32  # The kernel's cost grows with the width, so wider layers go by principal components.
SAMPLE_STEPS = 1000  # Of a signal, wherever statistics are enough.
EXACT_STEPS = 4000  # The longest signal that PELT sees whole.
SETTLING = 16  # How far a change of a thinned signal may move, in its steps.
SEGMENT_STEPS = 256  # That stand for a segment meanwhile.
SEARCH_ROUNDS = 16


def stride(steps: int, most: int = SAMPLE_STEPS) -> int:
    return -(-steps // most)


def thinned(signal: np.ndarray, most: int = SAMPLE_STEPS) -> np.ndarray:
    return signal[:: stride(len(signal), most)].copy()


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
        """The first step of every segment of `signal` (T, units) but the first.

        PELT takes time by the square of a segment's length. So a long signal is thinned, and each change
        then moved to the step that suits its two segments best.
        """
        rows, skip = self._project(signal), stride(len(signal), EXACT_STEPS)
        found = skip * self._pelt(rows[::skip], self.penalty / skip)
        if skip == 1:
            return found
        edges = np.r_[0, found, len(rows)]
        return np.array([self._settle(rows, skip, *edges[n : n + 3]) for n in range(len(found))], int)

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

    def _settle(self, rows: np.ndarray, skip: int, start: int, change: int, stop: int) -> int:
        reach = SETTLING * skip
        first, last = (
            max(change - reach, (start + change) // 2 + 1),
            min(change + reach, (change + stop) // 2),
        )

        def kernel(some: np.ndarray, others: np.ndarray) -> np.ndarray:
            return np.exp(-self.gamma * cdist(some, others, "sqeuclidean"))

        def costs(segment: np.ndarray) -> np.ndarray:
            """Each doubtful step's squared distance from the segment's mean in the kernel's space, less 1."""
            sample = thinned(segment, SEGMENT_STEPS)
            return kernel(sample, sample).mean() - 2 * kernel(rows[first:last], sample).mean(1)

        return first + int(np.r_[0, np.cumsum(costs(rows[start:change]) - costs(rows[change:stop]))].argmin())

    def _project(self, signal: np.ndarray) -> np.ndarray:
        return signal.astype(np.float32) @ self.axes.astype(np.float32)

    def _pelt(self, signal: np.ndarray, penalty: float) -> np.ndarray:
        # PELT never prunes a constant signal, and would take quadratic time to find nothing.
        if len(signal) < 2 * MIN_STEPS or (signal == signal[0]).all():
            return np.empty(0, int)
        search = KernelCPD("rbf", MIN_STEPS, params={"gamma": self.gamma})
        return np.array(search.fit_predict(signal, pen=penalty)[:-1], int)
