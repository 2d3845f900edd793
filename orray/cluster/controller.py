"""Ray Train's controller, for one attempt on workers that the driver has started.

The driver decides on sizes and restarts, so the controller starts none of the actors that would. Nor does
it import torch.
"""

import os
from argparse import Namespace
from dataclasses import dataclass
from typing import Any
from unittest import mock

import ray
from ray.actor import ActorHandle
from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal import constants
from ray.train.v2._internal.execution.controller import TrainController
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2._internal.execution.worker_group import Worker, WorkerGroup, worker_group
from ray.train.v2._internal.execution.worker_group.placement_group_handle import DefaultPlacementGroupHandle
from ray.util.placement_group import PlacementGroup

SETTINGS = {
    constants.ENABLE_PREEMPTION_WATCHER_ENV_VAR: "0",
    constants.HEALTH_CHECK_INTERVAL_S_ENV_VAR: "0.5",
}


@dataclass
class Places(BackendConfig):
    """Stands in for a TorchConfig, since the workers join their process group by themselves."""

    group: PlacementGroup
    actors: list[ActorHandle]
    timeout: float
    backend: str = "torch"

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL must see the node's other GPUs.


class _Workers(WorkerGroup):
    def __init__(self, run: Any, *arguments: Any) -> None:
        super().__init__(run, *arguments)
        self.places: Places = run.backend_config
        self._worker_health_check_timeout_s = self.places.timeout

    def _start(self) -> None:
        # It serves `ray.train.report`, which nothing calls, and would import all of Ray Train to do so.
        with mock.patch.object(worker_group, "SynchronizationActor", ray.remote(num_cpus=0)(Namespace)):
            super()._start()

    def _create_placement_group(self, *arguments: Any) -> DefaultPlacementGroupHandle:
        return DefaultPlacementGroupHandle(self.places.group)

    def _create_workers(self, *arguments: Any, **options: Any) -> list[Worker]:
        each = self._worker_group_context.resources_per_worker
        found: list[Any] = ray.get([actor.get_metadata.remote() for actor in self.places.actors])
        return self._assign_worker_ranks(
            [
                Worker(actor, found[bundle], each, placement_group_bundle_index=bundle)
                for bundle, actor in enumerate(self.places.actors)
            ]
        )


class _AsReserved(FixedScalingPolicy):
    def _send_resource_request(self) -> None:
        """The autoscaler knows of the reservation."""

    _maybe_send_resource_request = _cancel_resource_request = _send_resource_request


class Controller(TrainController):
    worker_group_cls: Any = _Workers

    def __init__(self, scaling_policy: FixedScalingPolicy, **others: Any) -> None:
        # Not for longer: workers would inherit them, and so could not use the processes that Ray keeps ready.
        with mock.patch.dict(os.environ, SETTINGS):
            super().__init__(scaling_policy=_AsReserved(scaling_policy.scaling_config), **others)
