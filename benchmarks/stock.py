"""The second peer: Ray Data reads the image files, and a TorchTrainer runs the tuned peer's step on them.

Each process imports only what it needs, because its start-up is timed.
"""

import os
import pickle
import random
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import plain_ray
from benchmarks.common import apart
from benchmarks.files import frames_of, opened, views
from benchmarks.shape import Lap

BATCHES_AHEAD = 8  # Or a short run would be spent decoding frames that it never trains on.


def pretrain(manifest, out, shape, cluster=None, held_back=True):
    """`cluster` is the environment that joins a running one. Unless `held_back`, Ray reads ahead freely."""
    with plain_ray.private() as environment:
        started = time.time()
        apart(_drive, manifest, out, shape, held_back, **cluster or environment)
    finished = pickle.loads(Path(out, "finished").read_bytes())
    return Lap(finished[1] - started, shape.rates(finished))


def _drive(manifest, out, shape, held_back):
    import ray
    from ray.data import ExecutionOptions, ExecutionResources
    from ray.train import DataConfig

    ray.init(**{"include_dashboard": False} if os.environ["RAY_ADDRESS"] == "local" else {})
    batches = shape.steps + 2 * BATCHES_AHEAD
    frames = random.choices(frames_of(manifest), k=batches * shape.batch)
    data = ray.data.from_items(frames, override_num_blocks=batches // 2)
    ahead = ExecutionResources.for_limits(object_store_memory=BATCHES_AHEAD * shape.batch * 8 * shape.size**2)
    limited = ExecutionOptions(resource_limits=ahead)
    plain_ray.trainer(
        partial(_work, out, shape),
        out,
        datasets={"train": data.map_batches(partial(_decode, shape.size), batch_size=shape.batch)},
        dataset_config=DataConfig(execution_options=limited if held_back else None),
    ).fit()


def _decode(size, columns):
    frames = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return {"pairs": np.stack([views([opened(frame, 2 * size)], size) for frame in frames])}


def _work(out, shape):
    import ray.train
    import torch

    from benchmarks import peer

    torch.set_num_threads(os.process_cpu_count())  # Ray would give it one, for the one CPU that it reserves.
    peer.keep_freed_memory()
    batches = ray.train.get_dataset_shard("train").iter_torch_batches(batch_size=shape.batch)
    steps = peer.losses(peer.SwaV(shape, tuned=True), (batch["pairs"] for batch in batches))
    Path(out, "finished").write_bytes(pickle.dumps(peer.finishing_times(steps, shape)))
