"""A node's software, GPUs and shared memory."""

import hashlib
import platform
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

import orray
from orray.pipelines.checkup.findings import Finding

PACKAGES = ("ray", "torch", "torchvision", "timm", "numpy", "numba", "pyarrow", "s3fs", "pydantic")
HEADLINE = ("orray", "python", "ray", "torch")
LEAST_SHARED_MEMORY = 10**9


@dataclass(frozen=True)
class Machine:
    versions: dict[str, str]
    gpus: list[str]
    shared_memory: int  # Bytes; measured only where there are GPUs.


def describe() -> Machine:
    cards = map(
        torch.cuda.get_device_properties, range(torch.cuda.device_count() * torch.cuda.is_available())
    )
    gpus = [f"{card.name} ({card.total_memory / 2**30:.0f} GiB)" for card in cards]
    return Machine(versions(), gpus, shutil.disk_usage("/dev/shm").total if gpus else 0)


def versions() -> dict[str, str]:
    """orray's ends with a digest of its code, since two checkouts can differ under one number."""
    code = b"".join(map(Path.read_bytes, sorted(Path(orray.__file__).parent.rglob("*.py"))))
    own = f"{orray.__version__}+{hashlib.sha256(code).hexdigest()[:7]}"
    return {"orray": own, "python": platform.python_version()} | {name: _version(name) for name in PACKAGES}


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "absent"


def judge_versions(found: dict[str, str], here: dict[str, str]) -> Finding:
    if unlike := [f"{name} is {found[name]}, not {here[name]}" for name in here if found[name] != here[name]]:
        fix = "Install on every node the versions that this command runs with, and submit with --working-dir."
        return Finding("FAILED", "versions", "; ".join(unlike), fix)
    return Finding("ok", "versions", ", ".join(f"{name} {found[name]}" for name in HEADLINE))


def judge_gpus(machine: Machine, offered: int) -> Iterator[Finding]:
    """`offered` is how many GPUs Ray would hand out on this node."""
    if len(machine.gpus) < offered:
        yield Finding(
            "FAILED",
            "GPUs",
            f"Ray offers {offered}, but torch can use {len(machine.gpus)}",
            "Install a CUDA build of torch, and an NVIDIA driver as new as its CUDA. See `nvidia-smi`.",
        )
        return
    kinds = ", ".join(f"{count} x {name}" for name, count in Counter(machine.gpus).items())
    yield Finding("ok", "GPUs", kinds or "none")
    if machine.gpus and machine.shared_memory < LEAST_SHARED_MEMORY:
        yield Finding(
            "warning",
            "GPUs",
            f"/dev/shm holds {machine.shared_memory / 1e6:.0f} MB, too little for NCCL and Ray",
            "Run the container with --ipc=host, or mount memory on /dev/shm.",
        )
