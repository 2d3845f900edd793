"""Cuts maps into tiles and transforms each along every axis; and the transpose of that."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np
from torch import Tensor

from orray.ops.cpu.compiler import Kernel
from orray.ops.cpu.filtering import Tiling
from orray.ops.cpu.language import Array, Code, Index, Operand, Value
from orray.ops.cpu.windows import locate

AHEAD = 2  # Vectors. A tile touches more places than the processor follows by itself.


def to_tiles(maps: Tensor, tilings: Sequence[Tiling], counts: Sequence[int]) -> Tensor:
    """(N, ..., C) to (products, N tiles, C), with `counts` tiles along the axes."""
    products = [len(axis.matrix) for axis in tilings]
    tiles = maps.new_empty(math.prod(products), len(maps), *counts, maps.shape[-1])
    _gather(maps.contiguous(), tiles, tuple(tilings))
    return tiles.flatten(1, -2)


def from_tiles(tiles: Tensor, maps: Tensor, tilings: Sequence[Tiling], counts: Sequence[int]) -> Tensor:
    """Fill `maps` with the transpose of `to_tiles`."""
    if _overlap(tilings):
        maps.zero_()
    _scatter(tiles.unflatten(1, (len(maps), *counts)), maps, tuple(tilings))
    return maps


def _overlap(tilings: Sequence[Tiling]) -> bool:
    return any(axis.windows.size > axis.windows.step for axis in tilings)


@Kernel
def _gather(code: Code, maps: Array, tiles: Array, tilings: Sequence[Tiling]) -> None:
    windows, pixel = [axis.windows for axis in tilings], code.scratch()

    def read(tile: Sequence[Value], within: Index) -> Value:
        index, is_inside = locate(windows, tile, within, maps)
        pixel[()] = 0
        with code.when(is_inside):
            pixel[()] = maps[index]
        return pixel[()]

    def write(tile: Index, product: Index, value: Value) -> None:
        tiles[_cell(tiles, tilings, tile, product)] = value

    for tile in code.shared_grid(*tiles.shape[1:]):
        _transform(
            code, [np.array(axis.matrix) for axis in tilings], partial(read, tile), partial(write, tile)
        )


@Kernel
def _scatter(code: Code, tiles: Array, maps: Array, tilings: Sequence[Tiling]) -> None:
    def read(tile: Index, product: Index) -> Value:
        return tiles[_cell(tiles, tilings, tile, product)]

    def write(tile: Sequence[Value], within: Index, value: Value) -> None:
        index, is_inside = locate([axis.windows for axis in tilings], tile, within, maps)
        with code.when(is_inside):
            maps[index] = maps[index] + value if _overlap(tilings) else value

    for tile in code.shared_grid(*tiles.shape[1:]):
        _transform(
            code, [np.array(axis.matrix).T for axis in tilings], partial(read, tile), partial(write, tile)
        )


def _transform(code: Code, matrices: Sequence[np.ndarray], read: Callable, write: Callable) -> None:
    """Multiply one tile by a matrix along each axis. Zeros in the matrices cost nothing."""
    shape = [matrix.shape[1] for matrix in matrices]
    for axis, matrix in enumerate(matrices):
        shape[axis] = len(matrix)
        between = code.scratch(*shape)
        store = write if axis == len(shape) - 1 else between.__setitem__
        for line in code.grid(*shape[:axis], *shape[axis + 1 :]):
            values = [read((*line[:axis], column, *line[axis:])) for column in range(matrix.shape[1])]
            for row, factors in enumerate(matrix.tolist()):
                terms = (value * factor for value, factor in zip(values, factors, strict=True) if factor)
                store((*line[:axis], row, *line[axis:]), reduce(add, terms))
        read = between.__getitem__


def _cell(tiles: Array, tilings: Sequence[Tiling], tile: Index, product: Index) -> Index:
    number: Operand = 0
    for axis, row in zip(tilings, product, strict=True):
        number = number * len(axis.matrix) + row
    tiles.prefetch((number, *tile[:-1], tile[-1] + AHEAD))
    return number, *tile
