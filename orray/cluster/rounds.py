"""Calls on every node, and in a process group across them, that end in time whatever the nodes do."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import ray
import torch
from ray._private.state import available_resources_per_node
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from orray.cluster import rendezvous
from orray.cluster.nodes import alive, on
from orray.errors import OrrayError

START_SECONDS = 30  # Allowed on top of a call's own time, for its process to start and import torch.


class Member(NamedTuple):
    node: str
    gpu: bool


class Round:
    """The nodes that are alive now, named by their addresses. Failures are returned, not raised."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        nodes = sorted(alive(), key=lambda node: node["NodeManagerAddress"])
        names = [node["NodeManagerAddress"] for node in nodes]
        if len(set(names)) < len(names):
            names = [f"{name} {node['NodeID'][:6]}" for name, node in zip(names, nodes, strict=True)]
        self.ids = {name: node["NodeID"] for name, node in zip(names, nodes, strict=True)}
        self.resources = {name: node["Resources"] for name, node in zip(names, nodes, strict=True)}
        (self.head,) = (node["NodeID"] for node in nodes if "node:__internal_head__" in node["Resources"])

    def free(self) -> dict[str, dict[str, float]]:
        available = available_resources_per_node()
        return {name: available.get(node, {}) for name, node in self.ids.items()}

    def leave_out(self, names: Iterable[str]) -> None:
        for name in names:
            del self.ids[name]

    def each[T](self, function: Callable[[], T]) -> dict[str, T | OrrayError]:
        return dict(zip(self.ids, self._call(function, self.ids.values()), strict=True))

    def on_head[T](self, function: Callable[[], T]) -> T | OrrayError:
        return self._call(function, [self.head])[0]

    def _call(self, function: Callable[[], Any], nodes: Iterable[str]) -> list[Any]:
        calls = [_run.options(label_selector=on(node)).remote(function) for node in nodes]
        allowed = self.seconds + START_SECONDS
        _, late = ray.wait(calls, num_returns=len(calls), timeout=allowed) if calls else ([], [])
        for call in late:
            ray.cancel(call, force=True)
        return [_silence(allowed) if call in late else _result(call) for call in calls]

    def members(self, gpu: bool) -> list[Member]:
        """One for each free GPU if there are two. Else one on each node, and two on a lone node."""
        free = self.free().items() if gpu else ()
        on_gpus = [Member(name, True) for name, node in free for _ in range(int(node.get("GPU", 0)))]
        on_cpus = [Member(name, False) for name in self.ids] * (2 if len(self.ids) == 1 else 1)
        return on_gpus if len(on_gpus) > 1 else on_cpus

    def together[T](self, function: Callable[[torch.device], T], members: Sequence[Member]) -> T | OrrayError:
        """The first member's result, in a process group that is joined as training's is."""
        actors = [
            _Worker.options(num_gpus=int(gpu), label_selector=on(self.ids[node])).remote()  # type: ignore[attr-defined]
            for node, gpu in members
        ]
        allowed = self.seconds + START_SECONDS
        deadline = time.monotonic() + allowed

        def wait(calls: list[ray.ObjectRef]) -> list[Any]:
            return ray.get(calls, timeout=max(0, deadline - time.monotonic()))

        try:
            address, *held = wait([actors[0].serve.remote(), *(actor.gpus.remote() for actor in actors)])
            calls = []
            for rank, (actor, member) in enumerate(zip(actors, members, strict=True)):
                beside = [
                    gpu for other, gpus in zip(members, held, strict=True) if other == member for gpu in gpus
                ]
                calls.append(actor.run.remote(function, address, rank, len(actors), self.seconds, beside))
            return wait(calls)[0]
        except GetTimeoutError:
            return _silence(allowed)
        except RayError as error:
            return _failure(error)
        finally:
            for actor in actors:
                ray.kill(actor)


@ray.remote(num_cpus=0, max_retries=0)
def _run(function: Callable[[], Any]) -> Any:
    return function()


@ray.remote(num_cpus=0)
class _Worker:
    def serve(self) -> rendezvous.Address:
        return rendezvous.serve()

    def gpus(self) -> list[str]:
        return ray.get_runtime_context().get_accelerator_ids().get("GPU", [])

    def run(
        self, function: Callable, address: Any, rank: int, workers: int, seconds: float, beside: list[str]
    ) -> Any:
        """Like Ray Train's workers, it sees the GPUs `beside` it on its node, so that NCCL can link them."""
        device = torch.device("cpu")
        if own := self.gpus():
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(beside)
            device = torch.device("cuda", beside.index(own[0]))
        rendezvous.join(address, rank, workers, seconds, device)
        return function(device)


def _result(call: ray.ObjectRef) -> Any:
    try:
        return ray.get(call, timeout=START_SECONDS)
    except RayError as error:
        return _failure(error)


def _failure(error: RayError) -> OrrayError:
    cause = error.cause if isinstance(error, RayTaskError) else error
    return OrrayError(f"{type(cause).__name__}: {str(cause).strip().partition('\n')[0]}")


def _silence(seconds: float) -> OrrayError:
    return OrrayError(f"No answer in {seconds:g} s.")
