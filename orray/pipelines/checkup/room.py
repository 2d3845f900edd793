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
    private: bool = False  # A Ray that orray starts by itself. There, workers may share a CPU.

    def count(self, nodes: Iterable[Resources], kind: str) -> int:
        """The workers that these hold. Each needs a CPU, with a GPU or without."""
        needs = (kind,) if self.private else (kind, "CPU")
        return sum(int(min(node.get(name, 0) for name in needs)) for node in nodes)

    def most(self, kind: str) -> int:
        """With the autoscaler's largest nodes all up."""
        if not self.autoscaler:
            return self.count(self.present, kind)
        types, limit = self.autoscaler["available_node_types"], self.autoscaler["max_workers"]
        sizes = {name: self.count([each["resources"]], kind) for name, each in types.items()}
        total = sizes[self.autoscaler["head_node_type"]]
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            nodes = min(types[name]["max_workers"], limit)
            total, limit = total + sizes[name] * nodes, limit - nodes
        return max(total, self.count(self.present, kind))


def judge_room(supply: Supply, device: str, workers: int | None, least: int | None) -> Finding:
    """`least` is the fewest workers that the user has said will do."""
    has_gpus = supply.most("GPU") or any(node.get("GPU") for node in supply.present)
    kind = "GPU" if device == "cuda" or (device == "auto" and has_gpus) else "CPU"
    present, free, most = (
        supply.count(supply.present, kind),
        supply.count(supply.free, kind),
        supply.most(kind),
    )
    workers = workers or max(least or 1, present if kind == "GPU" else min(2, present))
    counts = f"room for {present} ({free} free)" + f", and {most} by autoscaling" * (most > present)

    def found(verdict: Verdict, outlook: str, fix: str = "") -> Finding:
        return Finding(verdict, "room", f"{workers} {kind} worker(s) {outlook}: {counts}", fix)

    fewer = f"Lower --workers to {most}" if most else "Change --device"
    fix = f"{fewer}, or " + ("raise the autoscaler's limits." if supply.autoscaler else f"add {kind}s.")
    if workers <= free:
        return found("ok", "can start now")
    if workers <= present:
        return found("warning", "must wait for other work", "See what holds the room with `ray status`.")
    if workers <= most:
        return found("ok", "can start once the cloud has added nodes")
    if supply.private and kind == "CPU":
        return found("warning", "would have less than a CPU each", fix)
    if least and least <= most and not supply.private:
        return found("warning", f"will never all start, though {least} can", fix)
    # Training might start with fewer, by default, and then be slower than planned for days.
    return found("FAILED", "can never all be scheduled" if most else "can never be scheduled", fix)
