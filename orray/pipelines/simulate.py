"""`orray simulate`: a made-up dataset, with labels."""

from importlib import import_module
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from orray import storage
from orray.config import Config, Engine, Uri, flatten
from orray.data.dataset import Dataset
from orray.data.writer import is_written, write_dataset
from orray.engine import lease
from orray.errors import OrrayError
from orray.pipelines.placement import check_lasting, mapper
from orray.pipelines.progress import say

# The arguments of each simulator's `draft_cases`, before the seed.
DEFAULTS: dict[str, dict[str, float]] = {
    "tof": {"cases": 30, "seconds": 240, "fps": 1, "size": 96},
    "hysteroscopy": {"cases": 38, "seconds": 180, "fps": 2, "size": 64},
    "mesh": {"cases": 20, "seconds": 60, "fps": 30},
}


class SimulateConfig(Config):
    simulator: Literal["tof", "hysteroscopy", "mesh"]
    """An operating room seen by ToF cameras, myomectomies on a training simulator, or tracked staff."""
    out: Uri
    """Where the dataset goes."""
    cases: PositiveInt | None = None
    """Number of operations: 30 for tof, 38 for hysteroscopy, 20 for mesh."""
    seconds: float | None = Field(None, ge=20)
    """Typical length of a case: 240 for tof, 180 for hysteroscopy, 60 for mesh."""
    fps: PositiveFloat | None = None
    """Frames a second: 1 for tof, 2 for hysteroscopy, 30 for mesh."""
    size: int | None = Field(None, ge=16, le=2048)
    """Height of the frames in pixels: 96 for tof, 64 for hysteroscopy."""
    seed: NonNegativeInt = 0
    """Fixes the scenes, the cases and the noise."""
    engine: Engine = "ray"


def simulate(simulator: str, out: storage.Location, **settings: Any) -> Dataset:
    """Make a dataset. Repeating the call finishes an interrupted one."""
    given = {name: value for name, value in flatten(settings).items() if value is not None}
    defaults = DEFAULTS.get(simulator, {})
    config = SimulateConfig.parse(defaults, given, {"simulator": simulator, "out": out})
    if config.size and "size" not in defaults:
        raise OrrayError(f"The {simulator} simulator renders no images, so it takes no --size.")
    check_lasting(config.out)
    module = import_module(f"orray.data.simulators.{simulator}_dataset")  # Only now, as it may load numba.
    draft = module.draft_cases(*(getattr(config, name) for name in defaults), config.seed)
    if not is_written(draft, config.out):
        with lease.holding(config.out):
            if not is_written(draft, config.out):  # Another command may have finished meanwhile.
                with mapper(config.engine, config.out, ()) as map_jobs:
                    write_dataset(draft, config.out, map_jobs)
    say(str(dataset := Dataset.open(config.out)))
    return dataset
