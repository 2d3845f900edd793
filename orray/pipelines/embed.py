"""`orray embed`: one row of features for every frame of a dataset."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orray import storage
from orray.config import Config, Engine, Uri
from orray.data.dataset import Dataset, Recording
from orray.data.reader import Arrays, gather
from orray.data.shards import read_shard
from orray.engine import hardware
from orray.errors import OrrayError
from orray.models.folding import settle
from orray.pipelines.placement import check_lasting, mapper
from orray.pipelines.progress import say
from orray.pipelines.serving.cases import in_batches
from orray.pipelines.trained import Trained, load_pretrained

COLUMNS = ["case", "camera", "time", "embedding"]
BATCH_PIXELS = 1 << 20  # Of one modality as the encoder sees it, which bounds the activations' memory.


class EmbedConfig(Config):
    model: Uri
    """A run of `orray pretrain`, or its bundle."""
    data: Uri
    """The dataset; every split is embedded."""
    out: Uri
    """The Parquet file to write: case, camera, time, embedding."""
    engine: Engine = "ray"
    device: hardware.DeviceName = "auto"
    """With auto, GPUs if there are any."""


def embed(model: storage.Location, data: storage.Location, out: storage.Location, **settings: Any) -> None:
    """Write both modalities' features, joined, for each frame. A clip model sees the clip around it."""
    config = EmbedConfig.parse(settings, {"model": model, "data": data, "out": out})
    check_lasting(config.out)
    _check_replaceable(config.out)
    dataset, trained = Dataset.open(config.data), load_pretrained(config.model)
    recordings = dataset.select(trained.sampling.streams)
    if skipped := len(dataset.index.recordings) - len(recordings):
        say(f"Leaving out {skipped} recording(s) that lack {' or '.join(trained.sampling.streams)}.")
    if not trained.finished:
        say(f"{config.model} is unfinished: using step {trained.step} of {trained.config.steps}.")
    settle(trained.method)
    shards = [(recording, shard) for recording in recordings for shard in range(recording.shards)]
    with (
        storage.writing(config.out) as file,
        mapper(config.engine, None, [Dataset.index_uri(dataset.uri)], config.device) as map_shards,
    ):
        tables = iter(map_shards(partial(_embed_shard, trained, dataset.uri, config.device), shards))
        first = next(tables)
        with pq.ParquetWriter(file, first.schema, use_dictionary=["case", "camera"]) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    say(f"{config.out}: {sum(recording.rows for recording in recordings):,} embeddings")


def _check_replaceable(out: str) -> None:
    if not storage.exists(out):
        return
    try:
        with storage.reading(out) as file:
            if pq.read_schema(file).names == COLUMNS:
                return
    except OrrayError:
        pass
    raise OrrayError(f"{out} exists and is not a file of embeddings. Choose another --out.")


def _embed_shard(
    trained: Trained, root: str, device: hardware.DeviceName, part: tuple[Recording, int]
) -> pa.Table:
    (recording, shard), sampling = part, trained.sampling
    hardware.place(trained.method, hardware.local_device(device))
    own = np.array(recording.shard_span(shard))
    clips = sampling.around(own, recording.rows)
    features = embed_clips(
        trained.embed_batch, root, recording, clips, sampling.streams, trained.config.views.size
    )
    columns = [
        [recording.case] * len(own),
        [recording.camera] * len(own),
        read_shard(recording.shard_uri(root, shard), []).time,
        pa.FixedSizeListArray.from_arrays(features.ravel(), features.shape[1]),
    ]
    return pa.table(columns, names=COLUMNS)


def embed_clips(
    embed_batch: Callable[[Arrays], np.ndarray],
    root: str,
    recording: Recording,
    clips: np.ndarray,
    streams: Sequence[str],
    side: int,
) -> np.ndarray:
    """Features (N, width) of clips (N, frames) of a recording's rows, for an encoder of `side` pixels."""
    rows = np.unique(clips)  # Clips overlap, so their frames are read once and picked out by index.
    frames = gather(root, [recording], np.zeros_like(rows), rows, streams)
    return np.concatenate([*map(embed_batch, in_batches(frames, rows, clips, BATCH_PIXELS // side**2))])
