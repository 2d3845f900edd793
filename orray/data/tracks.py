"""Reads tracked people at any instants, a chunk at a time, in bounded memory."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from orray import storage
from orray.data.activities import TICK
from orray.data.body import Body, BodyConfig
from orray.data.dataset import Recording
from orray.data.reader import REMOTE_THREADS, Arrays
from orray.data.recordings import end_to_end, read_chunk, read_whole
from orray.data.shards import Rows

CACHE_BYTES = 512 << 20


@dataclass(frozen=True)
class Outline:
    """When a person was seen: the first time of each chunk (C,), and the spans (K, 2) between gaps."""

    chunks: np.ndarray
    spans: np.ndarray

    @classmethod
    def read(cls, root: str, recording: Recording, max_gap: float) -> Outline:
        time, period = read_whole(root, recording).time, 1 / recording.details["fps"]
        gaps = np.flatnonzero(np.diff(time) > period + max_gap + TICK)
        spans = np.stack([time[np.r_[0, gaps + 1]], time[np.r_[gaps, -1]] + period], 1)
        return cls(time[:: recording.chunk_rows].copy(), spans)

    def seen(self, until: np.ndarray) -> np.ndarray:
        """Seconds for which the person has been seen, up to each time."""
        totals = np.r_[0, np.diff(self.spans).cumsum()]
        return np.interp(until, self.spans.ravel(), totals.repeat(2)[1:-1])


@dataclass(frozen=True)
class Tracks:
    """Recordings of the dataset at `root`, without their rows, so that they are cheap to send to workers."""

    root: str
    config: BodyConfig
    body: Body
    recordings: list[Recording]
    outlines: list[Outline]

    @classmethod
    def open(cls, root: str, config: BodyConfig, body: Body, recordings: Sequence[Recording]) -> Tracks:
        outlines = _read_each(root, lambda each: Outline.read(root, each, config.max_gap), recordings)
        return cls(root, config, body, list(recordings), outlines)

    def chunk(self, track: int, chunk: int) -> Rows:
        """The body's streams, thinned to the configured rate, with missing joints filled in."""
        recording = self.recordings[track]
        rows = read_chunk(self.root, recording, chunk, list(self.body.streams))
        time, streams = rows.time, self.body.take(recording, rows.streams)
        if self.config.rate:
            _, kept = np.unique(np.floor((time + TICK) * self.config.rate), return_index=True)
            time, streams = time[kept], {name: values[kept] for name, values in streams.items()}
        return Rows(time, {name: _filled(time, values) for name, values in streams.items()})


class TrackReader:
    """Keeps the chunks that were used last, up to `budget` bytes."""

    def __init__(self, tracks: Tracks, budget: int = CACHE_BYTES) -> None:
        rows = max(min(recording.rows, recording.chunk_rows) for recording in tracks.recordings)
        self.tracks, self.chunk = tracks, lru_cache(budget // (rows * tracks.body.row_bytes))(tracks.chunk)

    def between(self, track: int, first: float, last: float) -> Rows:
        """Whole chunks that reach from `first` to `last` seconds, as far as the track does."""
        starts = self.tracks.outlines[track].chunks
        number = max(0, int(starts.searchsorted(first, "right")) - 1)
        parts = [self.chunk(track, number)]
        while parts[-1].time[-1] < last and number + len(parts) < len(starts):
            parts.append(self.chunk(track, number + len(parts)))
        return parts[0] if len(parts) == 1 else end_to_end(parts)

    def clips(self, tracks: np.ndarray, times: np.ndarray) -> Arrays:
        """Each stream (N, frames, ...) of `tracks` (N,) at rising `times` (N, frames)."""

        def read(clip: int) -> Arrays:
            return resample(self.between(int(tracks[clip]), times[clip, 0], times[clip, -1]), times[clip])

        clips = _read_each(self.tracks.root, read, range(len(tracks)))
        return {name: np.stack([clip[name] for clip in clips]) for name in clips[0]}


def resample(rows: Rows, times: np.ndarray) -> Arrays:
    """Each stream at `times` of any shape, on a line between the nearest rows. The ends are held."""
    position = np.interp(times, rows.time, np.arange(len(rows.time)))
    before = position.astype(np.int64)
    after, share = np.minimum(before + 1, len(rows.time) - 1), (position - before).astype(np.float32)
    resampled = {}
    for name, values in rows.streams.items():
        start, change = values.take(before, 0), values.take(after, 0)
        change -= start
        change *= share.reshape(share.shape + (1,) * (values.ndim - 1))
        resampled[name] = np.add(start, change, out=start)
    return resampled


def _read_each[S, T](root: str, read: Callable[[S], T], items: Iterable[S]) -> list[T]:
    """`map`, in threads where they hide the wait for object storage."""
    if not storage.is_remote(root):
        return list(map(read, items))
    with ThreadPoolExecutor(REMOTE_THREADS) as pool:
        return list(pool.map(read, items))


def _filled(time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(N, ...) with each NaN on a line between its neighbours in time. What has none stays NaN."""
    columns = values.reshape(len(time), -1)
    missing = np.isnan(columns)
    if not missing.any():
        return values
    columns = columns.copy()
    for column in np.flatnonzero(missing.any(0) & ~missing.all(0)):
        known = ~missing[:, column]
        columns[:, column] = np.interp(time, time[known], columns[known, column])
    return columns.reshape(values.shape)
