"""Depth in millimetres, and the signs that a file holds something else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orray.errors import OrrayError

NO_READING = 65535


class DepthUnit(NamedTuple):
    scale: float = 1.0  # Millimetres in one unit of the files.
    plausible: tuple[float, float] = (256, 20_000)  # Below it, all values would fit in 8 bits.

    def millimetres(self, values: np.ndarray) -> np.ndarray:
        """Not yet rounded, with 0 for no reading."""
        if values.dtype.kind == "f":
            values = np.where(np.isfinite(values), values, 0)
        if values.max() >= NO_READING:
            values = values * (values != NO_READING)
        return values if self.scale == 1 else values * np.float64(self.scale)

    def check(self, images: Sequence[np.ndarray], uri: str) -> None:
        """Over a recording's first frames, as someone may stand before the camera in any one of them."""
        sample = np.concatenate([image.ravel() for image in images[:: -(-len(images) // 8)]])
        if not (readings := sample[sample > 0]).size:
            return
        near, far = self.plausible
        if (farthest := max(image.max() for image in images)) < near:
            found = f"no depth beyond {farthest} mm"
            cause = "It may be an 8-bit picture saved in 16 bits. For centimetres, use --depth-scale 10"
        elif (usual := np.median(readings)) > far:
            found = f"depths around {usual / 1000:.0f} m"
            cause = (
                "It may be a picture stretched to 16 bits. For tenths of a millimetre, use --depth-scale 0.1"
            )
        else:
            return
        raise OrrayError(
            f"{uri} gives {found}, at {self.scale:g} mm a unit. {cause}. "
            f"If the depth is right, widen --depth-range {near:g},{far:g}."
        )


def not_measured(uri: str, kind: str) -> OrrayError:
    return OrrayError(f"{uri} is {kind}: a picture of depth, not a measurement. Use 16-bit grey files.")
