"""A batch norm in training, a shortcut and a ReLU together: two passes over the maps, and two back.

Ioffe and Szegedy 2015, algorithm 1 and the gradients that follow it.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from orray.ops.cpu.compiler import Kernel, suits
from orray.ops.cpu.language import Array, Code, Value

BLOCKS = 32  # Sums are taken over this many parts of the rows, so that they are the same for any threads.


def batch_norm(maps: Tensor, norm: Any, shortcut: Tensor | None, rectifies: bool) -> Tensor:
    """`norm(maps) + shortcut`, with or without a ReLU after it, for maps (N, C, ...)."""
    shortcut = None if shortcut is None else shortcut.movedim(1, -1)
    return _Norm.apply(maps.movedim(1, -1), norm.weight, norm.bias, shortcut, norm, rectifies).movedim(-1, 1)


def is_fusable(norm: Any, maps: Tensor) -> bool:
    if type(norm) not in (nn.BatchNorm2d, nn.BatchNorm3d) or not norm.training:
        return False
    is_usual = norm.affine and norm.track_running_stats and norm.momentum is not None
    return is_usual and suits(maps) and maps.shape[1] == norm.num_features


def _rows(maps: Tensor | None) -> Any:
    return None if maps is None else maps.contiguous().view(-1, maps.shape[-1])


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, *inputs: Any) -> Tensor:
        (weight, bias, shortcut, norm, context.rectifies), rows = inputs, _rows(maps)
        count, sums = len(rows), weight.new_zeros(BLOCKS, 2, len(weight))
        guess = rows[count // BLOCKS // 3 :: count // BLOCKS + 1].float().mean(0)  # So that little cancels.
        _sum_moments(rows, guess, sums)
        offset, square = sums.sum(0) / count
        mean, variance = guess + offset, (square - offset * offset).relu_()
        # Unseen by autograd, as in torch's own norm, which may have saved them for a smaller crop.
        norm.running_mean.data.lerp_(mean, norm.momentum)
        norm.running_var.data.lerp_(variance * (count / (count - 1)), norm.momentum)
        norm.num_batches_tracked += 1

        precision = (variance + norm.eps).rsqrt_()
        affine, outputs = torch.stack([mean, weight * precision, bias]), maps.new_empty(maps.shape)
        _normalise(rows, affine, _rows(shortcut), _rows(outputs), context.rectifies)
        context.save_for_backward(rows, affine, precision, None if shortcut is None else outputs)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, affine, precision, outputs), rectifies = context.saved_tensors, context.rectifies
        above, sums = _rows(gradient), affine.new_zeros(BLOCKS, 2, len(precision))
        to_maps = rows.new_empty(gradient.shape)
        to_shortcut = None if outputs is None else torch.empty_like(outputs)
        _sum_gradients(rows, affine, above, sums, rectifies, _rows(outputs), _rows(to_shortcut))
        if to_shortcut is not None:  # It has passed the ReLU already.
            above, rectifies = _rows(to_shortcut), False
        totals = sums.sum(0)
        to_bias, to_weight = totals[0], totals[1] * precision
        corrections = torch.stack([to_bias, to_weight * precision]) / len(rows)
        _differentiate(rows, affine, above, corrections, _rows(to_maps), rectifies)
        return to_maps, to_weight, to_bias, to_shortcut, None, None


def _elements(code: Code, rows: Array) -> Iterator[tuple[Value, Value, Value]]:
    """This thread's blocks, their rows, and the rows' vectors."""
    count, vectors = rows.shape
    for block in code.range(*code.share(BLOCKS)):
        for row in code.range(block * count // BLOCKS, (block + 1) * count // BLOCKS):
            for vector in code.range(0, vectors):
                yield block, row, vector


def _scaled(rows: Array, affine: Array, row: Value, vector: Value) -> tuple[Value, Value]:
    """An element less its mean, and its normalised value."""
    centred = rows[row, vector] - affine[0, vector]
    return centred, centred * affine[1, vector] + affine[2, vector]


@Kernel
def _sum_moments(code: Code, rows: Array, guess: Array, sums: Array) -> None:
    for block, row, vector in _elements(code, rows):
        offset = rows[row, vector] - guess[vector,]
        sums[block, 0, vector] += offset
        sums[block, 1, vector] += offset * offset


@Kernel
def _normalise(
    code: Code, rows: Array, affine: Array, shortcut: Array | None, outputs: Array, rectifies: bool
) -> None:
    for _, row, vector in _elements(code, rows):
        _, value = _scaled(rows, affine, row, vector)
        if shortcut:
            value += shortcut[row, vector]
        outputs[row, vector] = (value < 0).choose(0, value) if rectifies else value


@Kernel
def _sum_gradients(
    code: Code, rows: Array, affine: Array, above: Array, sums: Array, rectifies: bool, *residual: Array
) -> None:
    outputs, to_shortcut = residual
    for block, row, vector in _elements(code, rows):
        (centred, value), gradient = _scaled(rows, affine, row, vector), above[row, vector]
        if rectifies:  # Without a shortcut, computing the output again is faster than reading it.
            gradient = ((outputs[row, vector] if outputs else value) > 0).choose(gradient, 0)
        if to_shortcut:
            to_shortcut[row, vector] = gradient
        sums[block, 0, vector] += gradient
        sums[block, 1, vector] += gradient * centred


@Kernel
def _differentiate(
    code: Code, rows: Array, affine: Array, above: Array, corrections: Array, below: Array, rectifies: bool
) -> None:
    for _, row, vector in _elements(code, rows):
        (centred, value), gradient = _scaled(rows, affine, row, vector), above[row, vector]
        if rectifies:
            gradient = (value > 0).choose(gradient, 0)
        gradient -= corrections[0, vector] + centred * corrections[1, vector]
        below[row, vector] = gradient * affine[1, vector]
