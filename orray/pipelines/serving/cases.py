"""One case to predict, stored or raw. Of raw files, only the frames that a model looks at are decoded."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

import numpy as np
import torch

from orray.data.dataset import Dataset, Recording
from orray.data.reader import Arrays, gather
from orray.data.recordings import read_whole
from orray.data.shards import Rows, write_shard
from orray.data.survey import spread
from orray.data.writer import ShardJob
from orray.engine.hardware import a_thread_for_each_core

GLIMPSES = 8
BATCH_CLIPS = 64  # More would only push the stored frames out of the cache.


@dataclass(frozen=True)
class Case:
    """`dataset` lists this case alone. Raw files have `jobs`, and no shards."""

    name: str
    dataset: Dataset
    jobs: Sequence[ShardJob] = ()

    def having(self, streams: Sequence[str]) -> list[Recording]:
        return [each for each in self.dataset.index.recordings if set(streams) <= set(each.streams)]

    @contextmanager
    def opened(self) -> Iterator[CaseReader]:
        if not self.jobs:
            yield CaseReader(self)
            return
        # All but the pixels becomes shards, so that whatever reads a dataset reads raw files too.
        with TemporaryDirectory(prefix="orray-") as root:
            for job in self.jobs:
                rows = Rows(np.array(job.time), {}) if job.recording.kind == "images" else job.load()
                write_shard(job.recording.shard_uri(root, job.shard), rows, job.recording.chunk_rows, "")
            yield CaseReader(replace(self, dataset=replace(self.dataset, uri=root)))


class CaseReader:
    def __init__(self, case: Case) -> None:
        self.name, self.dataset, self.root, self.having = (
            case.name,
            case.dataset,
            case.dataset.uri,
            case.having,
        )
        self._jobs = {(job.recording.key, job.shard): job for job in case.jobs}
        self._glimpses: dict[tuple[str, int], tuple[float, Arrays]] = {}
        self._lock = threading.Lock()

    def time(self, video: Recording) -> np.ndarray:
        return read_whole(self.root, video).time

    def each_batch[T](
        self,
        apply: Callable[[Arrays], T],
        video: Recording,
        clips: np.ndarray,
        streams: Sequence[str],
        limit: int,
    ) -> list[T]:
        """`apply` to batches of the rising `clips` (N, frames) of rows, with about `limit` frames in each."""

        def work(part: np.ndarray) -> list[T]:
            rows = np.unique(part)
            return [*map(apply, in_batches(self.frames(video, rows, streams), rows, part, limit))]

        shards = np.split(clips, np.flatnonzero(np.diff(clips[:, -1] // video.shard_rows)) + 1)
        # A video decodes from its shard's keyframe, so shards are cut only to give every core some work.
        cuts = -(-torch.get_num_threads() // len(shards))
        parts = [part for shard in shards for part in np.array_split(shard, cuts) if len(part)]
        with a_thread_for_each_core() as pool:
            return [result for results in pool.map(work, parts) for result in results]

    def frames(self, video: Recording, rows: np.ndarray, streams: Sequence[str]) -> Arrays:
        """As `gather` gives them, for rising `rows` (N,)."""
        if self._jobs:
            frames = self._decode(video, rows, streams)
        else:
            frames = gather(self.root, [video], np.zeros_like(rows), rows, streams)
        frames["row"] = rows
        with self._lock:  # Kept in passing: to decode a frame again may take hundreds before it.
            for number, middle in enumerate(shown_rows(video)):
                nearest, key = abs(rows - middle).argmin(), (video.key, number)
                distance = abs(rows[nearest] - middle - 0.25)  # Off centre, so that there is no tie.
                if key not in self._glimpses or distance < self._glimpses[key][0]:
                    self._glimpses[key] = distance, {name: it[None, [nearest]] for name, it in frames.items()}
        return frames

    def glimpses(self, video: Recording, streams: Sequence[str]) -> list[Arrays]:
        """Single frames (1, 1, ...) from across a video."""
        if (video.key, 0) not in self._glimpses:
            self.frames(video, np.array(shown_rows(video)), streams)
        found = (self._glimpses[video.key, number][1] for number in range(len(shown_rows(video))))
        return list({frame["row"].item(): frame for frame in found}.values())

    def _decode(self, video: Recording, rows: np.ndarray, streams: Sequence[str]) -> Arrays:
        shards, places = np.divmod(rows, video.shard_rows)
        parts = [self._jobs[video.key, n].load(rows=places[shards == n]) for n in np.unique(shards).tolist()]
        images = {name: [image for part in parts for image in part.streams[name]] for name in streams}
        return stacked(images) | {"time": np.concatenate([part.time for part in parts])}


def stacked(images: dict[str, list[np.ndarray]]) -> Arrays:
    """Each stream's frames (N, H, W, ...), padded to the largest, and the true `size` (N, 2) of each."""
    arrays = {"size": np.array([image.shape[:2] for image in next(iter(images.values()))], np.int32)}
    for name, frames in images.items():
        shape = (len(frames), *arrays["size"].max(0), *frames[0].shape[2:])
        arrays[name] = np.zeros(shape, np.result_type(*{frame.dtype for frame in frames}))
        for slot, frame in zip(arrays[name], frames, strict=True):
            slot[: frame.shape[0], : frame.shape[1]] = frame
    return arrays


def in_batches(frames: Arrays, rows: np.ndarray, clips: np.ndarray, limit: int) -> Iterator[Arrays]:
    """`clips` (N, frames) out of the `frames` of these `rows`, with about `limit` frames in a batch."""
    size = max(1, min(BATCH_CLIPS, limit // clips.shape[1]))
    for pick in np.split(np.searchsorted(rows, clips), range(size, len(clips), size)):
        yield {name: array[pick] for name, array in frames.items()}


def shown_rows(video: Recording) -> list[int]:
    return spread(range(video.rows), GLIMPSES)
