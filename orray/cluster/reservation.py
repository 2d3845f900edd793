"""Holds the workers' places on the cluster, and notices when others would be better."""

import time
import uuid
from collections.abc import Callable
from typing import Self

from ray import PlacementGroupID
from ray.util.placement_group import (
    PlacementGroup,
    placement_group,
    placement_group_table,
    remove_placement_group,
)

from orray.cluster import nodes
from orray.cluster.layout import Demand, Layout, plan_layout

RETURN_SECONDS = 2  # For the CPUs of tasks that have just ended to show as free.
PLACING_SECONDS = 20
JOINING_SECONDS = 10  # So that nodes which join together cost one restart.


class Reservation:
    """Room for as many of a run's workers as fit now. Waits for the least, and calls `waiting` meanwhile."""

    def __init__(self, run: str, demand: Demand, waiting: Callable[[], None]) -> None:
        release(run)
        self.run, self.demand = run, demand
        self.layout, self.group = _reserve(run, demand, waiting)
        self.hosts = set(placement_group_table(self.group)["bundles_to_node_id"].values())
        # An autoscaler adds nodes for groups that are pending.
        missing = demand.most - self.layout.workers if demand.scales else 0
        self.spares = [_ask(run, [demand.smallest]) for _ in range(missing)]
        self.cramped_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        release(self.run)

    def is_vacated(self) -> bool:
        """Whether each host has ended its workers, or is known to be lost."""
        return not any(name.endswith(self.group.id.hex()) for node in nodes.free() for name in node)

    def lost(self) -> list[str]:
        """The addresses of the hosts that are gone."""
        return nodes.addresses(self.hosts - {node["NodeID"] for node in nodes.alive()})

    def reason_to_move(self) -> str | None:
        if leaving := nodes.addresses(self.hosts & nodes.draining()):
            return f"the node at {leaving[0]} is being taken away"
        if self.layout.workers == self.demand.most:
            return None
        placed = [*map(_is_placed, self.spares)]
        if not any(placed) and not any(map(self.demand.room, nodes.free())):
            self.cramped_at = time.monotonic()
        if (placed and all(placed)) or time.monotonic() - self.cramped_at > JOINING_SECONDS:
            return "there is room for more workers"
        return None


def release(run: str) -> None:
    """Give up all that was reserved for a run. Ray keeps a dead trial's groups until its sweep ends."""
    for key, group in placement_group_table().items():
        if group["name"].rpartition(" ")[0] == run and group["state"] != "REMOVED":
            remove_placement_group(PlacementGroup(PlacementGroupID.from_hex(key)))


def _ask(run: str, bundles: list[nodes.Resources]) -> PlacementGroup:
    return placement_group(bundles, name=f"{run} {uuid.uuid4().hex}")


def _reserve(run: str, demand: Demand, waiting: Callable[[], None]) -> tuple[Layout, PlacementGroup]:
    """Plans with what is free: a job that asked for a CPU that another holds could wait for ever."""
    while True:
        whole = plan_layout([node["Resources"] for node in nodes.alive()], demand)
        deadline = time.monotonic() + RETURN_SECONDS
        while (layout := plan_layout(nodes.free(), demand)) != whole and time.monotonic() < deadline:
            time.sleep(0.05)
        group = _ask(run, [layout.each] * layout.workers if layout else [demand.smallest] * demand.least)
        if layout and group.wait(PLACING_SECONDS):
            return layout, group
        try:
            if layout:
                waiting()
            while not layout and not group.wait(1):
                waiting()
        finally:
            remove_placement_group(group)


def _is_placed(group: PlacementGroup) -> bool:
    return placement_group_table(group)["state"] == "CREATED"
