"""Streams of any rate, length and offset, brought onto one clock. NaN stands for missing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from orray.data.activities import TICK
from orray.errors import OrrayError

MAX_INSTANTS = 5_000_000


@dataclass(frozen=True)
class Stream:
    """Values (N, width) at rising instants (N,), from a recording that covers `span` in seconds."""

    instants: np.ndarray
    values: np.ndarray
    span: tuple[float, float]


@dataclass(frozen=True)
class Clock:
    """Instant k is at k / `rate` seconds. When `causal`, nothing later than that counts for it."""

    rate: float
    max_gap: float
    causal: bool

    def following(self, time: np.ndarray | float) -> np.ndarray:
        """The first instant at or after each time."""
        return np.ceil((np.asarray(time) - TICK) * self.rate).astype(np.int64)

    def between(self, first: float, last: float) -> np.ndarray:
        """The instants from `first` to `last` seconds; the next one if there is none."""
        start = int(self.following(first))
        count = math.floor((last + TICK) * self.rate) + 1 - start
        if count > MAX_INSTANTS:
            raise OrrayError(
                f"A case runs from {first:g} to {last:g} s, which makes {count:,} instants. Check that its "
                "streams share a clock that counts seconds, or lower --temporal.rate (in hsmm, --rate)."
            )
        return start + np.arange(max(1, count))

    def anchor(self, frames: int) -> int:
        """Which frame of a clip is at the instant that the clip describes."""
        return frames - 1 if self.causal else frames // 2

    def average(self, time: np.ndarray, values: np.ndarray) -> Stream:
        """Means of readings (N, width) over the period around each instant, or the period up to it."""
        instants = self.following(time if self.causal else time - 0.5 / self.rate)
        instants, starts = np.unique(instants, return_index=True)
        known = np.isfinite(values)
        sums = np.add.reduceat(np.where(known, values, 0), starts, dtype=np.float64)
        return Stream(instants, _mean(sums, np.add.reduceat(known, starts, dtype=int)), (time[0], time[-1]))

    def hold(self, known: np.ndarray, values: np.ndarray, instants: np.ndarray, reach: float) -> np.ndarray:
        """For each instant, the row of `values` that is nearest, or latest, within `reach` instants."""
        if not len(known):
            return np.full((len(instants), *values.shape[1:]), np.nan, np.float32)
        changes = known[1:] if self.causal else (known[:-1] + known[1:]) / 2
        rows = np.searchsorted(changes, instants, side="right")
        age, held = instants - known[rows], values[rows]
        held[(age > reach) | (age < (0 if self.causal else -reach))] = np.nan
        return held


def fuse(views: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of arrays of one shape, over those that have a value in each place."""
    total, count = np.zeros((), np.float32), np.zeros((), np.int16)
    for view in views:
        known = np.isfinite(view)
        total, count = total + np.where(known, view, 0), count + known
    return _mean(total, count)


def extent(streams: Sequence[Stream]) -> tuple[float, float]:
    return min(stream.span[0] for stream in streams), max(stream.span[1] for stream in streams)


def _mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.where(count > 0, total / np.maximum(count, 1), np.nan).astype(np.float32, copy=False)
