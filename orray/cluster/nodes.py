"""What the cluster's nodes have, and what they can see."""

import uuid
from collections.abc import Collection, Sequence

import ray
from ray._private.state import available_resources_per_node, state

from orray import storage
from orray.cluster import autoscaler
from orray.cluster.session import is_private
from orray.errors import OrrayError

Resources = dict[str, float]
LOOKING_SECONDS = 60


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
    for uri in inputs:
        _check_seen(uri, uri)
    if out:
        marker = storage.join(out, f".orray-{uuid.uuid4().hex}")
        storage.write(marker, b"")
        try:
            _check_seen(marker, out)
        finally:
            storage.remove(marker)


def _check_seen(uri: str, name: str) -> None:
    looks = {_sees.options(label_selector=on(node["NodeID"])).remote(uri): node["NodeID"] for node in alive()}
    # A node that is being lost gives no answer, and will get no work either.
    answered, _ = ray.wait([*looks], num_returns=len(looks), timeout=LOOKING_SECONDS)
    if blind := addresses([looks[look] for look in answered if _is_no(look)]):
        fix = "Give every node the S3 credentials" if storage.is_remote(uri) else "Use s3:// or a shared disk"
        raise OrrayError(f"The node at {blind[0]} cannot see {name}. {fix}.")


def _is_no(look: ray.ObjectRef) -> bool:
    try:
        return not ray.get(look)
    except ray.exceptions.RayError:
        return False


def on(node_id: str) -> dict[str, str]:
    return {"ray.io/node-id": node_id}


@ray.remote(num_cpus=0)
def _sees(uri: str) -> bool:
    try:
        return storage.exists(uri)
    except OrrayError:
        return False
