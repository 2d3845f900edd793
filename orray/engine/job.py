"""What the training loop is given."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from pydantic import Field, PositiveFloat, PositiveInt

from orray.config import Config
from orray.data.reader import Arrays
from orray.engine.hardware import Precision
from orray.engine.optimizers import OptimizerConfig
from orray.engine.run import KEPT_CHECKPOINTS, Run
from orray.methods.base import Method, Setting


class LoopConfig(Config):
    steps: PositiveInt | None = None
    """Length of training; replaces the recipe's epochs."""
    epochs: PositiveFloat = 100
    """Length of training, in passes over the samples; replaces the recipe's steps."""
    batch_size: int = Field(32, ge=2)
    """Samples in a step, over all workers."""
    precision: Precision = "auto"
    """With auto, bf16 where the hardware has it, fp16 on older GPUs, and fp32 on other CPUs."""
    accumulate: PositiveInt = 1
    """Pieces in which a worker's encoder takes its samples, to save memory. The loss sees the whole batch."""
    compile: bool | None = None
    """Compile the encoder. By default on GPUs, in runs that are long enough to repay it."""
    graphs: bool = True
    """On GPUs, launch the forward and backward passes as one CUDA graph."""
    log_every: PositiveInt = 10
    """Steps between readings of speed and health. The loss is kept for every step."""
    checkpoint_every: PositiveInt = 500
    """Steps between checkpoints, and between validations where there are any."""
    keep_checkpoints: PositiveInt = KEPT_CHECKPOINTS
    """How many of the latest checkpoints to keep. With one, there is none to fall back to."""
    optimizer: OptimizerConfig = OptimizerConfig()


class Source(Protocol):
    """Batches as a pure function of the step and the lane."""

    @property
    def steps_per_epoch(self) -> float: ...

    def windows(self, steps: range, lanes: range) -> Iterator[Arrays]:
        """Consecutive runs of `steps`. Each array is (steps, lanes, ...), so that a batch is one slice."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs. It resumes from the run's last checkpoint.

    `validate` scores the method, in evaluation mode, at each checkpoint; higher is better. Every worker
    calls it and must get the same score. With `keeps_best`, the best weights so far are kept apart from
    the checkpoints, and are the run's result.
    """

    config: LoopConfig
    seed: int
    build: Callable[[Setting], Method]
    source: Source
    run: Run
    validate: Callable[[Method], float] | None = None
    keeps_best: bool = True

    @property
    def steps(self) -> int:
        return self.config.steps or math.ceil(self.config.epochs * self.source.steps_per_epoch)
