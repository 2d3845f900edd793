"""How many workers the nodes hold, and how they share the CPUs."""

from collections.abc import Sequence
from dataclasses import dataclass

from orray.cluster import nodes
from orray.cluster.session import is_private

CPUS_PER_GPU = 4
CPU_WORKERS = 2


@dataclass(frozen=True)
class Demand:
    """The numbers of workers that a run accepts."""

    least: int
    most: int
    gpu: bool
    scales: bool = True  # Whether an autoscaler is asked for `most`, or only for `least`.
    crowds: bool = False  # Whether workers may outnumber the CPUs.

    @property
    def smallest(self) -> dict[str, float]:
        """What one worker cannot do without."""
        return {"CPU": 0.01 if self.crowds else 1} | ({"GPU": 1} if self.gpu else {})

    def room(self, node: nodes.Resources) -> int:
        return min(int(node.get(name, 0) / each + 1e-6) for name, each in self.smallest.items())


@dataclass(frozen=True)
class Layout:
    """Workers, and what each reserves. A worker's CPUs serve its reader too."""

    workers: int
    cpus: float
    gpu: bool

    @property
    def each(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": 1} if self.gpu else {})


def demand_of(workers: int | None, least: int | None, device: str, batch_size: int) -> Demand:
    """By default there is a worker for each GPU, or else two. On a cluster, half of them will do."""
    gpu = nodes.uses_gpus(device, workers or least or 1)
    if gpu and not workers:
        return Demand(least or 1, batch_size, gpu, scales=False, crowds=is_private())
    most = workers or max(CPU_WORKERS, least or 1)
    return Demand(least or (most if is_private() else -(-most // 2)), most, gpu, crowds=is_private())


def plan_layout(resources: Sequence[nodes.Resources], demand: Demand) -> Layout | None:
    """As many workers as fit, or None if those are too few."""
    hosts = [(node["CPU"], room) for node in resources if (room := demand.room(node))]
    workers = min(demand.most, sum(room for _, room in hosts))
    if workers < demand.least:
        return None
    # The largest share of which the nodes hold that many.
    shares = sorted(cpus / count for cpus, room in hosts for count in range(1, room + 1))
    if demand.gpu:  # A GPU that is left over keeps CPUs to be of use.
        return Layout(workers, int(min(shares[0], CPUS_PER_GPU) * 100) / 100, gpu=True)
    if workers < demand.most:  # Parts of CPUs are left, to add up to room for another.
        return Layout(workers, demand.smallest["CPU"], gpu=False)
    return Layout(workers, int(shares[-workers] * 100) / 100, gpu=False)
