"""Ingest through Ray, against Pillow only decoding the same files on the same cores."""

import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
from PIL import Image

import orray
from benchmarks.common import apart, timed
from benchmarks.files import frames_of
from benchmarks.rows import row
from benchmarks.workbench import FRAMES
from orray.engine.allocator import keep_freed_memory
from orray.engine.periodic import every
from orray.pipelines.placement import cluster

REPEATS = 2


def suite(bench):
    manifests = {frames: bench.manifest(frames) for frames in bench.sizes(*FRAMES)}
    start, seconds, peaks = apart(_ours, manifests, bench.fresh())
    for frames, manifest in manifests.items():
        bare = apart(_bare, manifest)
        yield row(
            f"ingest, {frames:,} frames, Ray's start-up apart, against bare decoding",
            seconds[frames],
            bare,
            "s",
        )
    name = f"ingest, {frames:,} frames, with Ray's start-up, against bare decoding"
    yield row(name, [start + each for each in seconds[frames]], bare, "s")
    name = f"ingest's peak memory with Ray, {frames:,} frames against {min(peaks):,}"
    yield row(name, peaks[frames], peaks[min(peaks)], "MB")


def _ours(manifests, out):
    """Start-up ends once every core has made a shard, so that Ray's workers have made their imports."""
    started, seconds, peaks = time.perf_counter(), {}, {}
    with open(min(manifests.values())) as file, open(few := f"{out}.csv", "w") as head:
        head.write(next(file))
        cells = next(file).partition(",")[2]
        head.writelines(f"{case},{cells}" for case in range(16 * os.process_cpu_count()))

    def ingest(manifest):
        held = []
        with every(1, lambda: held.append(_resident())):
            _, (took,) = timed(lambda: orray.ingest(manifest, out), 1)
        shutil.rmtree(out)
        return took, max([*held, _resident()]) / 1e6

    with cluster("ray"):
        ingest(few)
        start = time.perf_counter() - started
        for frames, manifest in manifests.items():
            seconds[frames], peaks[frames] = zip(*(ingest(manifest) for _ in range(REPEATS)), strict=True)
    return start, seconds, peaks


def _resident():
    """Of this process and of all that it started, which includes Ray."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def _bare(manifest):
    """Seconds to decode every file to an array, in processes that are up."""
    paths = [frame[stream] for frame in frames_of(manifest) for stream in ("intensity", "depth")]
    with ProcessPoolExecutor(initializer=keep_freed_memory) as pool:
        list(pool.map(_decode, paths[: 32 * os.process_cpu_count()]))
        return timed(lambda: list(pool.map(_decode, paths, chunksize=32)), REPEATS)[1]


def _decode(path):
    np.asarray(Image.open(path))
