"""Turns windows into batches on the device, ahead of the step that needs them."""

from collections.abc import Iterator

import numpy as np
import torch

from orray.data.reader import Arrays
from orray.engine.prefetch import prefetch
from orray.methods.base import Batch


def to_device(arrays: Arrays, device: torch.device) -> Batch:
    """On a GPU the copy is asynchronous, from pinned memory."""
    batch = {}
    for name, array in arrays.items():
        # A copy either way: windows are read-only views of the object store.
        dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
        staged = torch.empty(array.shape, dtype=dtype, pin_memory=device.type == "cuda")
        staged.numpy()[...] = array
        batch[name] = staged.to(device, non_blocking=True)
    return batch


def batches(windows: Iterator[Arrays], device: torch.device) -> Iterator[Batch]:
    steps = (
        {name: array[step] for name, array in window.items()}
        for window in prefetch(windows)
        for step in range(len(next(iter(window.values()))))
    )
    if device.type == "cuda":
        return _overlapped(steps, device)
    return (to_device(arrays, device) for arrays in steps)


def _overlapped(steps: Iterator[Arrays], device: torch.device) -> Iterator[Batch]:
    """Copies on a stream of their own, so that they run beside the previous step's kernels."""
    # Torch deals streams from a small pool for each priority, and records graphs on an ordinary one.
    copying, computing = torch.cuda.Stream(device, priority=-1), torch.cuda.current_stream(device)

    def upload(arrays: Arrays) -> tuple[Batch, torch.cuda.Event]:
        torch.cuda.set_device(device)  # A new thread starts on the first GPU.
        with torch.cuda.stream(copying):
            return to_device(arrays, device), copying.record_event()

    for batch, arrived in prefetch(map(upload, steps)):
        computing.wait_event(arrived)
        for tensor in batch.values():
            tensor.record_stream(computing)
        yield batch
