"""Makes a network that will train no more faster. Its outputs change only by rounding."""

from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from orray.ops.convolution import choose_cpu_kernels
from orray.ops.settled import SettledConv

IN_ORDER = ("ResNet", "BasicBlock", "Bottleneck")  # Of timm. Like a Sequential, they run children in order.


def settle[M: nn.Module](network: M) -> M:
    """In place: batch norms go into the convolutions before them, and wide 3x3 ones take fewer products."""
    for parent in list(network.eval().modules()):
        if isinstance(parent, nn.Sequential) or type(parent).__name__ in IN_ORDER:
            for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
                # Subclasses in timm may also standardise their weights, or apply an activation.
                plain = type(convolution).__module__.startswith(("torch.", "orray."))
                batch = type(norm) in (nn.BatchNorm2d, nn.BatchNorm3d)
                if plain and batch and isinstance(convolution, nn.Conv2d | nn.Conv3d):
                    setattr(parent, first, fuse_conv_bn_eval(convolution, norm))  # type: ignore[arg-type]
                    setattr(parent, second, nn.Identity())
            for name, layer in list(parent.named_children()):
                if SettledConv.suits(layer):
                    setattr(parent, name, SettledConv(layer))  # type: ignore[arg-type]
    choose_cpu_kernels(network)
    return network
