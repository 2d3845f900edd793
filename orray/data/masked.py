"""The frames that have masks: finding them, choosing a share of them, and serving them as batches."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from orray import storage
from orray.data.dataset import Recording, digest
from orray.data.hashing import dealt, mix, uniform
from orray.data.reader import MAX_WINDOW_STEPS, WINDOW_BYTES, Arrays, gather
from orray.data.regimes import subset_size
from orray.data.shards import read_shard

HELD_BYTES = 512 << 20  # Frames that fit in this are read once; more are read as they are needed.
PIECE = 32  # Frames read at a time. Until it is copied, each keeps its whole chunk in memory.
_LABELS, _ORDER, _AUGMENTATION = range(3)


@dataclass(frozen=True)
class Frames:
    """Row `rows[i]` of recording `which[i]`, for each i. No frame has more than `pixels`."""

    root: str
    recordings: list[Recording]
    streams: tuple[str, ...]
    which: np.ndarray
    rows: np.ndarray
    pixels: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> Frames:
        return replace(self, which=self.which[index], rows=self.rows[index])

    @property
    def cases(self) -> list[str]:
        return [self.recordings[number].case for number in self.which]

    @property
    def frame_bytes(self) -> int:
        """At most: no stream takes more than three bytes a pixel."""
        return 3 * self.pixels * len(self.streams)

    def labelled(self, fraction: float, seed: int) -> Frames:
        """The head of one seeded order: subsets are nested, and the same for every method."""
        names = np.array([int(digest(each.case, each.camera)[:15], 16) for each in self.recordings])
        order = np.argsort(mix(seed, _LABELS, names[self.which], self.rows))
        return self[np.sort(order[: subset_size(len(self), fraction)])]

    def pieces(self, size: int) -> list[Frames]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def read(self) -> Arrays:
        """Each stream (N, H, W), padded to the largest frame, and each frame's true `size` (N, 2)."""
        parts = [
            gather(self.root, self.recordings, p.which, p.rows, self.streams) for p in self.pieces(PIECE)
        ]
        arrays = {"size": np.concatenate([part["size"] for part in parts])}
        for name in self.streams:
            arrays[name] = np.concatenate([_padded(part.pop(name), arrays["size"].max(0)) for part in parts])
        return arrays


def _padded(images: np.ndarray, size: np.ndarray) -> np.ndarray:
    extra = np.zeros((images.ndim, 2), int)
    extra[1:3, 1] = size - images.shape[1:3]
    return np.pad(images, extra) if extra.any() else images


def find_masked(root: str, recordings: list[Recording], inputs: Sequence[str]) -> tuple[Frames, set[int]]:
    """These recordings' frames that have a mask, in stored order, and the values in those masks."""

    def scan(part: tuple[int, int]) -> tuple[list[tuple[int, int, int]], set[int]]:
        recording, found, values = recordings[part[0]], [], set()
        span, uri = recording.shard_span(part[1]), recording.shard_uri(root, part[1])
        for row, mask in zip(span, read_shard(uri, ["mask"]).streams["mask"], strict=True):
            if mask is not None:
                found.append((part[0], row, mask.size))
                values.update(np.flatnonzero(np.bincount(mask.ravel())).tolist())
        return found, values

    shards = [(number, shard) for number, each in enumerate(recordings) for shard in range(each.shards)]
    with ThreadPoolExecutor(8 if storage.is_remote(root) else 2) as pool:
        scans = list(pool.map(scan, shards))
    which, rows, pixels = np.array([row for found, _ in scans for row in found], int).reshape(-1, 3).T
    frames = Frames(root, recordings, (*inputs, "mask"), which, rows, int(pixels.max(initial=1)))
    return frames, {value for _, values in scans for value in values}


@dataclass(frozen=True)
class MaskedSource:
    """Every epoch is a fresh shuffle of all the frames, dealt to the lanes in turn."""

    frames: Frames
    batch_size: int
    seed: int
    draws: int

    @property
    def steps_per_epoch(self) -> float:
        return len(self.frames) / self.batch_size

    def windows(self, steps: range, lanes: range) -> Iterator[Arrays]:
        """Runs of steps: streams (S, L, 1, H, W), `size` (S, L, 1, 2) and uniform `draws` (S, L, draws)."""
        frames, lane = self.frames, np.array(lanes)[None, :]
        held = frames.read() if len(frames) * frames.frame_bytes <= HELD_BYTES else None
        length = min(MAX_WINDOW_STEPS, max(1, WINDOW_BYTES // (len(lanes) * frames.frame_bytes)))
        for start in range(0, len(steps), length):
            step = np.array(steps[start : start + length])[:, None]
            picks = dealt(step * self.batch_size + lane, len(frames), self.seed, _ORDER)
            if (arrays := held) is None:
                wanted, inverse = np.unique(picks, return_inverse=True)
                arrays, picks = frames[wanted].read(), inverse.reshape(picks.shape)
            draws = uniform(self.seed, _AUGMENTATION, step[..., None], lane[..., None], np.arange(self.draws))
            yield {name: array[picks[..., None]] for name, array in arrays.items()} | {"draws": draws}
