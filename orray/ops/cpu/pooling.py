"""Max pooling in two or three dimensions."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from orray.ops.cpu.compiler import Kernel
from orray.ops.cpu.language import Array, Code, Index, Value
from orray.ops.cpu.windows import Windows, locate

MAX_TAPS = 256  # Which of them won is kept in bfloat16, which counts this far.


def max_pool(maps: Tensor, axes: Sequence[Windows]) -> Tensor:
    """For maps (N, C, ...). As in torch, the first of equal values wins."""
    return _MaxPool.apply(maps.movedim(1, -1), tuple(axes)).movedim(-1, 1)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, axes: Sequence[Windows]) -> Tensor:
        count, *lengths, channels = context.shape = maps.shape
        lengths = [
            (length + 2 * axis.padding - axis.size) // axis.step + 1
            for length, axis in zip(lengths, axes, strict=True)
        ]
        maxima = maps.new_empty(count, *lengths, channels)
        winners, context.axes = torch.empty_like(maxima, dtype=torch.bfloat16), axes
        _find_maxima(maps.contiguous(), maxima, winners, axes)
        context.save_for_backward(winners)
        return maxima

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        to_maps = gradient.new_zeros(context.shape)
        _reward_winners(gradient.contiguous(), *context.saved_tensors, to_maps, context.axes)
        return to_maps, None


@Kernel
def _find_maxima(code: Code, maps: Array, maxima: Array, winners: Array, axes: Sequence[Windows]) -> None:
    best, winner = code.scratch(), code.scratch()
    for output in code.shared_grid(*maxima.shape):
        best[()], winner[()] = -torch.inf, 0
        for tap, index in _taps(code, maps, output, axes):
            value = maps[index]
            wins = (value > best[()]) | value.differs(value)  # NaN must not get lost.
            best[()], winner[()] = wins.choose(value, best[()]), wins.choose(tap, winner[()])
        maxima[output], winners[output] = best[()], winner[()]


@Kernel
def _reward_winners(code: Code, above: Array, winners: Array, below: Array, axes: Sequence[Windows]) -> None:
    for output in code.shared_grid(*above.shape):
        gradient, winner = above[output], winners[output]
        for tap, index in _taps(code, below, output, axes):
            below[index] += winner.differs(tap).choose(0, gradient)


def _taps(
    code: Code, maps: Array, output: Sequence[Value], axes: Sequence[Windows]
) -> Iterator[tuple[Value, Index]]:
    """The number and index of each element of an output's window that is not padding."""
    tap = code.scratch()
    tap[()] = 0
    for row in code.grid(*(axis.size for axis in axes[:-1])):
        for column in range(axes[-1].size):
            index, is_inside = locate(axes, output, (*row, column), maps)
            with code.when(is_inside):
                yield tap[()], index
            tap[()] += 1
