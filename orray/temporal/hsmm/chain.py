"""Forward and backward passes, exact for durations of any length, in O(K r + K^2) a step.

After each step an activity tosses a coin until it comes up "stay", with probability p. Its r-th "move on"
ends it. So its duration less one is negative binomial, and the "move on"s so far are a sub-state that makes
the process Markov. `chain` (K, R) holds the probability of each activity and sub-state at the coming step.

Each pass is written once and compiled twice: on probabilities where `logs` is None, which is fast, and on
their logarithms otherwise, which cannot underflow.
"""

import math

import numpy as np
from numba import njit

TINY = 1e-150  # A probability below this, times a transition's, could underflow.
Logs = bool | None
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@kernel
def _plus(a: float, b: float, logs: Logs) -> float:
    if logs is None:
        return a + b
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 40 else high


@kernel
def _times(a: float, b: float, logs: Logs) -> float:
    return a * b if logs is None else a + b


@kernel
def _plain(a: float, logs: Logs) -> float:
    return a if logs is None else math.exp(a)


@kernel
def forward(
    evidence: np.ndarray,
    chain: np.ndarray,
    transitions: np.ndarray,
    shapes: np.ndarray,
    coin: np.ndarray,
    kept: np.ndarray,
    logs: Logs,
) -> float:
    """The log-likelihood of `evidence` (T, K), which is in logs. Moves `chain` on, in place.

    `coin` (K, 2) is p and 1 - p. `kept` (T, 3, K) gets, given the steps so far, the probability of each
    activity, that it ends here, and the factor by which this step raised it. One row of it is enough for
    the likelihood alone. Returns -inf if the evidence is impossible, and NaN where only logs will do.
    """
    steps, count = evidence.shape
    zero = 0.0 if logs is None else -np.inf
    mass, likelihood, product = np.full(count, zero), 0.0, 1.0
    for k in range(count):
        for j in range(shapes[k]):
            mass[k] = _plus(mass[k], chain[k, j], logs)
    for t in range(steps):
        row, peak, total = min(t, len(kept) - 1), -np.inf, zero
        for k in range(count):
            peak = max(peak, evidence[t, k] if mass[k] > zero else -np.inf)
        if peak == -np.inf:
            return -np.inf
        for k in range(count):
            gain = zero
            if mass[k] > zero and evidence[t, k] > -np.inf:
                gain = math.exp(evidence[t, k] - peak) if logs is None else evidence[t, k] - peak
                if logs is None and mass[k] * gain < TINY:
                    return np.nan
            kept[row, 2, k] = gain
            total = _plus(total, _times(mass[k], gain, logs), logs)
        if logs is None:
            scale, likelihood, product = 1 / total, likelihood + peak, product * total
            if product < TINY:  # Logarithms are slow, so one serves many steps.
                likelihood, product = likelihood + math.log(product), 1.0
        else:
            scale, likelihood = -total, likelihood + peak + total
        for k in range(count):
            stay, move, gain = coin[k, 0], coin[k, 1], _times(kept[row, 2, k], scale, logs)
            tossing, staying, keep = zero, zero, _times(stay, gain, logs)
            for j in range(shapes[k]):
                tossing = _plus(chain[k, j], _times(tossing, move, logs), logs)
                chain[k, j] = _times(tossing, keep, logs)
                staying = _plus(staying, chain[k, j], logs)
            kept[row, 0, k] = _plain(_times(mass[k], gain, logs), logs)
            kept[row, 1, k] = _times(tossing, _times(move, gain, logs), logs)
            kept[row, 2, k], mass[k] = gain, staying
        for k in range(count):
            entering = zero
            for i in range(count):
                entering = _plus(entering, _times(kept[row, 1, i], transitions[i, k], logs), logs)
            chain[k, 0], mass[k] = _plus(chain[k, 0], entering, logs), _plus(mass[k], entering, logs)
    return likelihood + math.log(product)


@kernel
def backward(
    kept: np.ndarray, transitions: np.ndarray, shapes: np.ndarray, coin: np.ndarray, logs: Logs
) -> tuple[np.ndarray, np.ndarray]:
    """Posteriors (T, K), and the expected number (K, K) of each transition, from what `forward` kept.

    An activity holds at t if it holds at t + 1 without having begun there, or ends at t. That spares
    keeping the sub-states of every step.
    """
    steps, _, count = kept.shape
    zero, one = (0.0, 1.0) if logs is None else (-np.inf, 0.0)
    posteriors, counts = np.empty((steps, count)), np.zeros((count, count))
    future, after, holding = np.empty((count, shapes.max())), np.full(count, one), np.empty(count)
    for k in range(count):
        holding[k] = kept[steps - 1, 0, k]
        for j in range(shapes[k]):
            future[k, j] = one
    for t in range(steps - 1, -1, -1):
        for i in range(count if t < steps - 1 else 0):
            onward, ending = zero, kept[t, 1, i]
            for k in range(count):
                via = _times(transitions[i, k], future[k, 0], logs)
                flow = _plain(_times(ending, via, logs), logs)
                onward = _plus(onward, via, logs)
                counts[i, k] += flow
                holding[k] -= flow
            after[i] = onward
            holding[i] += _plain(_times(ending, onward, logs), logs)
        for k in range(count):
            stay, move, gain, tossing = coin[k, 0], coin[k, 1], kept[t, 2, k], after[k]
            for j in range(shapes[k] - 1, -1, -1):
                tossing = _plus(_times(future[k, j], stay, logs), _times(tossing, move, logs), logs)
                future[k, j] = _times(tossing, gain, logs)
            if holding[k] < 0 or future[k, 0] == zero:  # Rounding must not make the impossible possible.
                holding[k] = 0
            posteriors[t, k] = min(holding[k], 1.0)
    return posteriors, counts
