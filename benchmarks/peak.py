"""The machine's measured matrix-multiply peak, and the arithmetic in a model's step."""

from functools import cache, partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import timed
from orray.engine.hardware import has_bf16

SIDES = {"cpu": (1024, 2048), "cuda": (4096, 8192)}


def precision(device):
    """What `--precision auto` multiplies in."""
    return torch.bfloat16 if has_bf16(torch.device(device)) else torch.float32


@cache
def matmul_peak(device="cpu"):
    """FLOP/s of the best product of square matrices by any library here, on all cores."""
    return max(
        2 * side**3 / min(timed(product, repeats=5, warmup=1)[1])
        for side in SIDES[device]
        for product in _products(torch.randn(side, side, device=device).to(precision(device)))
    )


def _products(matrix):
    if matrix.is_cuda:
        yield lambda: (matrix @ matrix, torch.cuda.synchronize())
        return
    yield partial(torch.mm, matrix, matrix)  # MKL, in float32.
    yield partial(torch.nn.functional.linear, matrix.to_mkldnn(), matrix.to_mkldnn())  # oneDNN.
    if matrix.dtype == torch.float32:
        yield partial(np.matmul, matrix.numpy(), matrix.numpy().copy())  # OpenBLAS.


def flops(loss):
    """Of the matrix products and convolutions in `loss()` and its backward pass."""
    with FlopCounterMode(display=False) as counter:
        loss().backward()
    return counter.get_total_flops()
