"""Takes a person's place, size and heading out of their joint positions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.data.body import Body

GLIMPSES = 4  # Frames of a clip from which size and heading are taken.
ONE_WAY = 0.7  # Length of the mean heading, as a unit vector, above which people all face the same way.


class Stance(nn.Module):
    """`rise` turns the vertical onto y, and `sides` (J,) sums joints to a vector that turns with the body."""

    rise: Tensor
    sides: Tensor

    def __init__(self, body: Body) -> None:
        super().__init__()
        self.upright = body.upright
        pairs = [part for part in ("hip", "shoulder") if {f"left_{part}", f"right_{part}"} <= {*body.joints}]
        signs = {f"{side}_{part}": sign for part in pairs for side, sign in (("left", 1), ("right", -1))}
        self.register_buffer("rise", torch.eye(3))
        self.register_buffer(
            "sides", torch.tensor([float(body.upright * signs.get(name, 0)) for name in body.joints])
        )

    def forward(self, joints: Tensor) -> Tensor:
        """(N, 3, J, T) to the same: around the origin, with a radius of 1, and facing one way."""
        centre, radius, posture = _measure(joints)
        turn = facing(posture @ self.sides @ self.rise.T) @ self.rise / radius
        return (turn @ (joints.flatten(2) - centre)).view_as(joints)

    def fit(self, joints: Tensor) -> None:
        """Where names do not tell the sides or the vertical, examples do, if their headings differ at all."""
        if self.sides.any():
            return
        posture = _measure(joints)[2]
        # As people turn, all that remains of their mean posture is its vertical.
        rise = self.rise if self.upright else torch.linalg.svd(posture.mean(0)).U.T[[1, 0, 2]]
        level = (rise @ posture)[:, ::2]
        steadiness = 1 / (level.norm(dim=1).std(0) + 0.01)  # Hips tell the heading better than hands do.
        sides = torch.linalg.svd((level * steadiness).flatten(0, 1), full_matrices=False).Vh[0] * steadiness
        if len(sides) > 2 and F.normalize(level @ sides).mean(0).norm() < ONE_WAY:
            self.rise.copy_(rise)
            self.sides.copy_(sides)


def facing(left: Tensor) -> Tensor:
    """Rotations (N, 3, 3) about y after which each of `left` (N, 3) points along x. A zero stays put."""
    angle = torch.atan2(left[:, 2], left[:, 0] + 1e-12)
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    return torch.stack([cos, zero, sin, zero, zero + 1, zero, -sin, zero, cos], 1).view(-1, 3, 3)


def _measure(joints: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each clip's centre (N, 3, 1), radius (N, 1, 1), and posture (N, 3, J) in radii, with 0 for missing."""
    glimpses = joints[..., :: max(1, joints.shape[-1] // GLIMPSES)]
    centres = glimpses.nanmean(2, keepdim=True)
    postures = glimpses - centres
    radius = postures.square().sum(1, keepdim=True).nanmean((2, 3)).sqrt()[..., None]
    radius = torch.where(radius > 0, radius, 1)
    return centres.nanmean(-1), radius, postures.nansum(-1) / (postures.shape[-1] * radius)
