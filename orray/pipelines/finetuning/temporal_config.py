"""Settings of the stage that turns whole cases' features into timelines."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from orray.config import Patterns
from orray.data.timelines import Clock
from orray.engine.job import LoopConfig
from orray.engine.optimizers import OptimizerConfig
from orray.methods.timeline import TimelineConfig


class TemporalConfig(TimelineConfig, LoopConfig):
    optimizer: OptimizerConfig = OptimizerConfig(name="adamw", lr=0.002, weight_decay=0.05)
    rate: PositiveFloat = 1
    """Instants a second in a timeline."""
    hop: PositiveInt = 1
    """Instants from one clip of a camera to its next. A case's cameras take turns."""
    fuse: bool = True
    """Give a case one timeline, from the mean of its cameras, rather than one for each camera."""
    max_gap: NonNegativeFloat = 2
    """Seconds for which a frame or a reading stands in for missing ones."""
    channels: Patterns = ("*",)
    """Sensor channels to use: names or patterns such as robot_*, with commas between."""
    window: int = Field(256, ge=2)
    """Instants in a training sample. Prediction takes a case whole."""
    warp: float = Field(1, ge=1, le=4)
    """Training samples play faster or slower by up to this factor."""
    choose_by: Literal["map", "accuracy", "edit", "f1"] = "map"
    """The validation score that picks the checkpoint."""

    @property
    def clock(self) -> Clock:
        return Clock(self.rate, self.max_gap, self.causal)
