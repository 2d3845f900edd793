"""Times real all-reduces, as one member of a process group."""

import time
from statistics import median

import torch
import torch.distributed as dist

from orray.errors import OrrayError
from orray.ops.collectives import rank, sum_across_workers, world_size

LARGE_BYTES = 32 << 20  # Enough for the latency not to count.


def all_reduce_speed(device: torch.device) -> str:
    workers = world_size()
    total = sum_across_workers(torch.tensor([rank() + 1.0], device=device)).item()
    if total != workers * (workers + 1) / 2:
        raise OrrayError(f"The numbers from 1 to {workers} were summed to {total:g}.")
    latency = _seconds(torch.zeros(1, device=device), repeats=21)
    large = _seconds(torch.zeros(LARGE_BYTES // 4, device=device), repeats=3)
    # What crosses each link of a ring. NCCL's tests call the rate bus bandwidth.
    bandwidth = 2 * (workers - 1) / workers * LARGE_BYTES / large
    return f"{dist.get_backend()}, {workers} workers: {latency * 1e6:,.0f} µs, {bandwidth / 1e9:.2f} GB/s"


def _seconds(tensor: torch.Tensor, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        sum_across_workers(tensor)[0].item()  # Reading a value waits for the GPU.
        times.append(time.perf_counter() - started)
    return median(times)
