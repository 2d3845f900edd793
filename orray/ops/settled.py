"""Minimal filtering for a 3x3 convolution whose weights are final, so that they are transformed only once."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.ops.winograd import transforms

TILE = 4
CHANNELS = 64  # Below this the transforms cost as much as they save.
TILES = 48  # Fewer do not pay for reading the larger filters, and many more would not stay in the cache.


class SettledConv(nn.Module):
    """Gives what `layer` gives. On a GPU, in a trace, and for few pixels, it leaves the work to `layer`."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        if type(layer) is not nn.Conv2d or layer.in_channels < CHANNELS:
            return False
        shape = (
            layer.kernel_size,
            layer.stride,
            layer.groups,
            layer.padding_mode,
            layer.padding,
            layer.dilation,
        )
        return shape == ((3, 3), (1, 1), 1, "zeros", *[layer.dilation[:1] * 2] * 2)

    @cached_property
    def filters(self) -> Tensor:
        """(36, inputs, outputs)"""
        weight = self.layer.weight.detach().permute(2, 3, 1, 0)
        return (transforms(TILE)[1] @ weight.reshape(9, -1)).view(-1, *weight.shape[2:])

    def forward(self, images: Tensor) -> Tensor:
        if images.is_cuda or torch.jit.is_tracing() or torch.is_grad_enabled():
            return self.layer(images)
        (count, channels, height, width), rate = images.shape, self.layer.dilation[0]
        rows, columns = -(-height // (TILE * rate)), -(-width // (TILE * rate))
        tiles = rows * columns * rate**2
        if count * tiles < TILES or min(height, width) < TILE * rate:
            return self.layer(images)
        # A dilated convolution is a plain one on each of rate x rate interleaved grids.
        below, beside = ((n * TILE + 1) * rate - size for n, size in ((rows, height), (columns, width)))
        padded = F.pad(images.permute(0, 2, 3, 1), (0, 0, rate, beside, rate, below))
        grids = padded.view(count, -1, rate, columns * TILE + 2, rate, channels).permute(0, 1, 3, 2, 4, 5)
        outputs = images.new_empty(count, rows, TILE, rate, columns, TILE, rate, self.layer.out_channels)
        to_data, _, to_outputs = transforms(TILE)
        step = max(1, 2 * TILES // tiles)
        for grid, output in zip(grids.split(step), outputs.split(step), strict=True):
            windows = grid.unfold(1, TILE + 2, TILE).unfold(2, TILE + 2, TILE).permute(6, 7, 0, 1, 2, 3, 4, 5)
            data = (to_data @ windows.reshape(len(to_data), -1)).view(len(to_data), -1, channels)
            found = (to_outputs @ torch.bmm(data, self.filters).flatten(1)).view(
                TILE, TILE, *windows.shape[2:7], -1
            )
            bias = 0 if self.layer.bias is None else self.layer.bias
            torch.add(found.permute(2, 3, 0, 5, 4, 1, 6, 7), bias, out=output)
        whole = outputs.view(count, rows * TILE * rate, columns * TILE * rate, -1)
        return whole[:, :height, :width].contiguous().permute(0, 3, 1, 2)
