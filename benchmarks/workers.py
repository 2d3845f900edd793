"""Two one-core workers against one, each pinned to a core with its reader, and each with the same batch."""

import os
from contextlib import suppress
from dataclasses import replace

import psutil

from benchmarks import ours, peer
from benchmarks.pretraining import RESNET50, sized
from benchmarks.rows import row

PINNED = WORKER, READER = "ray::RayTrainWorker", "ray::Read"  # How Ray titles their processes.


def suite(bench):
    shape, cores = replace(sized(bench, RESNET50), warmup=1, segment=1), sorted(os.sched_getaffinity(0))
    two, one = (_rates(bench, shape, cores[:count], cores[:2]) for count in (2, 1))
    name = "pretrain, ResNet-50 at 224 px, two one-core workers against one"
    peak = peer.peak_rate(shape) * 2 / len(cores)
    yield row(name, two, one, "pairs/s", "steps", target=1.8, peak=peak)


def _rates(bench, shape, own, both):
    """A worker on each of the `own` cores. Ray's other processes may use `both`."""
    seen = {title: [] for title in PINNED}

    def pin(driver):
        os.sched_setaffinity(0, both)
        with suppress(psutil.Error, ProcessLookupError):  # Processes and threads come and go.
            for process in (root := psutil.Process(driver), *root.children(recursive=True)):
                title, allowed = " ".join(process.cmdline()), both
                for pids in (seen[each] for each in PINNED if title.startswith(each)):
                    pids += {process.pid} - set(pids)
                    allowed = [own[pids.index(process.pid) % len(own)]]
                for thread in process.threads() if seen[WORKER] else ():
                    os.sched_setaffinity(thread.id, allowed)

    data, before = bench.dataset(), os.sched_getaffinity(0)
    os.sched_setaffinity(0, own)  # The command's Ray then has one CPU, and so one thread, for each worker.
    try:
        wider = replace(shape, batch=len(own) * shape.batch)
        lap = ours.pretrain(data, bench.fresh(), wider, watch=pin, workers=len(own))
    finally:
        os.sched_setaffinity(0, before)
    if len(seen[WORKER]) != len(own):
        raise RuntimeError(f"Found {len(seen[WORKER])} workers to pin, not {len(own)}.")
    return lap.rates
