"""What a dataset's recordings hold: their times and gaps, and the faults in a sample of their values."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from orray import storage
from orray.data.dataset import Dataset, Recording
from orray.data.groups import grouped
from orray.data.labels import MAX_GAP_PERIODS, typical_period
from orray.data.reader import DISK_THREADS, REMOTE_THREADS
from orray.data.recordings import read_chunk, read_whole
from orray.data.shards import Rows

SHARDS_PER_CHUNK = 10  # Times are cheap beside values, so more of them are read.
STEADY_SHARE = 0.8  # With fewer of its steps near the usual one, a sensor table is a log of changes.


@dataclass
class Survey:
    """One recording. `gaps` (N, 2) are the starts and ends of stretches without rows."""

    recording: Recording
    start: float
    end: float
    period: float | None  # None for a log of changes, or a single row.
    gaps: np.ndarray
    # Of the rows that were sampled:
    rows: int = 0
    blank: int = 0  # Frames of one shade.
    values: int = 0
    invalid: int = 0  # Depth without a reading, or NaN.
    sizes: set[tuple[int, ...]] = field(default_factory=set)
    mask_pixels: Counter[int] = field(default_factory=Counter)
    live_channels: set[str] = field(default_factory=set)  # With any reading.

    @property
    def spans(self) -> np.ndarray:
        """(N, 2) the stretches between the gaps."""
        return np.r_[self.start, self.gaps.ravel(), self.end].reshape(-1, 2)

    def count(self, rows: Rows) -> None:
        self.rows += len(rows.time)
        for name, stream in rows.streams.items():
            if isinstance(stream, np.ndarray):
                self.values += stream.size
                self.invalid += int(np.isnan(stream).sum())
                if name == "sensors":
                    live = np.compress(~np.isnan(stream).all(0), self.recording.details["channels"])
                    self.live_channels.update(live.tolist())
                continue
            for image in (image for image in stream if image is not None):
                self.sizes.add(image.shape[:2])
                if name == "depth":
                    self.values += image.size
                    self.invalid += image.size - int(np.count_nonzero(image))
                elif name == "mask":
                    self.mask_pixels += Counter(dict(enumerate(np.bincount(image.ravel()).tolist())))
                else:
                    self.blank += bool((image == image[0, 0]).all())


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """Up to `most`, each from the middle of an equal part."""
    count = min(len(items), most)
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]


def survey(dataset: Dataset, sample: int | None) -> list[Survey]:
    """The recordings of some cases of each split, with `sample` chunks counted; or all."""
    cases = _timed_cases(dataset, sample)
    recordings = [each for each in dataset.index.recordings if each.case in cases]
    with ThreadPoolExecutor(REMOTE_THREADS if storage.is_remote(dataset.uri) else DISK_THREADS) as pool:
        surveys = list(pool.map(partial(_time, dataset.uri), recordings))
        list(pool.map(partial(_count, dataset.uri), surveys, _chunks(recordings, sample)))
    return surveys


def _chunks(recordings: list[Recording], sample: int | None) -> list[list[int]]:
    """For each recording, those to read. Every camera and kind of recording has an equal part."""
    sources: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for number, each in enumerate(recordings):
        sources[each.kind, each.camera] += [(number, n) for n in range(-(-each.rows // each.chunk_rows))]
    chosen: list[list[int]] = [[] for _ in recordings]
    for chunks in sources.values():
        for number, chunk in spread(chunks, -(-sample // len(sources))) if sample else chunks:
            chosen[number].append(chunk)
    return chosen


def _count(root: str, survey: Survey, chunks: list[int]) -> None:
    for chunk in chunks:
        survey.count(read_chunk(root, survey.recording, chunk, survey.recording.streams))


def _timed_cases(dataset: Dataset, sample: int | None) -> set[str]:
    shards = sum(each.shards for each in dataset.index.recordings)
    share = min(1, SHARDS_PER_CHUNK * sample / shards) if sample else 1
    splits = grouped(dataset.index.cases, lambda name: dataset.index.cases[name].split)
    return {name for names in splits.values() for name in spread(names, max(1, round(share * len(names))))}


def _time(root: str, recording: Recording) -> Survey:
    time = read_whole(root, recording).time
    period, steps = typical_period(time, 1 / recording.details.get("fps", 1)), np.diff(time)
    steady = len(time) > 1 and not recording.details.get("on_change")
    if steady and recording.kind == "sensors":
        steady = bool(np.isclose(steps, period, rtol=0.5).mean() >= STEADY_SHARE)
    before = np.flatnonzero(steady & (steps > MAX_GAP_PERIODS * period))
    gaps = np.stack([time[before] + period, time[before + 1]], 1)
    return Survey(recording, float(time[0]), float(time[-1]) + period, period if steady else None, gaps)
