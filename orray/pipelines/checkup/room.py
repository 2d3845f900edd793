"""Whether a job's workers can be scheduled: now, later or never."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orray.pipelines.checkup.findings import Finding, Verdict

Resources = Mapping[str, float]


@dataclass(frozen=True)
class Supply:
    """Each node's resources, those of them that are free, and the autoscaler's settings if there is one."""

    present: Sequence[Resources]
    free: Sequence[Resources]
    autoscaler: Mapping[str, Any]

    def most(self, kind: str) -> int:
        """With the autoscaler's largest nodes all up."""
        if not self.autoscaler:
            return count(self.present, kind)
        types, limit = self.autoscaler["available_node_types"], self.autoscaler["max_workers"]
        total = count([types[self.autoscaler["head_node_type"]]["resources"]], kind)
        sizes = [(count([each["resources"]], kind), each["max_workers"]) for each in types.values()]
        for size, allowed in sorted(sizes, reverse=True):
            nodes = min(allowed, limit)
            total, limit = total + size * nodes, limit - nodes
        return max(total, count(self.present, kind))


def count(nodes: Iterable[Resources], kind: str) -> int:
    """A GPU is of no use on a node without CPUs, which its worker needs too."""
    return int(sum(node.get(kind, 0) for node in nodes if node.get("CPU")))


def judge_room(supply: Supply, device: str, workers: int | None, least: int | None) -> Finding:
    """`least` is the fewest workers that an elastic job starts with."""
    gpus = count(supply.present, "GPU")
    if device == "auto" and not gpus and supply.most("GPU"):
        text = "no GPU node is up, so --device auto would train on CPUs"
        return Finding("warning", "room", text, "Train with --device cuda, and the autoscaler adds GPUs.")
    kind = "GPU" if device == "cuda" or (device == "auto" and gpus) else "CPU"
    present, free, most = count(supply.present, kind), count(supply.free, kind), supply.most(kind)
    workers = workers or max(least or 1, present if kind == "GPU" else min(2, present))
    counts = f"{present} {kind}(s), {free} free" + f", up to {most} by autoscaling" * (most > present)

    def found(verdict: Verdict, outlook: str, fix: str = "") -> Finding:
        return Finding(verdict, "room", f"{workers} {kind} worker(s) {outlook}: {counts}", fix)

    fewer = f"Lower --workers to {most}" if most else "Change --device"
    fix = f"{fewer}, or " + ("raise the autoscaler's limits." if supply.autoscaler else f"add {kind}s.")
    if workers <= free:
        return found("ok", "can start now")
    if workers <= present:
        return found("warning", "must wait for other work", "See what holds them with `ray status`.")
    if kind == "CPU" and present:
        return found("warning", "would have less than a CPU each", f"Lower --workers to {present}.")
    if workers <= most:
        return found("ok", "can start once nodes are added, if the cloud has them")
    if least and least <= most:
        return found("warning", f"will never all start, though {least} can", fix)
    return found("FAILED", "can never be scheduled", fix)
