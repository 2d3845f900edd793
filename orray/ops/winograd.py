"""3x3 convolutions by minimal filtering (Lavin and Gray 2016), for float32 training on CPUs.

A tile of m x m outputs takes (m + 2)^2 multiplications for each pair of channels instead of 9 m^2. The
transforms are constant matrices, so the whole of it runs as matrix products.
"""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -0.5)}  # With infinity; these keep rounding errors smallest.


@cache
def transforms(tile: int) -> tuple[Tensor, ...]:
    """Toom-Cook's matrices for data, filters and outputs, as Kronecker squares for two dimensions."""

    def evaluation(terms: int) -> Tensor:
        finite = torch.tensor(POINTS[tile], dtype=torch.float64)[:, None] ** torch.arange(terms)
        return torch.cat([finite, torch.eye(terms)[-1:]])

    matrices = evaluation(tile + 2).inverse().T, evaluation(3), evaluation(tile).T
    return tuple(torch.kron(matrix.contiguous(), matrix.contiguous()).float() for matrix in matrices)


class _Tiles(torch.autograd.Function):
    """Overlapping tiles of images (N, H, W, C), as (m + 2, m + 2, N, rows, columns, C).

    Autograd's own gradient of `unfold` is slower than the convolution that this replaces.
    """

    @staticmethod
    def forward(context: Any, images: Tensor, tile: int) -> Tensor:
        _, height, width, _ = context.shape = images.shape
        padded = F.pad(images, (0, 0, 1, 1 + -width % tile, 1, 1 + -height % tile))
        context.padded = padded.shape
        return _windows(padded, tile).contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        tile, padded = len(gradient) - 2, gradient.new_zeros(context.padded)
        windows = _windows(padded, tile)
        # Within each quarter, no two tiles overlap.
        for rows in (slice(tile), slice(tile, None)):
            for columns in (slice(tile), slice(tile, None)):
                windows[rows, columns].add_(gradient[rows, columns])
        return padded[:, 1 : 1 + context.shape[1], 1 : 1 + context.shape[2]], None


def _windows(padded: Tensor, tile: int) -> Tensor:
    return padded.unfold(1, tile + 2, tile).unfold(2, tile + 2, tile).permute(4, 5, 0, 1, 2, 3)


def winograd_conv(images: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(images, weight, padding=1)` for (N, C, H, W) and (K, C, 3, 3), fastest channels-last."""
    count, channels, height, width = images.shape
    tile = 2 if max(height, width) <= 2 else 4
    to_data, to_filters, to_outputs = transforms(tile)
    tiles = _Tiles.apply(images.permute(0, 2, 3, 1), tile)
    data = (to_data @ tiles.view(len(to_data), -1)).view(len(to_data), -1, channels)
    filters = (to_filters @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(len(to_data), -1, channels)
    outputs = to_outputs @ torch.bmm(data, filters.mT).flatten(1)
    outputs = outputs.view(tile, tile, *tiles.shape[2:5], -1).permute(2, 3, 0, 4, 1, 5)
    outputs = outputs.reshape(count, tiles.shape[3] * tile, tiles.shape[4] * tile, -1)
    return outputs[:, :height, :width].contiguous().permute(0, 3, 1, 2)
