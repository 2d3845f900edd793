"""The best segmentation, over durations of any length, in O(K^2 + K log T) a step at worst.

The best path through sub-states is another thing: a duration's probability is a sum over such paths.

A segment from step s that has lasted n more steps scores worth(s) + bend(n), plus terms that all starts
share. bend(n) = log C(n + r - 1, n) is rising and concave, so a start that a later one has overtaken never
leads again. That soon befalls most, so the RECENT ones are simply compared. One that still leads them as it
leaves joins a queue of the starts that will ever lead, each with the step when its reign begins.
"""

import math

import numpy as np
from numba import njit
from numba import uint64 as at  # An unsigned index is not checked for counting from the end.

RECENT = 16
FLOOR = -1e6  # Of evidence below its step's best. An outlier must not drown the digits of a running sum.
STEP, REIGN = 0, 1
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz"})


def bend_table(shapes: np.ndarray, steps: int) -> np.ndarray:
    """bend(n) as (r - 1, n)."""
    logs, bends = np.log(np.arange(1, steps + shapes.max())), np.zeros((shapes.max(), steps))
    for row in range(1, len(bends)):
        bends[row] = bends[row - 1] + logs[row - 1 : row - 1 + steps] - logs[row - 1]
    return bends


@kernel
def _join(queue: np.ndarray, head: int, tail: int, worth: np.ndarray, bend: np.ndarray, t: int) -> int:
    """Offer the start that leaves the recent ones at step t to `queue[head:tail]`. Returns the new tail."""
    new, reign, steps = t - RECENT + 1, t, len(worth)
    while tail > head:
        old, behind = queue[tail - 1, STEP], max(queue[tail - 1, REIGN], t)
        lead = worth[new] - worth[old]
        if lead < bend[behind - old] - bend[behind - new]:
            reign = steps
            while lead > 0 and reign - behind > 1:
                middle = (reign + behind) // 2
                if lead < bend[middle - old] - bend[middle - new]:
                    behind = middle
                else:
                    reign = middle
            break
        tail -= 1
    queue[tail, STEP], queue[tail, REIGN] = new, reign
    return tail + (reign < steps)


@kernel
def _advance(
    evidence: np.ndarray,
    start: np.ndarray,
    transitions: np.ndarray,
    shapes: np.ndarray,
    stay: np.ndarray,
    bends: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each step and activity (T, K): its best score if it ends there, and that segment's start."""
    steps, count = evidence.shape
    log_stay, log_end, running = np.log(stay), np.log(1 - stay) * shapes, np.zeros(count)
    ends, starts = np.empty((steps, count)), np.empty((steps, count), np.int32)
    worth, queues = np.empty((count, steps)), np.empty((count, steps, 2), np.int32)
    heads, tails, allowed = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64)
    for t in range(steps):
        for k in range(count):
            if evidence[t, k] == -np.inf:
                tails[k], allowed[k], running[k], ends[t, k] = heads[k], 0, 0, -np.inf
                continue
            entering, r = -np.inf if t else start[k], at(shapes[k] - 1)
            for i in range(count if t else 0):
                entering = max(entering, ends[at(t - 1), i] + transitions[i, k])
            worth[k, t] = entering - running[k] - log_stay[k]
            running[k] += evidence[t, k] + log_stay[k]
            allowed[k] = min(allowed[k] + 1, RECENT)
            best, age = -np.inf, 0
            for n in range(allowed[k]):
                score = worth[k, at(t - n)] + bends[r, n]
                best, age = max(best, score), n if score > best else age
            if age == RECENT - 1:
                tails[k] = _join(queues[k], heads[k], tails[k], worth[k], bends[r], t)
            if tails[k] > heads[k]:
                heads[k] += tails[k] - heads[k] > 1 and queues[k, at(heads[k] + 1), REIGN] <= t
                leader = queues[k, at(heads[k]), STEP]
                score = worth[k, at(leader)] + bends[r, at(t - leader)]
                if score >= best:
                    best, age = score, t - leader
                else:
                    tails[k] = heads[k]
            ends[t, k], starts[t, k] = best + running[k] + log_end[k], t - age
    return ends, starts


@kernel
def _last_segment(
    evidence: np.ndarray,
    start: np.ndarray,
    transitions: np.ndarray,
    shapes: np.ndarray,
    stay: np.ndarray,
    bends: np.ndarray,
    ends: np.ndarray,
) -> tuple[float, int, int]:
    """Its score, activity and start. The recording cuts it short, so it scores P(duration >= length)."""
    steps, count = evidence.shape
    log_stay, since = np.log(stay), -np.log(stay)
    best, activity, begin = -np.inf, 0, 0
    for s in range(steps - 1, -1, -1):
        stays, ceiling = steps - 1 - s, -np.inf if s else 0.0
        for k in range(count if s else 0):
            ceiling = max(ceiling, ends[at(s - 1), k])
        for k in range(count):
            since[k] += evidence[at(s), k] + log_stay[k]
            if ceiling + since[k] + bends[at(shapes[k] - 1), at(stays)] > best:  # Few pass this bound.
                entering = -np.inf if s else start[k]
                for i in range(count if s else 0):
                    entering = max(entering, ends[s - 1, i] + transitions[i, k])
                term = total = 1.0  # Fewer than r tosses of "move on" came before the last "stay".
                for moves in range(1, shapes[k]):
                    term *= (1 - stay[k]) * (stays + moves - 1) / moves
                    total += term
                score = entering + since[k] + math.log(total)
                if score > best:
                    best, activity, begin = score, k, s
    return best, activity, begin


@kernel
def _levelled(evidence: np.ndarray) -> tuple[np.ndarray, float]:
    """The evidence less each step's best, and the sum of those."""
    levelled, total = np.empty_like(evidence), 0.0
    for t in range(len(evidence)):
        peak = -np.inf
        for k in range(evidence.shape[1]):
            peak = max(peak, evidence[t, k])
        for k in range(evidence.shape[1]):
            levelled[t, k] = max(evidence[t, k] - peak, FLOOR) if evidence[t, k] > -np.inf else -np.inf
        total += peak
    return levelled, total


def best_path(
    evidence: np.ndarray, start: np.ndarray, transitions: np.ndarray, shapes: np.ndarray, stay: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log-probability and the activities (T,). `evidence` (T, K), `start` and `transitions` are logs."""
    levelled, offset = _levelled(evidence)
    problem = (levelled, start, transitions, shapes, stay, bend_table(shapes, len(evidence)))
    ends, starts = _advance(*problem)
    score, activity, begin = _last_segment(*problem, ends)
    path = np.full(len(evidence), activity)
    while stop := begin:
        activity = (ends[stop - 1] + transitions[:, activity]).argmax()
        begin = starts[stop - 1, activity]
        path[begin:stop] = activity
    return score + offset, path
