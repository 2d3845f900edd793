"""The short commands, from the shell with their imports, each against a few lines of Python in its place."""

import os
import shutil
from functools import partial
from itertools import count
from pathlib import Path

import orray
from benchmarks import scripts
from benchmarks.common import apart, run, timed
from benchmarks.rows import race, row
from orray.data.dataset import Dataset

SIMULATED = {"tof": (20, 120), "hysteroscopy": (60, 600), "mesh": (20, 120)}  # Seconds of a case.


def suite(bench):
    yield from _simulate(bench)
    for data in bench.sizes(bench.rooms, bench.dataset()):
        yield from _on_a_dataset(bench, data)
    for title, folder in bench.sizes(
        ("a pretraining run", bench.pretrained()),
        ("a fine-tuning run", bench.make(orray.finetune, bench.rooms, frozen=True, temporal={"steps": 200})),
    ):
        yield race(
            f"report, {title}, against plotting its loss with matplotlib",
            partial(run, "orray", "report", folder),
            partial(apart, scripts.plot_loss, folder, bench.fresh()),
        )
    for cases in bench.sizes(4, 24):
        data = bench.make(orray.simulate, "hysteroscopy", cases=cases, size=16)
        yield race(
            f"hsmm, {cases} trials, against reading them and as many EM steps of hmmlearn's HMM",
            lambda data=data: run("orray", "hsmm", "--data", data, "--out", bench.fresh()),
            partial(apart, scripts.fit_hmm, _shards(data, "sensors")),
        )


def _simulate(bench):
    """In this process, and so on one core."""
    for simulator, lengths in SIMULATED.items():
        for seconds in bench.sizes(*lengths):
            make = partial(bench.call, orray.simulate, simulator, cases=2, seconds=seconds)
            took = timed(make, 2, warmup=int(seconds == lengths[0]))[1]
            name = f"simulate {simulator}, two cases of about {seconds} s, against real time"
            yield row(name, took, [2 * seconds] * 2, "s")


def _on_a_dataset(bench, original):
    data = shutil.copytree(original, bench.fresh(), copy_function=_linked)
    index, turns = Dataset.open(data).index, count()
    title, cases = f"{sum(each.rows for each in index.recordings):,} frames", list(index.cases)
    yield race(
        f"inspect, {title}, against reading them with pyarrow",
        partial(run, "orray", "inspect", data, "--out", bench.fresh()),
        partial(apart, scripts.read_all, _shards(data, "depth")),
    )

    def labels():
        rows = (
            f"{case},{start},{start + 1},step {next(turns) % 7}\n" for case in cases for start in range(10)
        )
        Path(path := f"{bench.fresh()}.csv").write_text("case,start,end,label\n" + "".join(rows))
        return path

    rewrite, against = (
        partial(apart, scripts.rewrite, labels()),
        "against rewriting a label table with pandas",
    )
    yield race(
        f"relabel, {title}, {against}", lambda: run("orray", "relabel", data, "--labels", labels()), rewrite
    )
    yield race(
        f"withdraw, {title}, {against}",
        lambda: run("orray", "withdraw", data, "--case", cases.pop()),
        rewrite,
    )


def _linked(source, copy):
    (os.link if "/shards/" in source else shutil.copy)(source, copy)


def _shards(data, stream):
    """The files of each recording that has the stream."""
    return [
        [each.shard_uri(data, n) for n in range(each.shards)] for each in Dataset.open(data).select((stream,))
    ]
