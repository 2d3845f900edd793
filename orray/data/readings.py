"""Sensor tables as step functions: a row holds until the next, whether rows are regular or mark changes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orray.data.activities import TICK
from orray.data.dataset import Recording
from orray.data.recordings import read_whole

UNEVEN = 1.5  # A gap this many times the usual one, or that much shorter, is not a clock's jitter.
OUTAGES = 0.1  # Up to this share of such gaps, a table is regular and has lost some rows.


@dataclass(frozen=True)
class Readings:
    """Rows (N, C) at rising times (N,). Each holds for at most `lasting` seconds. NaN is missing."""

    time: np.ndarray
    values: np.ndarray
    channels: list[str]
    lasting: float

    @classmethod
    def read(cls, root: str, recording: Recording, on_change: bool | None, max_gap: float) -> Readings:
        """Unless `on_change` or the recording says which it is, uneven times mark a log of changes."""
        rows = read_whole(root, recording, ["sensors"])
        time, values = rows.time, rows.streams["sensors"]
        gaps, channels = np.diff(time), recording.details["channels"]
        usual = np.median(gaps) if len(gaps) else max_gap
        if on_change is None:
            uneven = len(gaps) < 2 or np.mean((gaps > UNEVEN * usual) | (UNEVEN * gaps < usual)) > OUTAGES
            on_change = bool(recording.details.get("on_change") or uneven)
        if not on_change:
            return cls(time, values, channels, max(max_gap, UNEVEN * usual))
        for column in values.T:
            known = ~np.isnan(column)
            # Where no reading repeats the last, a blank means "as before". Elsewhere it is a lost one.
            if np.diff(column[known]).all():
                column[:] = column[np.maximum.accumulate(np.where(known, np.arange(len(known)), 0))]
        return cls(time, values, channels, np.inf)

    def at(self, time: np.ndarray) -> np.ndarray:
        """The row in force at each time: (T, C)."""
        rows = np.searchsorted(self.time, time + TICK, side="right") - 1
        held = (rows >= 0) & (time <= self.time[rows] + self.lasting)
        return np.where(held[:, None], self.values[rows], np.nan)

    def around(self, time: np.ndarray, period: float) -> np.ndarray:
        """Means (T, C) over the period around each of evenly spaced times, by how long each row held."""
        edges = np.r_[time - period / 2, time[-1] + period / 2]
        cuts = np.union1d(edges, self.time[(self.time > edges[0]) & (self.time < edges[-1])])
        pieces, starts = self.at(cuts[:-1]), np.searchsorted(cuts, edges[:-1])
        lengths = np.where(np.isnan(pieces), 0, np.diff(cuts)[:, None])
        sums = np.add.reduceat(np.nan_to_num(pieces) * lengths, starts)
        spans = np.add.reduceat(lengths, starts)
        return (sums / np.where(spans > 0, spans, np.nan)).astype(np.float32)


def side_by_side(
    tables: Sequence[Readings], blocks: Sequence[np.ndarray], channels: Sequence[str]
) -> np.ndarray:
    """(T, channels) from a block (T, C) of each table. Where two have a reading, the later one's counts."""
    joined = np.full((len(blocks[0]), len(channels)), np.nan, np.float32)
    for table, block in zip(tables, blocks, strict=True):
        for name, column in zip(table.channels, block.T, strict=True):
            if name in channels:
                np.copyto(joined[:, channels.index(name)], column, where=~np.isnan(column))
    return joined
