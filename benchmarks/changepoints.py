"""Change points beside ruptures' defaults, and the whole command on short trials and on a four-hour case."""

from dataclasses import replace
from functools import partial

import numpy as np
import ruptures

import orray
from benchmarks.common import apart, peak_memory
from benchmarks.rows import race, row
from orray.data.dataset import Case, Dataset, Recording
from orray.data.playlist import STREAMS, Video
from orray.data.shards import Rows, read_shard
from orray.data.writer import Draft, ShardJob, write_dataset
from orray.pipelines.whole_videos import pieces
from orray.temporal.pelt import Detector, thinned

UNITS, CHANGES = 64, 10
HOUR = 3600 * 2  # Frames.


def suite(bench):
    for steps in bench.sizes(1000, 10_000):
        yield from detection(steps)
    model = bench.make(orray.pretrain, bench.trials, method="progress", steps=4)
    yield race(
        "changepoints, 6 trials, against only running their model",
        partial(bench.call, orray.changepoints, model, bench.trials),
        partial(_play, model, bench.trials),
    )
    data = _long_case(bench, HOUR // 8 if bench.smoke else 4 * HOUR)
    peaks = [apart(_memory, model, data, bench.fresh()) for _ in range(2)]
    yield row(
        "changepoints, four hours at 2 fps: peak memory, against a budget of 1 GB", peaks, [1000] * 2, "MB"
    )


def detection(steps):
    signal, _ = ruptures.pw_constant(steps, UNITS, CHANGES, noise_std=10, seed=0)

    def searched():
        return Detector.of(signal).tuned([thinned(signal)], [steps], CHANGES)

    penalty = searched().penalty
    for name, make in (
        ("at a given penalty", lambda: replace(Detector.of(signal), penalty=penalty)),
        ("with our search for the penalty", searched),
    ):
        yield race(
            f"change points, {steps:,} x {UNITS}, {name}, against ruptures",
            lambda make=make: make().changes(signal),
            lambda: ruptures.KernelCPD("rbf").fit_predict(signal, pen=penalty)[:-1],
            "ms",
            check=partial(np.testing.assert_allclose, atol=2),
        )


def _play(model, data):
    loaded = orray.load(model)
    for recording in Dataset.open(data).select(STREAMS):
        loaded.method.play(pieces(loaded.method, Video.of(data, recording, loaded.config.method.rate)))


def _long_case(bench, rows):
    """The simulated trials in slow motion, end to end, as one case."""
    uris = [video.shard_uri(bench.trials, 0) for video in Dataset.open(bench.trials).select(STREAMS)]
    frames = [frame for uri in uris for frame in read_shard(uri, ["video"]).streams["video"]]

    def load(span):
        return Rows(np.array(span) / 2, {"video": [frames[row // 8 % len(frames)] for row in span]})

    case = Recording(case="long", streams=("video",), rows=rows, chunk_rows=32)
    jobs = [ShardJob(case, n, "", partial(load, case.shard_span(n))) for n in range(case.shards)]
    write_dataset(Draft({"long": Case(split="train")}, [], jobs), out := bench.fresh())
    return out


def _memory(*paths):
    orray.changepoints(*paths, engine="local", device="cpu")
    return peak_memory()
