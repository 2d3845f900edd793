"""Change points beside ruptures' defaults, and the memory of the whole command on a four-hour case."""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import ruptures

import orray
from benchmarks.common import row, run
from orray.data.dataset import Case, Recording
from orray.data.shards import Rows, read_shard
from orray.data.writer import Draft, ShardJob, write_dataset
from orray.temporal.pelt import Detector, thinned

STEPS, UNITS, CHANGES = 10_000, 64, 10
FOUR_HOURS = 4 * 3600 * 2


def clocked(function, repeats=1):
    """The result, and the least time of a call in milliseconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        times.append(1000 * (time.perf_counter() - started))
    return result, min(times)


def detection(_):
    signal, _ = ruptures.pw_constant(STEPS, UNITS, CHANGES, noise_std=10, seed=0)

    def searched():
        return Detector.of(signal).tuned([thinned(signal)], [STEPS], CHANGES)

    penalty = searched().penalty
    expected, peer = clocked(lambda: ruptures.KernelCPD("rbf").fit_predict(signal, pen=penalty)[:-1], 3)
    for name, make in (
        ("at a given penalty", lambda: replace(Detector.of(signal), penalty=penalty)),
        ("with our search for the penalty", searched),
    ):
        found, ours = clocked(lambda make=make: make().changes(signal), 3)
        assert len(found) == len(expected) and np.abs(found - expected).max() <= 2, (found, expected)
        yield row(f"change points, 10,000 x 64, {name}", ours, peer, "ms")


def looped(uris, rows):
    frames = [frame for uri in uris for frame in read_shard(uri, ["video"]).streams["video"]]
    return Rows(np.array(rows) / 2, {"video": [frames[row // 8 % len(frames)] for row in rows]})


def four_hours(kitchen):
    """Simulated trials in slow motion, end to end, as one case. The ratio is to a budget of 1 GB."""
    work = kitchen.work / "four-hours"
    trials = orray.simulate("hysteroscopy", work / "trials", cases=10, engine="local")
    orray.pretrain(trials.uri, work / "model", method="progress", steps=10, engine="local")
    uris = [video.shard_uri(trials.uri, 0) for video in trials.select(("video",))]
    case = Recording(case="long", streams=("video",), rows=FOUR_HOURS, chunk_rows=32)
    jobs = [ShardJob(case, n, "", partial(looped, uris, case.shard_span(n))) for n in range(case.shards)]
    write_dataset(Draft({"long": Case(split="train")}, [], jobs), str(work / "data"))
    peak = float(run("benchmarks.changepoints", work / "model", work / "data", work / "out"))
    yield row("orray changepoints, four hours at 2 fps: peak memory", peak, 1000, "MB")


if __name__ == "__main__":
    orray.changepoints(*sys.argv[1:], engine="local", device="cpu")
    # Not getrusage, whose figure starts from the parent's.
    print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6)
