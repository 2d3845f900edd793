"""Batches of clips of tracked people, as a pure function of (seed, step, lane)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from orray.data.distortions import DistortionConfig, draws_for
from orray.data.hashing import dealt, uniform
from orray.data.reader import MAX_WINDOW_STEPS, WINDOW_BYTES, Arrays
from orray.data.tracks import TrackReader, Tracks

_ORDER, _TIMING, _DISTORTION = range(3)
EXAMPLES = 512


@dataclass(frozen=True)
class ClipSource:
    """Each epoch deals every one of the `clips` once. One that slides becomes `window` seconds long."""

    tracks: Tracks
    clips: np.ndarray
    window: float
    distortion: DistortionConfig
    batch_size: int
    seed: int
    more_draws: int = 0  # For the method's own use. They come before those of the distortions.

    @property
    def steps_per_epoch(self) -> float:
        return len(self.clips) / self.batch_size

    def windows(self, steps: range, lanes: range) -> Iterator[Arrays]:
        """`joints` (S, L, frames, J, 3), `poses` (S, L, frames, P, 3, 3), `label` (S, L) and `draws`."""
        reader = TrackReader(self.tracks)
        step_bytes = len(lanes) * self.tracks.config.frames * self.tracks.body.row_bytes
        size = min(MAX_WINDOW_STEPS, max(1, WINDOW_BYTES // step_bytes))
        for first in steps[::size]:
            step = np.arange(first, min(first + size, steps.stop))
            deals = step[:, None] * self.batch_size + np.array(lanes)
            window = self._deal(reader, deals.ravel())
            yield {name: array.reshape(*deals.shape, *array.shape[1:]) for name, array in window.items()}

    def examples(self) -> Arrays:
        """The first clips to be dealt, from which a model takes its statistics."""
        return self._deal(TrackReader(self.tracks), np.arange(EXAMPLES))

    def _deal(self, reader: TrackReader, deals: np.ndarray) -> Arrays:
        clips = self.clips[dealt(deals, len(self.clips), self.seed, _ORDER)]
        count = self.more_draws + draws_for(self.tracks.body)
        draws = uniform(self.seed, _DISTORTION, deals[:, None], np.arange(count))
        return reader.clips(clips["track"], self._times(clips, deals)) | {
            "label": clips["label"],
            "draws": draws,
        }

    def _times(self, clips: np.ndarray, deals: np.ndarray) -> np.ndarray:
        """(N, frames) seconds: each clip slid, trimmed, and played at an uneven pace."""
        chance, place, *draws = uniform(self.seed, _TIMING, deals[:, None], np.arange(6)[:, None, None])
        early, late, bend, wave = 2 * np.array(draws, float) - 1
        start, length = clips["start"][:, None], (clips["end"] - clips["start"])[:, None]
        # As a timeline meets an action: a window of fixed length, with any of its instants in the middle.
        slid = clips["slides"][:, None] & (chance < self.distortion.slide)
        start = np.where(slid, start + place * length - self.window / 2, start)
        length = np.where(slid, self.window, length)
        phase = np.linspace(0, 1, self.tracks.config.frames, endpoint=False)
        phase = phase + self.distortion.warp * (
            bend * np.sin(np.pi * phase) + wave * np.sin(2 * np.pi * phase) / 2
        )
        head, tail = (self.distortion.trim * (1 + 2 * draw) / 3 for draw in (early, late))
        return start + length * (head + (1 - head - tail) * phase)
