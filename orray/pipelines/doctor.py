"""`orray doctor`: from every node, what would stop a job, before the job finds out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from orray import storage
from orray.config import Config, Engine, Uri
from orray.engine.hardware import DeviceName, local_device
from orray.errors import OrrayError
from orray.pipelines import placement
from orray.pipelines.checkup import access, links, machines
from orray.pipelines.checkup.attempts import attempt
from orray.pipelines.checkup.findings import Finding, table
from orray.pipelines.checkup.room import Supply, judge_room
from orray.storage.paths import without_secrets

HERE = "here"
Each = Callable[[Callable[[], Any]], Mapping[str, Any]]  # A check's result or OrrayError, by node.
NODE_FIX = "See `ray status`. Install orray's dependencies on the node, and submit with --working-dir."
LINK_FIX = (
    "Open all ports between the nodes. If Ray's addresses are on the wrong network, name an interface in "
    "NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME before `ray start`."
)


class DoctorConfig(Config):
    data: Uri | None = None
    """A dataset that every node must be able to read."""
    out: Uri | None = None
    """Where every node must be able to write. Nothing is left there."""
    workers: PositiveInt | None = None
    """Training processes that must fit: by default one for each GPU, or else two."""
    min_workers: PositiveInt | None = None
    """The fewest with which training may go on."""
    device: DeviceName = "auto"
    """With auto, GPUs if there are any."""
    engine: Engine = "ray"
    timeout: float = Field(60, gt=0, le=3600)
    """Seconds after which a check has failed."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.workers and self.min_workers and self.min_workers > self.workers:
            raise ValueError("--min-workers is more than --workers")
        return self


def doctor(**settings: Any) -> list[Finding]:
    """Print a table of checks and return its findings. Raises OrrayError if any check failed."""
    config = DoctorConfig.parse(settings)
    if config.out:
        placement.check_lasting(config.out)
    findings = list(_alone(config) if config.engine == "local" else _on_ray(config))
    print(table(findings), flush=True)
    if failed := dict.fromkeys(finding.check for finding in findings if finding.verdict == "FAILED"):
        raise OrrayError(f"Failed: {', '.join(failed)}. The table gives each fix.")
    return findings


def _alone(config: DoctorConfig) -> Iterator[Finding]:
    def each(check: Callable[[], Any]) -> dict[str, Any]:
        return {HERE: attempt(check, config.timeout)}

    yield from _machines(each(machines.describe), {HERE: {}}, "Check the NVIDIA driver with `nvidia-smi`.")
    yield from _storage(config, each)
    where = each(lambda: f"one process, on {local_device(config.device).type}")
    yield from _rows("room", where, "Change --device, or install a CUDA build of torch.")
    if (config.workers or 1) > 1:
        yield Finding("warning", "room", "--engine local has one worker only", "Use --engine ray.")


def _on_ray(config: DoctorConfig) -> Iterator[Finding]:
    with placement.cluster(config.engine):
        from orray.cluster import autoscaler, rounds, session

        nodes = rounds.Round(config.timeout)
        present, free = nodes.resources, nodes.free()  # Before the checks hold any.

        def each(check: Callable[[], Any]) -> dict[str, Any]:
            return nodes.each(partial(attempt, check, config.timeout))

        yield from _machines(described := each(machines.describe), present, NODE_FIX)
        nodes.leave_out([name for name, found in described.items() if isinstance(found, OrrayError)])
        yield from _storage(config, each)

        gpu = config.device != "cpu" and any(node.get("GPU") for node in present.values())
        if members := nodes.members(gpu):
            speed = nodes.together(links.all_reduce_speed, members)
            yield from _rows("all-reduce", {"": speed}, LINK_FIX)
        if gpu and not any(member.gpu for member in members):
            yield Finding("ok", "all-reduce", "NCCL was not tried: it takes two free GPUs")

        private = session.is_private()
        limits = {} if private else nodes.on_head(partial(attempt, autoscaler.settings, config.timeout))
        if isinstance(limits, OrrayError):
            text, limits = without_secrets(f"An autoscaler's nodes are not counted. {limits}"), {}
            yield Finding("warning", "room", text, "If there is one, compare its limits with --workers.")
        supply = Supply(list(present.values()), list(free.values()), limits, private)
        yield judge_room(supply, config.device, config.workers, config.min_workers)


def _machines(described: Mapping[str, Any], resources: Mapping[str, Any], fix: str) -> Iterator[Finding]:
    here = machines.versions()
    answered = {node: found for node, found in described.items() if not isinstance(found, OrrayError)}
    yield from _rows("node", {node: found for node, found in described.items() if node not in answered}, fix)
    for node, machine in answered.items():
        yield replace(machines.judge_versions(machine.versions, here), node=node)
    for node, machine in answered.items():
        for finding in machines.judge_gpus(machine, int(resources[node].get("GPU", 0))):
            yield replace(finding, node=node)


def _storage(config: DoctorConfig, each: Each) -> Iterator[Finding]:
    if config.data:
        yield from _rows("--data", each(partial(access.read_speed, config.data)), access.fix_for(config.data))
    if out := config.out:
        marker = attempt(partial(_mark, out), config.timeout)
        if isinstance(marker, OrrayError):
            yield from _rows("--out", {"": marker}, access.fix_for(out))
            return
        try:
            speeds = each(partial(access.write_speed, marker))
        finally:
            left = attempt(partial(access.clear, marker), config.timeout)
        yield from _rows("--out", speeds, access.fix_for(out))
        if left:
            yield from _rows("--out", {"": left}, f"Allow deleting, and delete {marker}* by hand.")


def _mark(out: str) -> str:
    storage.write(marker := access.marker_for(out), b"")
    return marker


def _rows(check: str, results: Mapping[str, str | OrrayError], fix: str) -> Iterator[Finding]:
    for node, result in results.items():
        if isinstance(result, OrrayError):
            yield Finding("FAILED", check, without_secrets(str(result)), fix, node)
        else:
            yield Finding("ok", check, result, node=node)
