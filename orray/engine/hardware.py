"""Gets the most from the device: precision and memory format."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal

import torch
from torch import nn

from orray.errors import OrrayError
from orray.ops.collectives import sum_across_workers

DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]


def local_device(name: DeviceName) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise OrrayError("--device cuda was asked for, but torch finds no GPU here.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def shared_precision(device: torch.device, precision: Precision) -> Precision:
    """What auto means for all workers. If they rounded updates differently, weights would drift apart."""
    if precision != "auto":
        return precision
    if not sum_across_workers(torch.tensor([int(not has_bf16(device))], device=device)):
        return "bf16"
    return "fp16" if device.type == "cuda" else "fp32"


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    """For a precision that `shared_precision` has settled."""
    half = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, half, enabled=precision != "fp32")


def seed(device: torch.device, value: int) -> None:
    """Seed this device alone; torch.manual_seed is too slow to call at every step."""
    cuda = device.type == "cuda"
    (torch.cuda.default_generators[device.index] if cuda else torch.default_generator).manual_seed(value)


def place(model: nn.Module, device: torch.device) -> None:
    """Move a model to the device, with its convolutions channels-last."""
    model.to(device)
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            module.weight.data = module.weight.data.to(memory_format=layouts[module.weight.ndim])
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True


@contextmanager
def a_thread_for_each_core() -> Iterator[ThreadPoolExecutor]:
    """Whole batches side by side. Torch's own threads would share only the matrix products."""
    cores = torch.get_num_threads()
    pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
