"""An encoder's features of whole videos: computed shard by shard, stored once, fused by case."""

import io
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import nn

from orray import storage
from orray.data.activities import TICK, intervals_by_case
from orray.data.channels import channels_at
from orray.data.dataset import Dataset, Recording, digest
from orray.data.reader import Arrays
from orray.data.shards import read_shard
from orray.data.timelines import Stream, extent, fuse
from orray.data.transforms import whole_boxes
from orray.engine import hardware
from orray.engine.feed import to_device
from orray.methods.clips import joined_features
from orray.pipelines import placement
from orray.pipelines.embed import embed_clips
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.finetuning.temporal_config import TemporalConfig
from orray.pipelines.progress import say
from orray.pipelines.start import Start

FORMAT_VERSION = 1


@dataclass(frozen=True)
class FeatureStore:
    """A file for each video in `folder`. Files appear whole, so concurrent runs may share them."""

    config: FinetuneConfig
    dataset: Dataset
    folder: str

    @classmethod
    def under(cls, parent: str, config: FinetuneConfig, dataset: Dataset, weights: str) -> FeatureStore:
        """The store for the encoder whose digest is `weights`, named for all that its content depends on."""
        key = digest(
            FORMAT_VERSION,
            dataset.index.fingerprint,
            weights,
            config.encoder.model_dump(),
            config.image_inputs,
            config.views.model_dump(include={"size", "frames", "stride"}),
            config.temporal.model_dump(include={"rate", "hop", "max_gap", "causal"}),
        )
        return cls(config, dataset, storage.join(parent, key))

    def videos(self, case: str) -> list[Recording]:
        return [video for video in self.dataset.select(self.config.image_inputs) if video.case == case]

    def fill(self, cases: Collection[str], build: Callable[[], tuple[nn.Module, int]]) -> None:
        """Compute whatever these cases still lack."""
        config, stored = self.config, storage.listing(self.folder)
        lacking = [
            (video, turn)
            for videos in map(self.videos, sorted(cases))
            for video, turn in turns(config.temporal, videos)
            if _name(video) not in stored
        ]
        if not lacking:
            return
        say(f"Extracting features of {len(lacking)} video(s).")
        extract = partial(_extract, config, self.dataset.uri, build()[0].eval())
        shards = [(video, turn, shard) for video, turn in lacking for shard in range(video.shards)]
        with placement.mapper(config.engine, None, [Dataset.index_uri(config.data)], config.device) as apply:
            results = iter(apply(extract, shards))
            for video, _ in lacking:
                self._write(video, list(islice(results, video.shards)))
            next(results, None)  # Lets the map finish.

    def _write(self, video: Recording, shards: list[Stream]) -> None:
        np.savez(
            content := io.BytesIO(),  # A zip archive seeks, which a file on S3 cannot.
            instants=np.concatenate([shard.instants for shard in shards]),
            values=np.concatenate([shard.values for shard in shards if len(shard.instants)]),
            span=(shards[0].span[0], shards[-1].span[1]),
        )
        storage.write(storage.join(self.folder, _name(video)), content.getvalue())

    def read(self, video: Recording) -> Stream:
        with storage.reading(storage.join(self.folder, _name(video))) as file:
            stored = np.load(io.BytesIO(file.read()))
            return Stream(stored["instants"], stored["values"], tuple(stored["span"]))


def precompute(config: FinetuneConfig, dataset: Dataset, start: Start, folder: str) -> None:
    """Store the frozen features of every labelled case, so that no trial of a sweep has to."""
    if config.image_inputs:
        FeatureStore.under(folder, config, dataset, start.key).fill(intervals_by_case(dataset), start.encoder)


def _name(video: Recording) -> str:
    return f"{digest(video.case, video.camera, video.person)}.npz"


def looks(
    temporal: TemporalConfig, time: np.ndarray, turn: int, start: float
) -> tuple[np.ndarray, np.ndarray]:
    """The instants at which a video is looked at, and the place in `time` of the latest frame at each.

    `time` is that of some consecutive frames, and `start` that of the video's first.
    """
    clock = temporal.clock
    instants = clock.between(time[0], time[-1] + max(clock.max_gap, 1 / clock.rate))
    latest = np.searchsorted(time, instants / clock.rate + 2 * TICK, side="right") - 1
    wanted = instants % temporal.hop == turn
    wanted &= instants / clock.rate - time[latest] <= clock.max_gap + TICK
    wanted |= instants == clock.following(start)  # Else a case would open with nothing to see.
    return instants[wanted], latest[wanted]


def turns(temporal: TemporalConfig, videos: Sequence[Recording]) -> Iterator[tuple[Recording, int]]:
    """Each of a case's videos, with the instant, out of every `hop`, at which it is looked at."""
    return ((video, number * temporal.hop // len(videos)) for number, video in enumerate(videos))


def clip_offsets(config: FinetuneConfig) -> np.ndarray:
    """(frames,) rows from the frame that a clip describes."""
    views = config.views
    return (np.arange(views.frames) - config.temporal.clock.anchor(views.frames)) * views.stride


def fused(temporal: TemporalConfig, cameras: list[Stream], instants: np.ndarray) -> np.ndarray:
    """Features (T, width): the mean of the cameras that are running at each instant."""
    hold = partial(temporal.clock.hold, instants=instants, reach=temporal.hop - 1)
    return fuse(hold(camera.instants, camera.values) for camera in cameras)


def joined(
    temporal: TemporalConfig, cameras: list[Stream], tables: list[Stream]
) -> tuple[np.ndarray, np.ndarray]:
    """Times (T,) and inputs (T, width), from the first stream's start to the last one's end."""
    instants = temporal.clock.between(*extent(cameras + tables))
    parts = [fused(temporal, cameras, instants)] if cameras else []
    parts += [channels_at(tables, instants, temporal.clock)] if tables else []
    return instants / temporal.rate, np.hstack(parts)


def _extract(
    config: FinetuneConfig, root: str, encoder: nn.Module, part: tuple[Recording, int, int]
) -> Stream:
    """Features at the instants whose latest frame is in one shard."""
    video, turn, shard = part

    def start(number: int) -> float:
        return read_shard(video.shard_uri(root, number), [], [0]).time[0]

    time = read_shard(video.shard_uri(root, shard), []).time
    instants, latest = looks(config.temporal, time, turn, start(0))
    if shard + 1 < video.shards:
        own = instants < config.temporal.clock.following(start(shard + 1))
        instants, latest = instants[own], latest[own]
    rows, repeats = np.unique(video.shard_span(shard).start + latest, return_inverse=True)
    features = np.empty((0, 0), np.float32)
    if len(rows):
        # The edges repeat a frame. Moving a clip to fit would show a causal model the future.
        clips = (rows[:, None] + clip_offsets(config)).clip(0, video.rows - 1)
        device = hardware.local_device(config.device)
        hardware.place(encoder, device)
        embed = partial(embed_batch, config, encoder, device)
        features = embed_clips(embed, root, video, clips, config.image_inputs, config.views.size)[repeats]
    return Stream(instants, features, (time[0], time[-1]))


@torch.no_grad()
def embed_batch(
    config: FinetuneConfig, encoder: nn.Module, device: torch.device, arrays: Arrays
) -> np.ndarray:
    batch = to_device(arrays, device)
    boxes = whole_boxes(batch["size"])
    return joined_features(encoder, batch, config.image_inputs, boxes, config.views.size).cpu().numpy()
