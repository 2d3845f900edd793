"""Sensor channels, chosen by name and read onto a clock."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from orray.data.dataset import Recording
from orray.data.recordings import read_whole
from orray.data.timelines import Clock, Stream, fuse
from orray.errors import OrrayError, suggestion


def choose_channels(recordings: Sequence[Recording], patterns: Sequence[str]) -> tuple[str, ...]:
    """The channels of any of these recordings that match a pattern."""
    names = dict.fromkeys(name for recording in recordings for name in recording.details["channels"])
    return match_channels(list(names), patterns)


def cases_with_channels(recordings: Sequence[Recording], patterns: Sequence[str]) -> set[str]:
    wanted = set(choose_channels(recordings, patterns))
    return {each.case for each in recordings if wanted.intersection(each.details["channels"])}


def match_channels(names: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """Every pattern must match."""
    chosen: set[str] = set()
    for pattern in patterns:
        if not (found := {name for name in names if name == pattern or fnmatchcase(name, pattern)}):
            raise OrrayError(
                f"No sensor channel to train on matches {pattern!r}.{suggestion(pattern, names)}"
            )
        chosen |= found
    return tuple(name for name in names if name in chosen)


def read_channels(root: str, recording: Recording, channels: Sequence[str], clock: Clock) -> Stream:
    """A column for each of `channels`, all NaN for one that this recording lacks."""
    rows = read_whole(root, recording, ["sensors"])
    stored = clock.average(rows.time, rows.streams["sensors"])
    columns = dict(zip(recording.details["channels"], stored.values.T, strict=True))
    absent = np.full(len(stored.instants), np.nan, np.float32)
    return Stream(stored.instants, np.stack([columns.get(name, absent) for name in channels], 1), stored.span)


def channels_at(tables: Sequence[Stream], instants: np.ndarray, clock: Clock) -> np.ndarray:
    """Readings (T, channels). Channels drop out one by one, so each is held on its own."""

    def held(table: Stream, column: np.ndarray) -> np.ndarray:
        known = np.isfinite(column)
        return clock.hold(table.instants[known], column[known], instants, clock.max_gap * clock.rate)

    return fuse(np.stack([held(table, column) for column in table.values.T], axis=1) for table in tables)
