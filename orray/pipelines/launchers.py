"""The two engines. Each finds a place for one attempt at a job, and runs it there."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orray.data.dataset import Dataset
from orray.engine.allocator import keep_freed_memory
from orray.engine.hardware import local_device
from orray.engine.job import Job
from orray.engine.loop import Report, train
from orray.errors import OrrayError
from orray.pipelines.progress import say

if TYPE_CHECKING:
    from orray.pipelines.training import RunConfig

# Trains from a step on. Returns why it stopped at a checkpoint before the last, if it may have.
Launch = Callable[[int], str | None]


@dataclass
class _Launcher:
    job: Job
    config: RunConfig
    report: Report | None
    interrupted: Callable[[], bool]


class InProcess(_Launcher):
    @contextmanager
    def placed(self) -> Iterator[tuple[Launch, str]]:
        """A function that trains, and words for where it does."""
        device = local_device(self.config.device)
        keep_freed_memory()

        def launch(start: int) -> None:
            train(self.job, device, report=self.report, start=start, stop=lambda step: self.interrupted())

        yield launch, f"in this one process ({device.type})"


@dataclass
class OnCluster(_Launcher):
    def __post_init__(self) -> None:
        from orray.cluster import layout

        config = self.config
        self.demand = layout.demand_of(
            config.workers, config.min_workers, config.device, self.job.config.batch_size
        )
        self.kind = "GPU" if self.demand.gpu else "CPU"

    @contextmanager
    def placed(self) -> Iterator[tuple[Launch, str]]:
        from orray.cluster import reservation, trainer, worker

        def launch(start: int) -> str | None:
            inputs = [Dataset.index_uri(self.config.data)]
            attempt = worker.Attempt(self.job, inputs, start, self.config.collective_timeout, self.report)
            return trainer.fit(attempt, reserved, self.interrupted)

        self.since: float | None = None
        with reservation.Reservation(self.config.out, self.demand, self._wait) as reserved:
            yield launch, f"with {reserved.layout.workers} {self.kind} worker(s)"

    def _wait(self) -> None:
        room = f"room for {self.demand.least} {self.kind} worker(s) on the cluster"
        if self.interrupted():
            raise KeyboardInterrupt
        if self.since is None:
            self.since = time.monotonic()
            say(f"Waiting for {room}; see `ray status`.")
        if time.monotonic() - self.since > self.config.max_wait:
            raise OrrayError(
                f"After {self.config.max_wait:g} s there is still no {room}. Add nodes, lower --min-workers "
                "or raise --max-wait. The same command resumes the run."
            )
