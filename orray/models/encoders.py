"""Encoders by name. Each maps frames or clips to a feature vector."""

from typing import Any, Literal

import torch
from torch import nn

from orray.config import Config
from orray.errors import OrrayError, suggestion
from orray.models.i3d import I3D
from orray.models.inflated import inflate_resnet
from orray.models.small import VIT_WIDTH, SmallNet, small_vit

CLIP_ENCODERS = ("small3d", "i3d")
INFLATED = "-3d"  # After the name of a timm ResNet.
ALEXNET_SIZE = 63  # Its strides leave nothing of a smaller image.


class EncoderConfig(Config):
    name: str = "resnet50"
    """For frames, small, smallvit, alexnet or any timm model; for clips, small3d, i3d or resnet18-3d."""
    norm: Literal["batch", "group"] = "batch"
    """Norm of the encoder and head. With group, results do not depend on the number of workers."""


def check_encoder(name: str, size: int, frames: int) -> None:
    """Refuse an encoder that does not exist, or that cannot take samples of this shape."""
    if (name in CLIP_ENCODERS or name.endswith(INFLATED)) != (frames > 1):
        fix = (
            "--views.frames above 1"
            if frames == 1
            else f"--views.frames 1, or use {' or '.join(CLIP_ENCODERS)}"
        )
        raise OrrayError(f"The encoder {name!r} does not fit samples of {frames} frame(s). Set {fix}.")
    build_encoder(name, size)


def build_encoder(name: str, size: int, channels: int = 1) -> tuple[nn.Module, int]:
    """An encoder with random weights for inputs of `size` pixels, and the width of its features."""
    if name == "i3d":
        return I3D(channels), I3D.num_features
    if name in ("small", "small3d"):
        return SmallNet(clips=name == "small3d", channels=channels), SmallNet.num_features
    if name == "smallvit":
        return small_vit(size, channels), VIT_WIDTH
    if name == "alexnet":
        return _alexnet(size, channels)
    encoder, width = _from_timm(name.removesuffix(INFLATED), size, channels)
    if name.endswith(INFLATED):
        inflate_resnet(encoder)
    return encoder, width


def _alexnet(size: int, channels: int) -> tuple[nn.Module, int]:
    from torchvision.models import AlexNet  # timm has none.

    if size < ALEXNET_SIZE:
        raise OrrayError(f"The encoder 'alexnet' needs --views.size {ALEXNET_SIZE} or more, not {size}.")
    encoder = AlexNet()
    first, width = encoder.features[0], encoder.classifier[-1].in_features
    encoder.features[0] = nn.Conv2d(
        channels, first.out_channels, first.kernel_size, first.stride, first.padding
    )
    encoder.classifier[-1] = nn.Identity()
    encoder.pretrained_cfg = {"classifier": "classifier.6"}  # As timm names what it has left out.
    return encoder, width


def _from_timm(name: str, size: int, channels: int) -> tuple[nn.Module, int]:
    import timm  # Takes seconds, which the other encoders need not pay.

    if name not in timm.list_models():
        known = {"small", "smallvit", "alexnet", *CLIP_ENCODERS, *timm.list_models()} - {name}
        raise OrrayError(f"timm has no encoder {name!r}.{suggestion(name, known)}")
    options: dict[str, Any] = {"in_chans": channels, "num_classes": 0}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    try:
        encoder = timm.create_model(name, **options)
        with torch.no_grad():
            width = encoder.eval()(torch.zeros(1, channels, size, size)).shape[1]
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        raise OrrayError(f"The encoder {name!r} cannot take images of {size} px: {error}") from error
    return encoder.train(), width
