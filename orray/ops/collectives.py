"""Collectives that do nothing in a lone process, so that one code path serves any worker count."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def sum_across_workers(tensor: Tensor) -> Tensor:
    """In place."""
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def copy_from_first(tensor: Tensor) -> None:
    if world_size() > 1:
        dist.broadcast(tensor, 0)


class GradientSum:
    """Sums the weights' gradients over the workers, which must all have them for the same weights.

    It is one all-reduce after the backward pass. Earlier ones would not overlap with it: on CPUs they take
    its cores, and on GPUs each shared batch norm would wait behind them.
    """

    def __init__(self, weights: list[nn.Parameter]) -> None:
        sizes = [weight.numel() for weight in weights] if world_size() > 1 else []
        self.flat = weights[0].new_zeros(sum(sizes))
        # Laid out as the weights are, which fused optimisers take for granted.
        self.places = [
            (weight, part.as_strided(weight.shape, weight.stride()))
            for weight, part in zip(weights, self.flat.split(sizes), strict=False)
        ]

    def __call__(self) -> None:
        if used := [(weight, place, weight.grad) for weight, place in self.places if weight.grad is not None]:
            torch._foreach_copy_([place for _, place, _ in used], [own for *_, own in used])
            sum_across_workers(self.flat)
            for weight, place, _ in used:
                weight.grad = place


def whole_batch(part: Tensor, lanes: range, batch_size: int) -> Tensor:
    """All workers' rows (..., batch_size, width) from this one's (..., lanes, width), with gradients."""
    if world_size() == 1:
        return part
    # A sum rather than a gather, which would need equal numbers of lanes.
    return _Sum.apply(F.pad(part, (0, 0, lanes.start, batch_size - lanes.stop)))


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        return sum_across_workers(tensor.clone(memory_format=torch.contiguous_format))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(context, *gradients)
