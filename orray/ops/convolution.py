"""Chooses how each layer runs on a CPU, where torch's choice is slow or wrong."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.ops.cpu.chains import chain_layers
from orray.ops.cpu.compiler import IS_AVX2, suits
from orray.ops.cpu.pooling import MAX_TAPS, max_pool
from orray.ops.cpu.windows import Windows
from orray.ops.cpu.winograd import filtered, plan_for, transformed

FEW_OUTPUTS = 4  # Pixels. Up to here, oneDNN's bfloat16 kernels take twice as long as one matrix product.


def choose_cpu_kernels(model: nn.Module) -> None:
    """Weights and state dicts stay as they are. Whatever no kernel suits is left to torch, call by call."""
    layer: Any
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layer.forward = partial(_in_bfloat16, layer, layer.forward)  # type: ignore[method-assign]
            # Here, subclasses have done their own padding.
            layer._conv_forward = partial(_in_float32, layer)  # type: ignore[method-assign]
        elif type(layer) in (nn.MaxPool2d, nn.MaxPool3d):
            layer.forward = partial(_pool, layer)
        else:
            chain_layers(layer)


def _pool(layer: Any, maps: Tensor) -> Tensor:
    settings = layer.kernel_size, layer.stride, layer.padding
    count = 2 if type(layer) is nn.MaxPool2d else 3
    by_axis = ([each] * count if isinstance(each, int) else each for each in settings)
    axes = list(map(Windows, *by_axis, strict=True))
    is_plain = layer.dilation == 1 and not layer.ceil_mode and not layer.return_indices
    fits = maps.ndim == count + 2 and math.prod(axis.size for axis in axes) <= MAX_TAPS
    if is_plain and fits and suits(maps):
        return max_pool(maps, axes)
    return type(layer).forward(layer, maps)


def _in_float32(layer: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if plan := plan_for(layer, maps):
        return filtered(maps, transformed(weight, plan), bias, plan)
    is_pointwise = {*layer.kernel_size, layer.groups} == {1} and set(layer.padding) == {0}
    # Without AVX-512, oneDNN takes up to a third longer for these gradients than matrix products.
    if IS_AVX2 and is_pointwise and suits(maps) and not torch.is_autocast_enabled("cpu"):
        pixels = maps.movedim(1, -1)[:, *(slice(None, None, step) for step in layer.stride)]
        return F.linear(pixels.contiguous(), weight.flatten(1), bias).movedim(-1, 1)
    return type(layer)._conv_forward(layer, maps, weight, bias)


def _in_bfloat16(layer: nn.Conv2d | nn.Conv3d, default: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    if not torch.is_autocast_enabled("cpu"):
        return default(images)
    shape = type(layer), layer.kernel_size, layer.padding, layer.padding_mode, layer.dilation, layer.groups
    is_plain = shape == (nn.Conv2d, (3, 3), (1, 1), "zeros", (1, 1), 1) and layer.bias is None
    if is_plain and images.shape[2] * images.shape[3] <= FEW_OUTPUTS * layer.stride[0] * layer.stride[1]:
        return patch_conv(images, layer.weight, layer.stride)
    # In torch 2.14, oneDNN's bfloat16 gradients are wrong, or never return, for some 3D shapes and for
    # strided convolutions of a single pixel.
    if type(layer) is nn.Conv3d and _folds(layer) and min(images.shape[-2:]) > 2:
        return folded_conv(images, layer)
    if images.ndim == 5 or (1 in images.shape[2:] and layer.stride != (1, 1)):
        with torch.autocast("cpu", enabled=False):
            return default(images.float())
    return default(images)


def patch_conv(images: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
    """`conv2d(images, weight, stride=stride, padding=1)` for (N, C, H, W) and (K, C, 3, 3)."""
    (height, width), padded = images.shape[2:], F.pad(images.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    taps = [
        padded[:, row : row + height : stride[0], column : column + width : stride[1]]
        for row in range(3)
        for column in range(3)
    ]
    return F.linear(torch.cat(taps, -1), weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)


def _folds(layer: nn.Conv3d) -> bool:
    is_zero_padded = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return is_zero_padded and layer.groups == 1 and layer.dilation == (1, 1, 1)


def folded_conv(clips: Tensor, layer: nn.Conv3d) -> Tensor:
    """A 3D convolution as a 2D one, with each output frame's input frames side by side as channels."""
    taps, (stride, *strides), (padding, *paddings) = (
        layer.kernel_size[0],
        layer.stride,
        map(int, layer.padding),
    )
    frames = F.pad(clips.permute(0, 2, 3, 4, 1), (0,) * 6 + (padding,) * 2)
    last = frames.shape[1] - taps + 1
    stacked = torch.cat([frames[:, tap : tap + last : stride] for tap in range(taps)], dim=-1)
    weight = layer.weight.permute(0, 3, 4, 2, 1).flatten(3).permute(0, 3, 1, 2)
    images = F.conv2d(stacked.flatten(0, 1).permute(0, 3, 1, 2), weight, layer.bias, strides, paddings)
    return images.unflatten(0, stacked.shape[:2]).transpose(1, 2)
