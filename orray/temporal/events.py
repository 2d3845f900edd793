"""Components of a model that mark one event in every trial: the paper's steps 2 to 4, without a viewer.

A component marks an event if it is calm, then jumps past a threshold at one of its layer's change points,
and does not return to where it was. The paper's update gate 14 is one that does.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LEVELS = np.linspace(0.1, 0.9, 9)  # Thresholds to try, across the range of a component's values.
STAYS = 3  # After an event, its component is past the threshold for at least one step in so many.
FEWEST = 3  # Steps, where a share of a short trial would be fewer.
CLEAR = 4  # A jump of this many standard deviations of what went before scores a half.
FLOOR = 0.02  # The least that counts as that variance, as a share of the whole trial's.
CLOCK_SPREAD = 0.3  # Onsets whose logarithms vary less than this may only count time, and score less.
# Shares of a trial:
REACH = 0.01  # On either side of an onset, over which its jump is measured.
NEAR = 0.02  # Within which a change point is an onset's.
EDGE = 0.02  # At either end, which holds no event: at the start, every recurrent state is moving.
APART = 0.03  # By which the onsets of two events differ, in the typical trial.


class Trial(NamedTuple):
    """One layer's activations (T, units), and the steps of its change points."""

    values: np.ndarray
    changes: np.ndarray


@dataclass(frozen=True)
class Component:
    """One unit of a layer, and the threshold whose crossing is its event."""

    layer: str
    unit: int
    rises: bool
    threshold: float

    def past(self, trace: np.ndarray) -> np.ndarray:
        """Whether the unit's trace (T,) is past the threshold at each step."""
        return trace > self.threshold if self.rises else trace < self.threshold


@dataclass(frozen=True)
class Ranked:
    """A component, its score from 0 to 1, and its onset in each trial, as a share of the trial."""

    component: Component
    score: float
    onsets: np.ndarray


def rank_layer(layer: str, trials: Sequence[Trial], lengths: Sequence[int]) -> list[Ranked]:
    """Every unit at its best threshold. The trials may be thinned from `lengths` steps."""
    low, high = np.quantile(np.concatenate([trial.values for trial in trials]), [0.01, 0.99], axis=0)
    thresholds = (low + LEVELS[:, None] * (high - low)).astype(np.float32)
    scored = [
        [_score(sign * each.values, sign * thresholds, each.changes) for sign in (-1, 1)] for each in trials
    ]
    scores, onsets = np.moveaxis(np.array(scored), 2, 0)  # (trials, 2, levels, units)
    mean = scores.mean(0)
    if len(trials) > 2:
        first, third = np.quantile(np.log1p(onsets.T * lengths).T, [0.25, 0.75], axis=0)
        mean *= np.minimum(1, (third - first) / CLOCK_SPREAD)
    ranked = []
    for unit in range(len(low)):
        rises, level = np.unravel_index(mean[..., unit].argmax(), mean.shape[:2])
        component = Component(layer, unit, bool(rises), float(f"{thresholds[level, unit]:.6g}"))
        ranked.append(Ranked(component, float(mean[rises, level, unit]), onsets[:, rises, level, unit]))
    return ranked


def distinct(ranked: Iterable[Ranked], count: int) -> list[Ranked]:
    """The best component for each of up to `count` events, best first."""
    chosen: list[Ranked] = []
    for each in sorted(ranked, key=lambda each: -each.score):
        if len(chosen) == count or not each.score:
            break
        if all(np.median(np.abs(each.onsets - other.onsets)) > APART for other in chosen):
            chosen.append(each)
    return chosen


def onset_of(past: np.ndarray) -> np.ndarray:
    """The step from which `past` (T, ...) is true for good, or T: Page's cumulative sum, at its least.

    A first crossing would fall for any flicker, and a last one for any lapse.
    """
    surplus = (STAYS * past.astype(np.int32) - 1).cumsum(0, dtype=np.int32)
    return np.where(surplus.min(0) < 0, surplus.argmin(0) + 1, 0)


def _score(values: np.ndarray, thresholds: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores and onsets (levels, units) of rising through `thresholds` (levels, units) in one trial."""
    steps, onset = len(values), onset_of(values[:, None] > thresholds)
    centred = values - values.mean(0, dtype=np.float64)
    sums, squares = (np.pad(each.cumsum(0), ((1, 0), (0, 0))) for each in (centred, centred**2))

    def mean(totals: np.ndarray, before: int, after: int) -> np.ndarray:
        start, stop = (onset - before).clip(0), (onset + after).clip(max=steps)
        total = np.take_along_axis(totals, stop, 0) - np.take_along_axis(totals, start, 0)
        return total / (stop - start).clip(1)

    reach, calm = max(FEWEST, round(REACH * steps)), mean(sums, steps, 0)
    sudden, lasting = mean(sums, 0, reach) - mean(sums, reach, 0), mean(sums, 0, steps) - calm
    signal = np.minimum(sudden, lasting).clip(0) ** 2
    noise = mean(squares, steps, 0) - calm**2 + FLOOR * squares[-1] / steps + 1e-20
    inside = np.minimum(onset, steps - onset) > max(FEWEST, EDGE * steps)
    near = np.abs(onset[..., None] - changes).min(-1, initial=steps) <= max(FEWEST, NEAR * steps)
    return signal / (signal + CLEAR**2 * noise) * inside * (1 + near) / 2, onset / steps
