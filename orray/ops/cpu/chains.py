"""Runs layers that follow one another, so that each batch norm takes the shortcut and the ReLU with it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from torch import Tensor, nn

from orray.ops.cpu.norm import batch_norm, is_fusable

TRUNK = "conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3", "layer4"


def chain_layers(module: Any) -> None:
    """If the order of its layers is known. They are looked up at each call, so they may still be replaced."""
    name = f"{type(module).__module__}.{type(module).__name__}"  # Importing timm would take seconds.
    if name == "timm.models.resnet.ResNet":
        module.forward_features = partial(_trunk, module)
    elif name in ("timm.models.resnet.BasicBlock", "timm.models.resnet.Bottleneck"):
        if module.se is None and module.drop_path is None:
            module.forward = partial(_block, module)
    elif type(module).forward is nn.Sequential.forward:
        module.forward = partial(_chain, module)


def _trunk(resnet: nn.Module, maps: Tensor) -> Tensor:
    return _chain([getattr(resnet, name) for name in TRUNK], maps)


def _block(block: Any, maps: Tensor) -> Tensor:
    *layers, norm, activation = (layer for layer in block.children() if layer is not block.downsample)
    shortcut = maps if block.downsample is None else block.downsample(maps)
    maps = _chain(layers, maps)
    if is_fusable(norm, maps) and shortcut.shape == maps.shape and type(activation) is nn.ReLU:
        return batch_norm(maps, norm, shortcut, rectifies=True)
    return activation(norm(maps).add_(shortcut))


def _chain(layers: Iterable[nn.Module], maps: Tensor) -> Tensor:
    waiting = [layer for layer in layers if type(layer) is not nn.Identity]
    while waiting:
        layer = waiting.pop(0)
        if is_fusable(layer, maps):
            rectifies = bool(waiting) and type(waiting[0]) is nn.ReLU
            maps, waiting = batch_norm(maps, layer, None, rectifies), waiting[rectifies:]
        else:
            maps = layer(maps)
    return maps
