"""Windows that slide over a map, for convolutions and pooling alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from orray.ops.cpu.language import Array, Index, Value


@dataclass(frozen=True)
class Windows:
    """Along one axis. With a dilation, they slide over that many interleaved grids, taking turns."""

    size: int
    step: int
    padding: int = 0
    dilation: int = 1


def locate(
    axes: Sequence[Windows], window: Sequence[Value], within: Index, maps: Array
) -> tuple[Index, Value]:
    """Where in maps (N, ..., C) an element of the window (sample, ..., vector) is, and whether it exists."""
    sample, *numbers, vector = window
    place = [
        (number // axis.dilation * axis.step + offset) * axis.dilation + number % axis.dilation - axis.padding
        for axis, number, offset in zip(axes, numbers, within, strict=True)
    ]
    bounds = (at.indexes(length) for at, length in zip(place, maps.shape[1:-1], strict=True))
    return (sample, *place, vector), reduce(and_, bounds)
