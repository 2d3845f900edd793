"""The best segmentation, over durations of any length, in O(K^2 + K log T) a step at worst.

The best path through sub-states is another thing: a duration's probability is a sum over such paths.

A segment from step s that has lasted n more steps scores worth(s) + bend(n), plus terms that all starts
share. bend(n) = log C(n + r - 1, n) is rising and concave, so a later start that overtakes an earlier one
stays ahead. Each activity keeps a queue of the starts that will ever lead, with the step when each takes
over.
"""

import math

import numpy as np
from numba import njit

FLOOR = -1e6  # Of evidence below its step's best. An outlier must not drown the digits of a running sum.
kernel = njit(cache=True, nogil=True, error_model="numpy")


@kernel
def _overtaking(bend: np.ndarray, lead: float, early: int, late: int, behind: int, steps: int) -> int:
    """The first step after `behind` at which the start `late`, worth `lead` more, is ahead; or `steps`."""
    ahead, stride = behind + 1, 1
    while ahead < steps and lead < bend[ahead - early] - bend[ahead - late]:
        behind, stride = ahead, 2 * stride
        ahead = min(behind + stride, steps)
    while ahead - behind > 1:
        middle = (ahead + behind) // 2
        if lead < bend[middle - early] - bend[middle - late]:
            behind = middle
        else:
            ahead = middle
    return ahead


@kernel
def _log_survival(stays: int, shape: int, stay: float) -> float:
    """log P(at least this many stays) - stays log p: fewer than r moves come before the last of them."""
    term = total = 1.0
    for moves in range(1, shape):
        term *= (1 - stay) * (stays + moves - 1) / moves
        total += term
    return math.log(total)


@kernel
def best_path(
    evidence: np.ndarray,
    start: np.ndarray,
    transitions: np.ndarray,
    shapes: np.ndarray,
    stay: np.ndarray,
    bends: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The log-probability and the activities (T,). `evidence` (T, K), `start` and `transitions` are logs.

    `bends` (R, T) holds bend(n) for r = 1 to R, where an activity has that r.
    """
    steps, count = evidence.shape
    log_stay, log_end = np.log(stay), np.log(1 - stay) * shapes
    # Of the best segmentation in which k ends at t: its score, and where that last segment starts.
    ends, starts = np.empty((steps, count)), np.empty((steps, count), np.int32)
    first, reign = np.empty((count, steps), np.int32), np.empty((count, steps), np.int32)
    worth, head, tail = np.empty((count, steps)), np.zeros(count, np.int64), np.zeros(count, np.int64)
    entering, running, peaks = start.copy(), np.zeros(count), np.empty(steps)
    path = np.zeros(steps, np.int64)
    for t in range(steps):
        peak = -np.inf
        for k in range(count):
            peak = max(peak, evidence[t, k])
        peaks[t] = peak
        for k in range(count):
            low, high, r = head[k], tail[k], shapes[k] - 1
            if evidence[t, k] == -np.inf:
                head[k], tail[k], ends[t, k] = 0, 0, -np.inf
                continue
            running[k] += log_stay[k]
            value, takeover = entering[k] - running[k], t
            while high > low:
                lead, early, since = (
                    value - worth[k, high - 1],
                    first[k, high - 1],
                    max(reign[k, high - 1], t),
                )
                if lead < bends[r, since - early] - bends[r, since - t]:
                    takeover = _overtaking(bends[r], lead, early, t, since, steps) if lead > 0 else steps
                    break
                high -= 1
            if high == low:
                low = high = 0
            if takeover < steps and value > -np.inf:
                first[k, high], reign[k, high], worth[k, high] = t, takeover, value
                high += 1
            if high - low > 1 and reign[k, low + 1] <= t:
                low += 1
            head[k], tail[k], ends[t, k] = low, high, -np.inf
            running[k] += max(evidence[t, k] - peak, FLOOR)
            if high > low:
                starts[t, k] = first[k, low]
                ends[t, k] = worth[k, low] + bends[r, t - first[k, low]] + running[k] + log_end[k]
        for k in range(count):
            entering[k] = _best_entry(ends, t, transitions, k)

    # The recording cuts the last segment short, so it scores P(duration >= length).
    best, activity, begin = -np.inf, 0, 0
    for k in range(count):
        since_start = -log_stay[k]
        for s in range(steps - 1, -1, -1):
            if evidence[s, k] == -np.inf:
                break
            since_start += max(evidence[s, k] - peaks[s], FLOOR) + log_stay[k]
            score = since_start + (_best_entry(ends, s - 1, transitions, k) if s else start[k])
            if score + bends[shapes[k] - 1, steps - 1 - s] > best:  # A bound, which spares most logarithms.
                score += _log_survival(steps - 1 - s, shapes[k], stay[k])
                if score > best:
                    best, activity, begin = score, k, s
    if best == -np.inf:
        return best, path
    path[begin:] = activity
    while begin:
        stop, score, following = begin, -np.inf, activity
        for i in range(count):
            if ends[stop - 1, i] + transitions[i, following] > score:
                score, activity = ends[stop - 1, i] + transitions[i, following], i
        begin = starts[stop - 1, activity]
        path[begin:stop] = activity
    return best + peaks.sum(), path


@njit(cache=True, fastmath={"nnan", "nsz"})
def _best_entry(ends: np.ndarray, t: int, transitions: np.ndarray, k: int) -> float:
    best = -np.inf
    for i in range(len(transitions)):
        best = max(best, ends[t, i] + transitions[i, k])
    return best
