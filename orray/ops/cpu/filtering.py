"""Minimal filtering along one axis: Lavin and Gray 2016, section 4.

A tile's outputs are `outputs @ ((filters @ taps) * (data @ window))`, which takes fewer products than the
convolution's own sum. Several axes nest, and their savings multiply.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from orray.ops.cpu.compiler import IS_AVX2
from orray.ops.cpu.windows import Windows

POINTS = 0, 1, -1, 2, -0.5  # With infinity; these keep rounding errors smallest.
# Costs, in multiplications of a large matrix product.
TRANSFORM_COST = 18  # Of an element.
DIRECT_COST = 1.15 if IS_AVX2 else 0.6  # Of one in torch's convolution, which makes more of AVX-512.
CALL_COST = 3e7  # So that small models compile nothing.


@dataclass(frozen=True)
class Tiling:
    """Each of the windows is multiplied by the matrix."""

    windows: Windows
    matrix: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Scheme:
    """How one axis is filtered. The matrix of `outputs` is transposed, so all have a row for each product."""

    data: Tiling
    filters: Tiling
    outputs: Tiling
    tiles: int
    length: int  # Of the output.


def _toom_cook(outputs: int, taps: int) -> list[np.ndarray]:
    products = outputs + taps - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: products - 1], terms, increasing=True), np.eye(terms)[-1]])

    return [np.linalg.inv(evaluation(products)).T.round(12), evaluation(taps), evaluation(outputs)]


def _strided(outputs: int) -> list[np.ndarray]:
    """With a stride of 2, the outer taps filter the even inputs, and the middle one scales the odd."""
    data, filters, sums = _toom_cook(outputs, 2)
    window, taps = np.eye(2 * outputs + 1), np.eye(3)
    return [
        np.vstack([data @ window[::2], window[1::2]]),
        np.vstack([filters @ taps[::2], taps[[1] * outputs]]),
        np.vstack([sums, np.eye(outputs)]),
    ]


# Karatsuba's three products, for two inputs between zeros.
PAIR = [[1, 1], [0, 1], [1, 0]], [[0, 1, 0], [0, -1, 1], [1, -1, 0]], [[1, 1], [1, 0], [0, 1]]


def _schemes(length: int, taps: int, stride: int, padding: int, dilation: int) -> list[Scheme]:
    outputs = (length + 2 * padding - dilation * (taps - 1) - 1) // stride + 1

    def scheme(matrices: Sequence, padding: int = padding) -> Scheme:
        data, filters, sums = (tuple(tuple(map(float, row)) for row in matrix) for matrix in matrices)
        tile = len(sums[0])
        return Scheme(
            Tiling(Windows(len(data[0]), tile * stride, padding, dilation), data),
            Tiling(Windows(taps, taps), filters),
            Tiling(Windows(tile, tile, 0, dilation), sums),
            math.ceil(outputs / (tile * dilation)) * dilation,
            outputs,
        )

    if taps != 3 or outputs < 1 or not (stride == 1 or (stride, dilation) == (2, 1)):
        return []
    if (length, stride, padding, dilation) == (2, 1, 1, 1):
        return [scheme(PAIR, padding=0)]
    return [scheme(_toom_cook(tile, 3) if stride == 1 else _strided(tile)) for tile in (2, 4)]


@cache
def cheapest(shape: tuple[int, ...], weight: tuple[int, ...], *layout: Sequence[int]) -> tuple[Scheme, ...]:
    """A scheme for each axis of inputs (N, C, ...) and a weight (K, C, ...), or none if none pays.

    `layout` is the stride, padding and dilation.
    """
    (count, inputs, *lengths), (outputs, _, *taps) = shape, weight

    def cost(plan: tuple[Scheme, ...]) -> float:
        tiles = count * math.prod(axis.tiles for axis in plan)
        transformed = tiles * (inputs + outputs) + inputs * outputs
        products = math.prod(len(axis.data.matrix) for axis in plan)
        return products * (tiles * inputs * outputs + TRANSFORM_COST * transformed)

    plan = min(product(*map(_schemes, lengths, taps, *layout, strict=True)), key=cost, default=())
    direct = count * math.prod(axis.length for axis in plan) * math.prod(weight)
    return plan if cost(plan) + CALL_COST < DIRECT_COST * direct else ()
