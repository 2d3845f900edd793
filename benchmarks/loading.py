"""Ingest, and reading shards, against decoding the image files."""

import csv
import json
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress

import numpy as np
import psutil
from PIL import Image

import orray
from benchmarks.common import peer, row, run
from orray.data.dataset import Dataset
from orray.data.plan import Plan, Sampling
from orray.data.reader import ShardSource
from orray.engine.allocator import keep_freed_memory
from orray.engine.periodic import every
from orray.pipelines.placement import cluster

BATCH, STEPS = 32, 400


def ingest(kitchen):
    def contestant(name, frames):
        arguments = kitchen.manifest(frames), kitchen.work / "ingested", kitchen.engine
        return json.loads(run("benchmarks.loading", name, *arguments).splitlines()[-1])

    large, small = (contestant("ours", frames) for frames in (kitchen.frames, kitchen.frames // 10))
    bare = contestant("bare", kitchen.frames)
    yield row("ingest, against bare decoding", large["seconds"], bare, "s")
    yield row(
        "ingest with Ray's start-up, against bare decoding", large["seconds"] + large["start"], bare, "s"
    )
    yield row("ingest's peak memory, against a tenth of the data", large["peak"], small["peak"], "MB")


def ours(manifest, out, engine):
    """Start-up ends once every core has made a shard, so that Ray's workers have made their imports."""
    started, peaks = time.time(), []
    with open(manifest) as file, open(few := f"{out}.csv", "w") as head:
        head.write(next(file))
        cells = next(file).partition(",")[2]
        head.writelines(f"{case},{cells}" for case in range(16 * os.process_cpu_count()))
    with cluster() if engine == "ray" else nullcontext():
        orray.ingest(few, out, engine=engine)
        shutil.rmtree(out)
        ready = time.time()
        with every(1, lambda: peaks.append(_resident())):
            orray.ingest(manifest, out, engine=engine)
        seconds = time.time() - ready
    shutil.rmtree(out)
    return {"start": ready - started, "seconds": seconds, "peak": max([*peaks, _resident()]) / 1e6}


def _resident():
    """Of this process and of all that it started, which includes Ray."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def bare(manifest, _, engine):
    """Seconds to decode every file to an array, on as many cores as ingest has, in processes that are up."""
    cores = os.process_cpu_count() if engine == "ray" else 1
    with open(manifest) as file:
        paths = [frame[stream] for frame in csv.DictReader(file) for stream in ("intensity", "depth")]
    with ProcessPoolExecutor(cores, initializer=keep_freed_memory) as pool:
        list(pool.map(_decode, paths[: 64 * cores]))
        started = time.time()
        list(pool.map(_decode, paths, chunksize=128))
        return time.time() - started


def _decode(path):
    np.asarray(Image.open(path))


def reading(kitchen):
    dataset, sampling = Dataset.open(kitchen.dataset()), Sampling(("intensity", "depth"))
    source = ShardSource(dataset.uri, Plan(dataset.select(sampling.streams), sampling, BATCH, seed=0))
    keep_freed_memory()  # As every reader does, with either engine.
    started = time.process_time()  # Of all threads, so that this is the rate of one core.
    pairs = sum(window["time"].size for window in source.windows(range(STEPS), range(BATCH)))
    ours = pairs / (time.process_time() - started)
    theirs = peer("load", manifest=kitchen.manifest(), size=64, batch=BATCH, batches=40)
    yield row("shard reading at 256 px against the peer's loader", ours, theirs, "pairs/s a core")


if __name__ == "__main__":
    print(json.dumps({"ours": ours, "bare": bare}[sys.argv[1]](*sys.argv[2:])))
