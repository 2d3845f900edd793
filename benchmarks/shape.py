"""What both sides of a pretraining race train, and how its clock is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

PROJECTION, MIN_AREA = 128, 0.14
LEARNING_RATE, WEIGHT_DECAY = 0.001, 0.05  # Of AdamW.
SEGMENTS = 3


@dataclass(frozen=True)
class Shape:
    """After `warmup` steps come SEGMENTS runs of `segment` steps, each timed by itself."""

    encoder: str
    size: int
    batch: int
    warmup: int
    segment: int
    frames: int = 1
    prototypes: int = 100
    hidden: int = 512
    queue: int = 0
    device: str = "cpu"
    loaders: tuple[int, ...] = (1,)  # Numbers of loader processes, of which the tuned peer takes the fastest.

    @property
    def marks(self):
        """The steps, counted from 1, whose ends bound the segments."""
        return range(self.warmup, self.steps + 1, self.segment)

    @property
    def steps(self):
        return self.warmup + SEGMENTS * self.segment

    def rates(self, finished):
        """Samples a second in each segment, from the times at which steps finished, by step."""
        return [self.batch * self.segment / (finished[b] - finished[a]) for a, b in pairwise(self.marks)]


@dataclass(frozen=True)
class Lap:
    wait: float  # Seconds from the command to the first step whose end was noted.
    rates: list[float]  # Samples a second in each segment.
    log: Sequence[dict] = ()  # Of our runs: a row for each step, with its loss.
