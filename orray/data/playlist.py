"""Whole videos as batches: each lane plays one after another, a window of frames at each step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from orray.data.activities import TICK
from orray.data.dataset import Recording
from orray.data.hashing import mix, permute, uniform
from orray.data.reader import Arrays, gather
from orray.data.recordings import read_ends, read_whole
from orray.errors import OrrayError

_ORDER, _AUGMENTATION, _LEAD = range(3)
STREAMS = ("video",)


@dataclass(frozen=True)
class Video:
    """A recording seen `rate` times a second from its first frame at `start`, `length` times in all."""

    root: str
    recording: Recording
    rate: float
    start: float
    length: int

    @classmethod
    def of(cls, root: str, recording: Recording, rate: float) -> Video:
        first, last = read_ends(root, recording)
        length = int((last - first[0] + TICK) * rate) + 1
        if length < 2:
            raise OrrayError(
                f"The video of case {recording.case!r} lasts under {1 / rate:g} s, and so shows no progress. "
                "Leave it out of the dataset, or raise --method.rate."
            )
        return cls(root, recording, rate, float(first[0]), length)

    @property
    def time(self) -> np.ndarray:
        return self.start + np.arange(self.length) / self.rate

    @property
    def remaining(self) -> np.ndarray:
        """Remaining surgery progress, the paper's equation 1: 1 at the first instant, 0 at the last."""
        return np.linspace(1, 0, self.length, dtype=np.float32)

    def rows(self) -> np.ndarray:
        """The latest frame at each instant."""
        stored = read_whole(self.root, self.recording).time
        return np.searchsorted(stored, self.time + TICK, side="right") - 1

    def frames(self, rows: np.ndarray) -> Arrays:
        return gather(self.root, [self.recording], np.zeros_like(rows), rows, STREAMS)


class Playlist:
    """A pure function of (seed, step, lane). In a round, a lane plays every video once, in its own order."""

    def __init__(self, videos: Sequence[Video], window: int, draws: int, batch_size: int, seed: int) -> None:
        self.videos, self.window, self.draws, self.seed = videos, window, draws, seed
        self.steps = np.array([-(-video.length // window) for video in videos])
        self.steps_per_epoch = int(self.steps.sum()) / batch_size

    def place(self, step: int, lane: int) -> tuple[int, int]:
        """The video, and how many windows of it the lane has played before this step."""
        # Lanes may join their first video in the middle. In step, all would want the same answer at once.
        whole = int(self.steps.sum())
        turn, within = divmod(step + mix(self.seed, _LEAD, lane).item() % whole, whole)
        order = permute(np.arange(len(self.videos)), len(self.videos), mix(self.seed, _ORDER, lane, turn))
        starts = np.cumsum(self.steps[order]) - self.steps[order]
        position = np.searchsorted(starts, within, side="right") - 1
        return int(order[position]), within - int(starts[position])

    def windows(self, steps: range, lanes: range) -> Iterator[Arrays]:
        """One step at a time: `video` (1, L, frames, H, W, 3), and `remaining`, NaN past a video's end.

        `opens` (1, L) marks a video's first window.
        """
        rows_of = lru_cache(2 * len(lanes))(lambda number: self.videos[number].rows())
        recordings = [video.recording for video in self.videos]
        for step in steps:
            numbers, played = np.array([self.place(step, lane) for lane in lanes]).T
            left = np.array([self.videos[number].length for number in numbers]) - played * self.window
            instants = played[:, None] * self.window + np.arange(min(self.window, left.max()))
            rows, remaining = np.empty_like(instants), np.full(instants.shape, np.nan, np.float32)
            for slot, (number, wanted) in enumerate(zip(numbers.tolist(), instants, strict=True)):
                rows[slot] = rows_of(number).take(wanted, mode="clip")
                known = self.videos[number].remaining[wanted[0] : wanted[-1] + 1]
                remaining[slot, : len(known)] = known
            which = np.broadcast_to(numbers[:, None], rows.shape)
            batch = gather(self.videos[0].root, recordings, which, rows, STREAMS) | {
                "remaining": remaining,
                "opens": played == 0,
                "draws": uniform(
                    self.seed, _AUGMENTATION, step, np.array(lanes)[:, None], np.arange(self.draws)
                ),
            }
            yield {name: array[None] for name, array in batch.items()}
