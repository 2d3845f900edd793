"""The sample plan: a batch is a pure function of (dataset, seed, step).

Each slot of the global batch is a lane. A lane spends `chunk` steps on a chunk of neighbouring samples,
in shuffled order, and then takes the next chunk that the epoch's shuffle deals to it.
"""

import math
from dataclasses import dataclass

import numpy as np

from orray.data.dataset import Recording
from orray.data.hashing import dealt, mix, permute, uniform

_CHUNK_ORDER, _SAMPLE_ORDER, _CLIP_START, _AUGMENTATION, _PARTNER = range(5)


@dataclass(frozen=True)
class Sampling:
    """What a method wants in a sample: `frames` rows, `stride` apart, and `draws` random numbers.

    With `nearby`, as many rows again follow them, from up to about that many seconds away, if the frame
    rate has any so close.
    """

    streams: tuple[str, ...]
    frames: int = 1
    stride: int = 1
    draws: int = 0
    nearby: float = 0

    @property
    def span(self) -> int:
        return self.frames * self.stride if self.frames > 1 else 1

    def rows(self, first: np.ndarray, length: np.ndarray | int) -> np.ndarray:
        """Rows (..., frames) of the clips that start at `first` (...), moved to fit in `length` rows.

        A recording shorter than a clip repeats its last frame.
        """
        offsets, last = np.arange(self.frames) * self.stride, np.asarray(length) - 1
        first = np.maximum(0, np.minimum(first, last - offsets[-1]))
        return np.minimum(first[..., None] + offsets, last[..., None])

    def around(self, middle: np.ndarray, length: np.ndarray | int) -> np.ndarray:
        return self.rows(middle - self.frames // 2 * self.stride, length)


@dataclass(frozen=True)
class Picks:
    """For S steps of L lanes: samples and recordings (S, L), rows (S, L, frames), draws (S, L, draws)."""

    samples: np.ndarray
    recordings: np.ndarray
    rows: np.ndarray
    draws: np.ndarray


def lanes_of(rank: int, ranks: int, batch_size: int) -> range:
    return range(rank * batch_size // ranks, (rank + 1) * batch_size // ranks)


class Plan:
    """Names the sample of any lane at any step, in memory that grows with recordings, not frames.

    `period` is the usual time from one row to the next.
    """

    def __init__(
        self,
        recordings: list[Recording],
        sampling: Sampling,
        batch_size: int,
        seed: int,
        period: float = math.inf,
    ) -> None:
        self.reach = int(sampling.nearby / period * 1.001)  # Stored times are rounded.
        self.recordings, self.sampling, self.batch_size, self.seed = recordings, sampling, batch_size, seed
        self.lengths = np.array([recording.rows for recording in recordings])
        counts = -(-self.lengths // sampling.span)
        self.samples = int(counts.sum())
        self.chunk = max(1, min(recording.chunk_rows for recording in recordings) // sampling.span)
        self.chunks = -(-self.samples // self.chunk)
        # All samples stand in one line, cut into chunks. Every recording's whole chunks come first, so
        # that cuts fall between stored chunks; the leftovers follow and share chunks.
        whole = counts - counts % self.chunk
        self._starts = np.concatenate([[0], np.cumsum([whole, counts - whole])])
        self._first_sample = np.concatenate([np.zeros_like(whole), whole])

    @property
    def steps_per_epoch(self) -> float:
        return self.samples / self.batch_size

    def picks(self, steps: range, lanes: range) -> Picks:
        step, lane = np.array(steps)[:, None], np.array(lanes)[None, :]
        turn, within = np.divmod(step, self.chunk)
        deal = turn * self.batch_size + lane
        chunk = dealt(deal, self.chunks, self.seed, _CHUNK_ORDER)
        place = chunk * self.chunk + permute(within, self.chunk, mix(self.seed, _SAMPLE_ORDER, deal))
        place %= self.samples  # The last chunk is filled up from the start of the line.

        segment = np.searchsorted(self._starts, place, side="right") - 1
        recordings = segment % len(self.recordings)
        sample = self._first_sample[segment] + place - self._starts[segment]
        shift = (mix(self.seed, _CLIP_START, deal) % self.sampling.span).astype(np.int64)
        first = sample * self.sampling.span + shift - self.sampling.span // 2
        draws = uniform(
            self.seed, _AUGMENTATION, step[..., None], lane[..., None], np.arange(self.sampling.draws)
        )
        rows = self.sampling.rows(first, self.lengths[recordings])
        if self.reach:
            # One distance for a lane's whole turn, so that its partners too lie in a chunk or two.
            away = (mix(self.seed, _PARTNER, deal) % (2 * self.reach + 1)).astype(np.int64) - self.reach
            rows = np.concatenate(
                [rows, self.sampling.rows(rows[..., 0] + away, self.lengths[recordings])], -1
            )
        return Picks(place, recordings, rows, draws)
