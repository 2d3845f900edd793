"""One attempt at a job on Ray Train's workers, watched by the driver."""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import ray
import torch
from ray.actor import ActorHandle
from ray.exceptions import RayActorError, RayError
from ray.train.v2._internal.callbacks import AcceleratorSetupCallback
from ray.train.v2._internal.callbacks.state_manager import StateManagerCallback
from ray.train.v2._internal.exceptions import RayTrainError, WorkerHealthCheckFailedError
from ray.train.v2._internal.execution.worker_group import RayTrainWorker
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.exceptions import TrainingFailedError
from ray.train.v2.torch.torch_trainer import TorchTrainer
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from orray import storage
from orray.cluster import nodes
from orray.cluster.controller import Controller, Places
from orray.cluster.layout import Layout
from orray.cluster.reservation import Reservation, release
from orray.cluster.tether import CUT_OFF_SECONDS, Tether
from orray.cluster.worker import Attempt, work
from orray.engine.imports import import_for_good
from orray.errors import Lost, OrrayError

WATCH_SECONDS = 0.5
# The workers will need those that the driver has needed.
SLOW_IMPORTS = ("orray.cluster.worker", "orray.pipelines.training", "timm", "torch._dynamo")


def fit(attempt: Attempt, reserved: Reservation, interrupted: Callable[[], bool]) -> str | None:
    """Returns why the workers were asked to save and stop, if they were. None is left running."""
    layout, tether, reason = reserved.layout, Tether(), None

    def watch() -> None:
        nonlocal reason
        if reserved.lost():
            raise Lost
        if not reason and (reason := "interrupted" if interrupted() else reserved.reason_to_move()):
            tether.ask_to_stop()

    try:
        try:
            places = Places(reserved.group, _start_workers(reserved), attempt.timeout)
            nodes.check_shared(attempt.job.run.uri, attempt.inputs)
            with tempfile.TemporaryDirectory(prefix="orray-") as notes:
                _Trainer(partial(work, attempt, layout, tether), layout, places, notes, watch).fit()
        finally:
            tether.cut()
            release(reserved.run)
    except (TrainingFailedError, RayError, Lost, storage.Unavailable) as error:
        if not (cause := _cause(error)):
            raise
        if isinstance(cause, Lost | storage.Unavailable) and (lost := _outlast_workers(reserved)):
            cause = Lost(f"The node at {lost[0]} was lost.")
        raise cause from error
    while reason and not reserved.is_vacated():
        time.sleep(0.1)
    return reason


def _outlast_workers(reserved: Reservation) -> list[str]:
    """Wait until no worker can be running, even one that is cut off. Returns the lost nodes."""
    deadline = time.monotonic() + CUT_OFF_SECONDS + 1
    while not reserved.is_vacated():
        time.sleep(0.1)
    if lost := reserved.lost():
        time.sleep(max(0, deadline - time.monotonic()))
    return lost


def _cause(error: Exception) -> OrrayError | None:
    """The failure that explains the others: when one worker ends, its peers' collectives fail too."""
    failures = [*getattr(error, "worker_failures", {0: getattr(error, "controller_failure", error)}).values()]
    for failure in failures:
        if isinstance(failure, OrrayError):
            return type(failure)(str(failure))
        if isinstance(failure, torch.OutOfMemoryError):
            return OrrayError(
                "A worker's GPU is out of memory. Raise --workers, --min-workers or --accumulate, "
                "or lower --batch-size."
            )
        if not isinstance(failure, RuntimeError | OSError | RayError | RayTrainError):
            return None  # A bug, which Ray's report shows best.
    if any(isinstance(failure, WorkerHealthCheckFailedError | RayActorError) for failure in failures):
        return Lost("A worker died.")
    return Lost(f"A worker failed: {str(failures[0]).strip().partition('\n')[0][:300].rstrip('.')}.")


def _start_workers(reserved: Reservation) -> list[ActorHandle]:
    """Before Ray Train's controller, so that they import their libraries while it imports its own."""
    layout, modules = reserved.layout, [name for name in SLOW_IMPORTS if name in sys.modules]
    kind: Any = ray.remote(num_cpus=layout.cpus, num_gpus=int(layout.gpu))(RayTrainWorker)
    places = (PlacementGroupSchedulingStrategy(reserved.group, bundle) for bundle in range(layout.workers))
    actors = [kind.options(scheduling_strategy=place).remote() for place in places]
    for actor in actors if not layout.gpu else ():  # CUDA must not start before Ray Train shares the GPUs.
        actor.execute.remote(import_for_good, modules)
    return actors


class _Trainer(TorchTrainer):
    """Calls `watch` while it runs. Ray's `notes` hold nothing that another attempt needs."""

    def __init__(
        self, work: Callable[[], None], layout: Layout, places: Places, notes: str, watch: Callable[[], None]
    ) -> None:
        logging.getLogger("ray.train").setLevel(logging.ERROR)
        self.watch, once = watch, FailureConfig(controller_failure_limit=0, max_preemption_failures=0)
        super().__init__(
            work,
            torch_config=cast(Any, places),
            scaling_config=ScalingConfig(
                num_workers=layout.workers, use_gpu=layout.gpu, resources_per_worker=layout.each
            ),
            run_config=RunConfig("orray", notes, failure_config=once),
        )

    def _create_default_callbacks(self) -> list[Any]:
        listed = [StateManagerCallback(datasets={})] if ray._private.worker.get_dashboard_url() else []
        return [AcceleratorSetupCallback(self.backend_config, cast(Any, self.scaling_config)), *listed]

    def _initialize_and_run_controller(self, **settings: Any) -> Any:
        here = nodes.on(ray.get_runtime_context().get_node_id())
        controller: Any = ray.remote(num_cpus=0, label_selector=here)(Controller).remote(**settings)
        try:
            running = controller.run.remote()
            while not ray.wait([running], timeout=WATCH_SECONDS)[0]:
                self.watch()
            return ray.get(controller.get_result.remote())
        finally:
            ray.kill(controller)
