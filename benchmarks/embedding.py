"""`orray embed` against a batched loop over frames in memory, and `orray suggest` against k-means."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq
import torch
from sklearn.cluster import KMeans

import orray
from benchmarks import plain
from benchmarks.rows import race
from benchmarks.workbench import FRAMES
from orray.data.dataset import Dataset
from orray.data.reader import gather
from orray.engine.feed import to_device

BATCH, PICKS = 64, 2


def suite(bench):
    run = bench.pretrained()
    for frames in bench.sizes(*FRAMES):
        data = bench.dataset(frames)
        embed = partial(bench.call, orray.embed, run, data)
        yield race(
            f"embed, {frames:,} frames, against a batched loop over frames in memory",
            embed,
            partial(_plain, orray.load(run), list(_batches(data))),
            warmup=int(frames == FRAMES[0]),
            check=lambda out, expected: np.testing.assert_allclose(_read(out), expected, atol=1e-3),
        )
        yield race(
            f"suggest, {frames:,} frames, against embedding them all and k-means",
            partial(orray.suggest, run, data, count=PICKS, engine="local", device="cpu"),
            lambda embed=embed: KMeans(PICKS).fit(_read(embed())),
        )


def _read(out):
    return np.stack(pq.read_table(out)["embedding"].to_numpy())


def _batches(data):
    for recording in Dataset.open(data).index.recordings:
        for rows in np.split(np.arange(recording.rows), range(BATCH, recording.rows, BATCH)):
            arrays = gather(data, [recording], np.zeros_like(rows)[:, None], rows[:, None], recording.streams)
            yield to_device(arrays, torch.device("cpu"))


def _plain(model, batches):
    encoder = plain.as_trained(model)
    return torch.cat([plain.features(encoder, batch, model.config.views.size) for batch in batches]).numpy()
