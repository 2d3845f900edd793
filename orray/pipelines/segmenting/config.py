"""Settings of `orray hsmm`."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from orray.config import Config, Engine, Listed, Patterns, Uri
from orray.temporal.hsmm.settings import Settings


class Binning(Config):
    """Turns each of some channels into a categorical observable."""

    channels: Patterns
    of: Literal["value", "offset", "change", "speed"] = "value"
    """The reading, its offset from the case's median, its change in a second, or the size of that change."""
    edges: Annotated[tuple[float, ...], Listed] = ()
    """A value on an edge belongs to the bin above."""
    count: int | None = Field(None, ge=2, le=1000)
    """Instead of edges: this many bins, equally full in the training cases."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.edges) == bool(self.count) or list(self.edges) != sorted(set(self.edges)):
            raise ValueError("give either rising 'edges' or a 'count' of bins")
        return self


class SensorConfig(Config):
    channels: Patterns = ("*",)
    """Channels to use: names or patterns such as robot_*, with commas between."""
    on_change: bool | None = None
    """Whether rows mark changes, and so hold for any time. By default, if uneven."""
    max_gap: NonNegativeFloat = 2
    """Seconds for which a row of any other table stands in for missing ones."""
    levels: NonNegativeInt = 16
    """A channel with at most this many values in training is categorical."""
    bins: tuple[Binning, ...] = ()
    gaussian: bool = True
    """Whether the channels that are neither categorical nor binned become Gaussian, or are left out."""
    per_case: bool | None = None
    """Standardise Gaussian channels within each case. By default, unless that blurs the labelled cases."""
    context: Annotated[tuple[PositiveFloat, ...], Listed] = ()
    """Seconds, with commas between. Each adds the Gaussian channels' means that far before and after."""
    motion: NonNegativeFloat = 0
    """Seconds over which to add how fast each Gaussian channel moves; 0 for not at all."""
    components: PositiveInt = 64
    """The most principal components of all these to keep."""


class HsmmConfig(Config):
    data: Uri
    """The dataset."""
    out: Uri
    """The run directory."""
    labels: float = Field(1, gt=0, le=1)
    """Share of the annotated training cases whose labels are used, at least one. The rest are unlabelled."""
    cross_validate: Literal["group"] | None = None
    """With group, test on each group in turn instead of on the stored split."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Picks the cases that keep their labels."""
    graph: Annotated[str, BeforeValidator(str)] | None = None
    """The task graph: a YAML file, or hysteroscopy. Without one, any activity may follow any other."""
    observables: Uri | None = None
    """The --out of `orray changepoints`, whose observables join the sensors'."""
    smooth: Uri | None = None
    """A run of `orray finetune`. Its predictions are smoothed, and no sensor is read."""
    rate: PositiveFloat = 5
    """Steps a second."""
    engine: Engine = "ray"
    ray_steps: NonNegativeInt = 20_000_000
    """EM goes to Ray from this many training steps on. Less work does not pay for it."""
    sensors: SensorConfig = SensorConfig()
    model: Settings = Settings()
