"""The settings that decide what is stored of each image."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orray.data.depth import DepthUnit
from orray.data.takes import of_camera


@dataclass(frozen=True)
class Decoding:
    size: int
    fps: float | None = None
    depth_scales: Mapping[str, float] = field(default_factory=dict)  # As `of_camera` reads them.
    depth_range: tuple[float, float] = DepthUnit().plausible
    chunk_rows: Mapping[tuple[str, str], int] = field(default_factory=dict)  # Of what is stored already.

    def depth_unit(self, case: str, camera: str) -> DepthUnit:
        return DepthUnit(of_camera(self.depth_scales, case, camera) or 1.0, self.depth_range)
