"""What the cluster's nodes have, and what they can see."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import ray
from ray._private.state import available_resources_per_node, state
from ray.exceptions import RayError

from orray import storage
from orray.cluster import autoscaler
from orray.cluster.session import is_private
from orray.errors import OrrayError

Resources = dict[str, float]


def alive() -> list[dict]:
    return [node for node in ray.nodes() if node["Alive"]]


def draining() -> set[str]:
    """The nodes that have had notice, and take no new work."""
    return set(state.get_draining_nodes())


def free() -> list[Resources]:
    leaving = draining()
    return [resources for node, resources in available_resources_per_node().items() if node not in leaving]


def addresses(node_ids: Collection[str]) -> list[str]:
    return (
        [node["NodeManagerAddress"] for node in ray.nodes() if node["NodeID"] in node_ids] if node_ids else []
    )


def uses_gpus(device: str, wanted: int = 1) -> bool:
    gpus = int(ray.cluster_resources().get("GPU", 0))
    uses = device == "cuda" or (device == "auto" and (gpus > 0 or _can_gain_gpus()))
    if uses and gpus < wanted and is_private():  # A named cluster may yet grow.
        raise OrrayError(
            f"This needs {wanted} GPU(s) and the machine has {gpus}. Change --workers or --device."
        )
    return uses


def _can_gain_gpus() -> bool:
    """Whether the cluster had GPU nodes, or its autoscaler has some to add."""
    if is_private():
        return False
    try:
        kinds = autoscaler.settings().get("available_node_types", {}).values()
    except OSError as error:
        raise OrrayError(
            f"Cannot tell if this cluster can gain GPUs ({error}). Say --device cuda or --device cpu."
        ) from error
    had = any(node["Resources"].get("GPU") for node in ray.nodes())
    return had or any(kind["resources"].get("GPU") for kind in kinds)


def check_shared(out: str | None, inputs: Sequence[str]) -> None:
    """Refuse inputs that some node cannot read, or a folder `out` that is not one and the same on all."""
    if is_private():
        return
    names = {uri: uri for uri in inputs}
    with ExitStack() as stack:
        if out:
            storage.write(marker := storage.join(out, f".orray-{uuid.uuid4().hex}"), b"")
            stack.callback(storage.remove, marker)
            names[marker] = out
        for node, unseen in _ask_each(_unseen, [*names]):
            if unseen:
                remote = storage.is_remote(unseen[0])
                fix = "Give every node the S3 credentials" if remote else "Use s3:// or a shared disk"
                raise OrrayError(f"The node at {addresses([node])[0]} cannot see {names[unseen[0]]}. {fix}.")


def on(node_id: str) -> dict[str, str]:
    return {"ray.io/node-id": node_id}


def _ask_each(task: Any, *arguments: Any) -> Iterator[tuple[str, Any]]:
    """Each node's answer. One that is lost or leaving gives none, and will get no work either."""
    asked = {task.options(label_selector=on(node)).remote(*arguments): node for node in _working()}
    while asked:
        for answer in ray.wait([*asked], timeout=1)[0]:
            with suppress(RayError):
                yield asked.pop(answer), ray.get(answer)
        working = _working()
        for answer in [answer for answer, node in asked.items() if node not in working]:
            del asked[answer]
            ray.cancel(answer)


def _working() -> set[str]:
    return {node["NodeID"] for node in alive()} - draining()


@ray.remote(num_cpus=0)
def _unseen(uris: Sequence[str]) -> list[str]:
    try:
        return [uri for uri in uris if not storage.exists(uri)]
    except storage.Unavailable:
        return []  # An outage, which is not for this check to end the run with.
    except OrrayError:
        return [*uris]
