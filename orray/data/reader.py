"""Executes a plan: reads each chunk once and lays the samples out as windows of steps."""

import math
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from orray import storage
from orray.data.dataset import CHUNKS_PER_SHARD, Recording
from orray.data.labels import typical_period
from orray.data.plan import Plan
from orray.data.shards import read_shard

Arrays = dict[str, np.ndarray]
WINDOW_BYTES = 16 << 20
MAX_WINDOW_STEPS = 32
TIMED_RECORDINGS = 16
# Threads hide the wait for object storage. On a disk they pay only if there are cores to spare.
REMOTE_THREADS, DISK_THREADS = 16, min(8, max(1, (os.cpu_count() or 1) // 2))


@dataclass(frozen=True)
class ShardSource:
    """A plan's batches, read from the dataset at `root`."""

    root: str
    plan: Plan

    @property
    def steps_per_epoch(self) -> float:
        return self.plan.steps_per_epoch

    def check(self) -> None:
        """Read one chunk, to meet missing shards or permissions before a cluster starts."""
        read_shard(self.plan.recordings[0].shard_uri(self.root, 0), self.plan.sampling.streams, [0])

    def windows(self, steps: range, lanes: range) -> Iterator[Arrays]:
        """Runs of steps as `gather` gives them (S, L, frames, ...), with the rest of the plan's picks."""
        plan, start, turns = self.plan, steps.start, 1
        with _pool(self.root) as pool:  # One for the run: malloc gives each new thread a heap that stays.
            while start < steps.stop:
                stop = min((start // plan.chunk + turns) * plan.chunk, steps.stop)
                picks = plan.picks(range(start, stop), lanes)
                recordings = np.broadcast_to(picks.recordings[..., None], picks.rows.shape)
                window = gather(
                    self.root, plan.recordings, recordings, picks.rows, plan.sampling.streams, pool
                )
                yield window | {"sample": picks.samples, "recording": picks.recordings, "draws": picks.draws}
                # A window has a fixed cost, so small ones take several chunks from each lane.
                step_bytes = sum(array.nbytes for array in window.values()) // (stop - start)
                start, turns = stop, max(1, min(WINDOW_BYTES // step_bytes, MAX_WINDOW_STEPS) // plan.chunk)


def in_pieces(windows: Iterator[Arrays], limit: float) -> Iterator[Arrays]:
    """The same steps, in windows of at most `limit` bytes, or of one step."""
    for window in windows:
        steps = len(next(iter(window.values())))
        size = max(1, int(steps * limit / sum(array.nbytes for array in window.values())))
        for start in range(0, steps, size):
            yield {name: array[start : start + size] for name, array in window.items()}


def usual_period(root: str, recordings: list[Recording]) -> float:
    """Seconds from one row to the next, in the fastest of a few recordings."""
    some = recordings[:: -(-len(recordings) // TIMED_RECORDINGS)]
    times = (read_shard(recording.shard_uri(root, 0), []).time for recording in some)
    return min(typical_period(time, math.inf) for time in times)


def gather(
    root: str,
    recordings: list[Recording],
    which: np.ndarray,
    rows: np.ndarray,
    streams: Sequence[str],
    pool: ThreadPoolExecutor | None = None,
) -> Arrays:
    """Row `rows[i]` of recording `which[i]`, for index arrays of one shape (...).

    Returns `time` (...) and each stream (..., *shape). Images are padded to the largest, and `size`
    (..., 2) holds the height and width of each.
    """
    wanted = defaultdict(list)
    for slot, (number, row) in enumerate(zip(which.ravel().tolist(), rows.ravel().tolist(), strict=True)):
        chunk, offset = divmod(row, recordings[number].chunk_rows)
        wanted[number, chunk // CHUNKS_PER_SHARD].append((slot, chunk % CHUNKS_PER_SHARD, offset))
    arrays: Arrays = {"time": np.empty(rows.size)}
    if recordings[0].kind == "images":
        arrays["size"] = np.empty((rows.size, 2), np.int32)
    lock = threading.RLock()

    def fetch(key: tuple[int, int]) -> None:
        recording = recordings[key[0]]
        chunks = sorted({chunk for _, chunk, _ in wanted[key]})
        found = read_shard(recording.shard_uri(root, key[1]), streams, chunks)
        # Copied at once, while the pixels are in the cache, and so that the next read reuses their memory.
        with lock:
            for slot, chunk, offset in wanted[key]:
                row = chunks.index(chunk) * recording.chunk_rows + offset
                arrays["time"][slot] = found.time[row]
                for name in streams:
                    value = found.streams[name][row]
                    arrays[name] = _with_room(arrays.get(name), rows.size, value)
                    corner: tuple[int | slice, ...] = (slot, *map(slice, value.shape))
                    arrays[name][corner] = value
                if "size" in arrays:
                    arrays["size"][slot] = found.streams[streams[0]][row].shape[:2]

    with nullcontext(pool) if pool else _pool(root) as threads:
        # This thread copies first, and so makes the arrays. Otherwise each thread's heap would grow to hold
        # a few windows.
        with lock:
            others = threads.map(fetch, [*wanted][1:])
            for key in [*wanted][:1]:
                fetch(key)
        list(others)
    return {name: array.reshape(*rows.shape, *array.shape[1:]) for name, array in arrays.items()}


def _pool(root: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(REMOTE_THREADS if storage.is_remote(root) else DISK_THREADS)


def _with_room(array: np.ndarray | None, count: int, value: np.ndarray) -> np.ndarray:
    """The array of `count` values, padded with zeros and widened if `value` would not fit."""
    if array is None:
        return np.zeros((count, *value.shape), value.dtype)
    if array.dtype == value.dtype and array.shape[1:] == value.shape:
        return array
    lacking = np.maximum(0, np.subtract(value.shape, array.shape[1:]))
    if lacking.any():
        array = np.pad(array, [(0, 0), *((0, more) for more in lacking)])
    return array.astype(np.result_type(array, value), copy=False)
