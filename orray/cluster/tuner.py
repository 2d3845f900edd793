"""Runs a sweep's trials on Ray Tune."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol
from unittest import mock

import ray
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray import tune as ray_tune
from ray.tune.search import Searcher

from orray import storage
from orray.cluster import nodes, reservation
from orray.cluster.tether import Tether
from orray.errors import OrrayError

Outcome = dict[str, Any]
RETRIES = 3  # Of a trial whose process died. Each resumes from its checkpoint.


class Order(Protocol):
    @property
    def out(self) -> str: ...

    def run(self) -> Outcome: ...


class Queue(Protocol):
    """Hands out trials, and hears how they ended."""

    @property
    def waiting(self) -> Sequence[Any]: ...

    def take(self) -> Any | None: ...

    def record(self, trial: Any, outcome: Outcome) -> None: ...


@dataclass(frozen=True)
class TrialSize:
    resources: dict[str, float]
    at_once: int  # As the cluster is now.
    grows: bool = False  # Whether more may run if it gains nodes.


def trial_size(workers: int, cpus: float, gpus: float, device: str) -> TrialSize:
    """What a trial reserves. It never holds CPUs while it waits for others, so nothing can deadlock."""
    total, gpu = ray.cluster_resources(), nodes.uses_gpus(device, workers)
    if workers > 1:
        # The trial only directs a trainer, which reserves for itself: some of the GPUs, or all the CPUs.
        return TrialSize({"memory": 1 << 20}, max(1, int(total.get("GPU", 0)) // workers) if gpu else 1)
    largest = max(node["Resources"].get("CPU", 0) for node in nodes.alive())
    # A named cluster may yet gain GPU nodes, or be a head that waits for its first workers.
    if cpus > largest and (nodes.is_private() or (largest and not gpu)):
        raise OrrayError(
            f"A trial cannot have {cpus:g} CPUs: the largest node has {largest:g}. Lower --cpus."
        )
    resources = {"CPU": cpus} | ({"GPU": gpus} if gpu else {})
    at_once = max(1, min(int(total.get(name, 0) / each) for name, each in resources.items()))
    return TrialSize(resources, at_once, grows=not nodes.is_private())


def tune(order: Callable[[Any], Order], queue: Queue, out: str, size: TrialSize) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    tether = Tether()
    tuner = ray_tune.Tuner(
        ray_tune.with_resources(partial(_trial, tether, size.resources.get("CPU", 1)), size.resources),
        tune_config=ray_tune.TuneConfig(
            search_alg=_FromQueue(queue, order),
            num_samples=len(queue.waiting),
            max_concurrent_trials=None if size.grows else size.at_once,
            reuse_actors=True,  # Importing torch takes longer than a frozen trial does.
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=ray_tune.RunConfig(
            name="tune",
            verbose=0,
            failure_config=ray_tune.FailureConfig(max_failures=RETRIES),
            storage_path=out.removeprefix("s3://"),
            # Our client, because pyarrow's ignores the endpoint settings.
            storage_filesystem=PyFileSystem(FSSpecHandler(storage.filesystem(out))),
        ),
    )
    # Trials write their own curves, straight to storage, where Tune's would arrive minutes late.
    quiet = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_AIR_NEW_OUTPUT": "0"}
    with mock.patch.dict(os.environ, quiet, TUNE_MAX_PENDING_TRIALS_PG=str(size.at_once)):
        try:
            tuner.fit()
        finally:
            tether.cut()


def _trial(tether: Tether, cpus: float, config: dict[str, Any]) -> dict[str, str]:
    torch.set_num_threads(max(1, int(cpus)))
    with tether.held():
        return {"outcome": json.dumps(config["order"].run())}


class _FromQueue(Searcher):
    def __init__(self, queue: Queue, order: Callable[[Any], Order]) -> None:
        super().__init__()
        self.queue, self.order = queue, order
        self.running: dict[str, Any] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if (trial := self.queue.take()) is None:
            return None
        self.running[trial_id] = trial
        return {"order": self.order(trial)}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        died = {
            "status": "failed",
            "error": f"It was cut short {RETRIES + 1} times. Is it out of memory, or storage down?",
        }
        outcome = json.loads(result["outcome"]) if result and "outcome" in result and not error else died
        self.queue.record(trial := self.running.pop(trial_id), outcome)
        if error:
            reservation.release(self.order(trial).out)

    def save(self, checkpoint_path: str) -> None:
        """The queue keeps itself."""
