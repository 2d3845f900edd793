"""Minimal filtering for a convolution whose weights are final, so that they are transformed only once."""

import torch
from torch import Tensor, nn

from orray.ops.cpu.winograd import Plan, filtered, plan_for, transformed


class SettledConv(nn.Module):
    """Gives what `layer` gives. On a GPU, in a trace, and for few pixels, it leaves the work to `layer`."""

    def __init__(self, layer: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        self.layer = layer
        self.filters: dict[tuple, Tensor] = {}

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        return type(layer) in (nn.Conv2d, nn.Conv3d) and set(layer.kernel_size) == {3}  # type: ignore[arg-type]

    def forward(self, maps: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not (plan := plan_for(self.layer, maps)):
            return self.layer(maps)
        return filtered(maps, self._filters(plan), self.layer.bias, plan)

    def _filters(self, plan: Plan) -> Tensor:
        tilings = tuple(axis.filters for axis in plan)
        if tilings not in self.filters:
            self.filters[tilings] = transformed(self.layer.weight, plan)
        return self.filters[tilings]
