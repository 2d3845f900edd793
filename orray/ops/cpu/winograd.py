"""Convolutions of 3x3 and 3x3x3 taps by minimal filtering: transforms around one batch of matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from orray.ops.cpu.compiler import can_take
from orray.ops.cpu.filtering import Scheme, cheapest
from orray.ops.cpu.language import LANES
from orray.ops.cpu.products import multiply
from orray.ops.cpu.tiles import from_tiles, to_tiles

PIECE = 256  # Tiles transformed at a time, so that they stay in the cache, yet make long products.

type Plan = Sequence[Scheme]


def plan_for(layer: nn.Conv2d | nn.Conv3d, maps: Tensor) -> Plan:
    """How to compute the layer for these maps; empty if torch should."""
    if not can_take(maps) or maps.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return ()
    if layer.groups > 1 or layer.out_channels % LANES or layer.padding_mode != "zeros":
        return ()
    if isinstance(layer.padding, str) or (maps.ndim, maps.shape[1]) != (layer.weight.ndim, layer.in_channels):
        return ()
    return cheapest(maps.shape, layer.weight.shape, layer.stride, layer.padding, layer.dilation)


def transformed(weight: Tensor, plan: Plan) -> Tensor:
    """(K, C, ...) to (products, K, C)."""
    return _Filters.apply(weight.movedim(1, -1), plan)


def filtered(maps: Tensor, filters: Tensor, bias: Tensor | None, plan: Plan) -> Tensor:
    """The convolution of maps (N, C, ...) with a weight that is already `transformed`."""
    outputs = _Convolution.apply(maps.movedim(1, -1), filters, plan)
    return (outputs if bias is None else outputs.add_(bias)).movedim(-1, 1)


class _Filters(torch.autograd.Function):
    """A filter is a map of one tile."""

    @staticmethod
    def forward(context: Any, weight: Tensor, plan: Plan) -> Tensor:
        context.tiling, context.shape = ([axis.filters for axis in plan], [1] * len(plan)), weight.shape
        return to_tiles(weight, *context.tiling)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return from_tiles(gradient.contiguous(), gradient.new_empty(context.shape), *context.tiling), None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, filters: Tensor, plan: Plan) -> Tensor:
        counts = [axis.tiles for axis in plan]
        data, sums = ([axis.data for axis in plan], counts), ([axis.outputs for axis in plan], counts)
        pieces = min(len(maps), max(1, len(maps) * math.prod(counts) // PIECE))
        outputs, kept = maps.new_empty(len(maps), *(axis.length for axis in plan), filters.shape[1]), []
        for piece, output in zip(maps.tensor_split(pieces), outputs.tensor_split(pieces), strict=True):
            tiles = to_tiles(piece, *data)
            from_tiles(multiply(tiles, filters.mT), output, *sums)
            kept.append(tiles if context.needs_input_grad[1] else None)
        context.save_for_backward(filters, *kept)
        context.tilings, context.shape = (data, sums), maps.shape
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (filters, *kept), (data, sums) = context.saved_tensors, context.tilings
        for_maps, for_filters, _ = context.needs_input_grad
        to_maps, to_filters = gradient.new_empty(context.shape), None
        pieces = zip(kept, gradient.tensor_split(len(kept)), to_maps.tensor_split(len(kept)), strict=True)
        for tiles, above, below in pieces:
            products = to_tiles(above, *sums)
            if for_filters:
                to_filters = multiply(products.mT, tiles, onto=to_filters)
            if for_maps:
                from_tiles(multiply(products, filters), below, *data)
        return to_maps if for_maps else None, to_filters, None
