"""How training clips of tracked people are varied. Every draw comes with the batch."""

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from orray.config import Config
from orray.data.body import Body


class DistortionConfig(Config):
    slide: float = Field(0, ge=0, le=1)
    """Share of the clips of uncut tracks that become a timeline's window, around any of their instants."""
    trim: float = Field(0, ge=0, lt=0.5)
    """The largest share of a clip that is cut from each end. Up to a third as much may be added."""
    warp: float = Field(0, ge=0, le=0.15)
    """How unevenly a clip is played. At 0.15 it can almost stand still."""
    shear: NonNegativeFloat = 0
    """The largest change to each entry of the identity matrix, which then turns and stretches the body."""
    vigour: NonNegativeFloat = 0
    """The logarithm of the largest factor by which movements grow or shrink."""
    offset: NonNegativeFloat = 0
    """How far each joint may be moved for a whole clip, in radii of the body."""


def draws_for(body: Body) -> int:
    return 10 + 3 * len(body.joints) + 9 * len(body.poses)


def distort(streams: dict[str, Tensor], draws: Tensor, config: DistortionConfig) -> dict[str, Tensor]:
    """Streams (N, values, parts, T) as another person might have moved, by the last of `draws` (N, ...)."""
    sizes = [values[0, ..., 0].numel() for values in streams.values()]
    vigour, shear, *offsets = (2 * draws[:, -10 - sum(sizes) :] - 1).split([1, 9, *sizes], 1)
    distorted = {}
    for (name, values), offset in zip(streams.items(), offsets, strict=True):
        rest = values.mean(-1, keepdim=True)
        values = rest.lerp(values, (config.vigour * vigour).exp()[..., None, None])
        values = values + config.offset * offset.view_as(rest)
        if name == "joints":
            flat = values.flatten(2)
            values = torch.baddbmm(flat, shear.view(-1, 3, 3), flat, alpha=config.shear).view_as(values)
        distorted[name] = values
    return distorted
