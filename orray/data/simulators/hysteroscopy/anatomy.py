"""The uterine cavity of one trial. Lengths are millimetres from its centre, and z points to the fundus."""

import math

import numpy as np

TILT = math.radians(30)  # The optics look this far off the shaft, so turning the scope sweeps the walls.
MAX_CHIPS = 8


def scope_axes(rotation: float) -> np.ndarray:
    """The image's right, down and forward as rows (3, 3), for a shaft along z turned by `rotation`."""
    across, outward = np.array(
        [[math.sin(rotation), -math.cos(rotation), 0], [math.cos(rotation), math.sin(rotation), 0]]
    )
    shaft = np.array([0, 0, 1])
    cos, sin = math.cos(TILT), math.sin(TILT)
    return np.array([across, cos * outward - sin * shaft, sin * outward + cos * shaft])


class Anatomy:
    """An ellipsoid with two tubal ostia, and a round myoma whose centre lies in the wall."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.radii = np.array([21, 16, 31]) * rng.uniform(0.88, 1.12, 3)
        self.ostia = [self.wall(side + rng.normal(0, 0.1), rng.uniform(0.7, 0.8)) for side in (0, math.pi)]
        self.myoma = self.wall(rng.uniform(-math.pi, math.pi), rng.uniform(0.2, 0.65))
        self.bulk = math.exp(rng.uniform(-0.45, 0.45))  # The myoma's volume, against a typical one.
        self.myoma_radius = 8.5 * self.bulk ** (1 / 3)
        self.vascularity = rng.uniform(0.15, 0.55)  # The chance that a cut opens a vessel.
        self.chips = 0.65 * self.myoma + rng.normal(0, 4, (MAX_CHIPS, 3))  # Where they come to float.

    def wall(self, azimuth: float, height: float) -> np.ndarray:
        """The point (3,) of the wall at a `height` from -1, the cervix, to 1, the fundus."""
        ring = math.sqrt(1 - height**2)
        return self.radii * (ring * math.cos(azimuth), ring * math.sin(azimuth), height)

    def viewpoint(self, target: np.ndarray, distance: float, rotation: float) -> np.ndarray:
        """Where the tip sees `target` straight ahead, or as near to there as the walls allow."""
        tip = target - distance * scope_axes(rotation)[2]
        return tip / max(1, float(np.linalg.norm(tip / self.radii)) / 0.8)
