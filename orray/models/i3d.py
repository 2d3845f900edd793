"""Inception I3D: Carreira and Zisserman 2017, figure 3.

Strided layers pad as TensorFlow's SAME does, which is what the published weights were trained with.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _pad_same(clips: Tensor, kernel: Sequence[int], stride: Sequence[int]) -> Tensor:
    """Zeros that make the output ceil(length / stride) long; an odd one goes at the end."""
    padding: list[int] = []
    for length, width, step in zip(clips.shape[2:], kernel, stride, strict=True):
        total = max(0, width - 1 - (length - 1) % step)
        padding = [total // 2, total - total // 2, *padding]
    return F.pad(clips, padding)


class _StridedConvolution(nn.Conv3d):
    def forward(self, clips: Tensor) -> Tensor:
        return super().forward(_pad_same(clips, self.kernel_size, self.stride))


class _Pool(nn.Module):
    """Max pooling of rectified values, for which a padding of zeros never wins."""

    def __init__(self, kernel: tuple[int, int, int], stride: tuple[int, int, int]) -> None:
        super().__init__()
        self.kernel, self.stride, self.pool = kernel, stride, nn.MaxPool3d(kernel, stride)

    def forward(self, clips: Tensor) -> Tensor:
        return self.pool(_pad_same(clips, self.kernel, self.stride))


def _unit(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = (
        _StridedConvolution(inputs, outputs, kernel, stride, bias=False)
        if stride > 1
        else nn.Conv3d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    )
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs, eps=1e-3), nn.ReLU(inplace=True))


class Inception(nn.Module):
    """Four branches, joined by channel: pointwise, two reduced 3x3x3 convolutions, and pooling."""

    def __init__(
        self, inputs: int, point: int, wide: tuple[int, int], narrow: tuple[int, int], pooled: int
    ) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [
                _unit(inputs, point, 1),
                nn.Sequential(_unit(inputs, wide[0], 1), _unit(*wide, 3)),
                nn.Sequential(_unit(inputs, narrow[0], 1), _unit(*narrow, 3)),
                nn.Sequential(nn.MaxPool3d(3, 1, 1), _unit(inputs, pooled, 1)),
            ]
        )

    def forward(self, clips: Tensor) -> Tensor:
        return torch.cat([branch(clips) for branch in self.branches], dim=1)


class I3D(nn.Sequential):
    """(N, channels, T, H, W) to (N, 1024)."""

    num_features = 1024

    def __init__(self, channels: int = 1) -> None:
        super().__init__(
            _unit(channels, 64, 7, stride=2),
            _Pool((1, 3, 3), (1, 2, 2)),
            _unit(64, 64, 1),
            _unit(64, 192, 3),
            _Pool((1, 3, 3), (1, 2, 2)),
            Inception(192, 64, (96, 128), (16, 32), 32),
            Inception(256, 128, (128, 192), (32, 96), 64),
            _Pool((3, 3, 3), (2, 2, 2)),
            Inception(480, 192, (96, 208), (16, 48), 64),
            Inception(512, 160, (112, 224), (24, 64), 64),
            Inception(512, 128, (128, 256), (24, 64), 64),
            Inception(512, 112, (144, 288), (32, 64), 64),
            Inception(528, 256, (160, 320), (32, 128), 128),
            _Pool((2, 2, 2), (2, 2, 2)),
            Inception(832, 256, (160, 320), (32, 128), 128),
            Inception(832, 384, (192, 384), (48, 128), 128),
            nn.AdaptiveAvgPool3d(1),
            nn.Flatten(),
        )
