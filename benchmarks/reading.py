"""Shuffled batches from our shards, against LitData on the same pixels and a DataLoader on image files."""

import os
import time
from collections import deque
from itertools import chain, count, islice, repeat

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
FORMS = {"uncompressed": {}, "with zstd": {"compression": "zstd:1", "compression_level": "sample"}}


def suite(bench):
    for title, data in (("48 px", bench.rooms), ("256 px", bench.dataset())):
        recordings = Dataset.open(data).select(STREAMS)
        source = ShardSource(data, Plan(recordings, Sampling(STREAMS), BATCH, seed=0))
        windows = source.windows(range(10**6), range(BATCH))
        ours = _rates(batch for window in windows for batch in window["depth"])
        for form, options in FORMS.items():
            theirs = _rates(_litdata(data, recordings, bench.fresh(), options))
            yield row(f"reading at {title}, against LitData {form}", ours, theirs, UNIT, "segments")
    files = _rates(_endless(DataLoader(Pairs(bench.manifest(), 64), BATCH, shuffle=True, drop_last=True)), 4)
    yield row(f"reading at {title}, against the tuned loader of image files", ours, files, UNIT, "segments")


def _rates(batches, segment=64):
    """By the processor time of all threads."""
    _, seconds = timed(lambda: deque(islice(batches, segment), 0), 3, 1, time.process_time)
    return [BATCH * segment / each for each in seconds]


def _endless(loader):
    return chain.from_iterable(repeat(loader))


def _litdata(data, recordings, folder, options):
    """Batches without end, of the same frames in LitData's format."""
    os.mkdir(folder)
    cache, numbers = Cache(folder, chunk_bytes="64MB", **options), count()
    for recording in recordings:
        for shard in range(recording.shards):
            streams = read_shard(recording.shard_uri(data, shard), STREAMS).streams
            for images in zip(*streams.values(), strict=True):
                cache[next(numbers)] = dict(zip(streams, images, strict=True))
    cache.done()
    cache.merge()
    frames = litdata.StreamingDataset(folder, shuffle=True, batch_decode=0)  # Its default is far slower here.
    return _endless(litdata.StreamingDataLoader(frames, batch_size=BATCH, drop_last=True))
