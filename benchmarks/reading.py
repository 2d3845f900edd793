"""Shuffled batches from our shards, against LitData on the same pixels and a DataLoader on image files."""

import os
import time
from itertools import chain, count, islice

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"

import litdata
from litdata.streaming import Cache
from torch.utils.data import DataLoader

from benchmarks.common import timed
from benchmarks.files import Pairs
from benchmarks.rows import row
from orray.data.dataset import Dataset
from orray.data.plan import Plan, Sampling
from orray.data.reader import ShardSource
from orray.data.shards import read_shard

BATCH, STREAMS = 32, ("intensity", "depth")
UNIT = "pairs/s a core"


def suite(bench):
    for title, data in (("48 px", bench.rooms), ("256 px", bench.dataset())):
        dataset, batches = Dataset.open(data), 64
        recordings = dataset.select(STREAMS)
        source = ShardSource(data, Plan(recordings, Sampling(STREAMS), BATCH, seed=0))
        ours = _rates(
            chain.from_iterable(each["depth"] for each in source.windows(range(10**6), range(BATCH))), batches
        )
        theirs = _rates(_litdata(data, recordings, bench.fresh()), batches)
        yield row(f"reading at {title}, against LitData without compression", ours, theirs, UNIT, "segments")
    files = _rates(iter(DataLoader(Pairs(bench.manifest(), 64), BATCH, shuffle=True)), batches // 8)
    yield row(
        "reading at 256 px, against the tuned peer's loader on the image files", ours, files, UNIT, "segments"
    )


def _rates(batches, segment):
    """By the processor time of all threads."""
    _, seconds = timed(lambda: sum(1 for _ in islice(batches, segment)), 3, 1, time.process_time)
    return [BATCH * segment / each for each in seconds]


def _litdata(data, recordings, folder):
    """Batches without end, of the same frames in LitData's format."""
    os.mkdir(folder)
    cache, numbers = Cache(folder, chunk_bytes="64MB"), count()
    for recording in recordings:
        for shard in range(recording.shards):
            streams = read_shard(recording.shard_uri(data, shard), STREAMS).streams
            for images in zip(*streams.values(), strict=True):
                cache[next(numbers)] = dict(zip(streams, images, strict=True))
    cache.done()
    cache.merge()
    loader = litdata.StreamingDataLoader(
        litdata.StreamingDataset(folder, shuffle=True, batch_decode=0), batch_size=BATCH, drop_last=True
    )
    return chain.from_iterable(loader for _ in count())
