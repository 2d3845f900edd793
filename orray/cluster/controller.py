"""Ray Train's controller, for one attempt in places that the driver has reserved.

The driver decides on sizes and restarts, so the controller starts none of the actors that would. Nor does
it import torch, as the workers wait for it.
"""

import os
from dataclasses import dataclass
from typing import Any
from unittest import mock

from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal import constants
from ray.train.v2._internal.execution.controller import TrainController
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2._internal.execution.worker_group import WorkerGroup
from ray.train.v2._internal.execution.worker_group.placement_group_handle import DefaultPlacementGroupHandle
from ray.util.placement_group import PlacementGroup

SETTINGS = {
    constants.ENABLE_PREEMPTION_WATCHER_ENV_VAR: "0",
    constants.HEALTH_CHECK_INTERVAL_S_ENV_VAR: "0.5",
}


@dataclass
class Places(BackendConfig):
    """Stands in for a TorchConfig, since the workers join their process group by themselves."""

    group: PlacementGroup | None = None
    timeout: float = 0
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

    def _create_placement_group(self, *arguments: Any) -> DefaultPlacementGroupHandle:
        return DefaultPlacementGroupHandle(self.places.group)


class _AsReserved(FixedScalingPolicy):
    def _send_resource_request(self) -> None:
        """The autoscaler knows of the reservation."""

    _maybe_send_resource_request = _cancel_resource_request = _send_resource_request


class Controller(TrainController):
    worker_group_cls = _Workers

    def __init__(self, scaling_policy: FixedScalingPolicy, **others: Any) -> None:
        # Not for longer: workers would inherit them, and so could not use the processes that Ray keeps ready.
        with mock.patch.dict(os.environ, SETTINGS):
            super().__init__(scaling_policy=_AsReserved(scaling_policy.scaling_config), **others)
