"""What the commands that train have in common: their settings, and a stage that outlasts faults."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from orray import storage
from orray.config import Config, Engine, Uri
from orray.data.body import BodyConfig
from orray.data.distortions import DistortionConfig
from orray.data.transforms import ViewConfig
from orray.engine.hardware import DeviceName
from orray.engine.job import Job
from orray.engine.loop import Report
from orray.engine.run import Run
from orray.errors import Lost, OrrayError
from orray.models.encoders import EncoderConfig
from orray.models.motion import NetworkConfig
from orray.pipelines import interrupts, placement
from orray.pipelines.launchers import InProcess, OnCluster
from orray.pipelines.progress import following, say
from orray.pipelines.sources import Source

ASKING_SECONDS = 1


class RunConfig(Config):
    data: Uri
    """The dataset."""
    out: Uri
    """The run directory. The same command with the same --out resumes."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes the initial weights, the batches and every other draw."""
    workers: PositiveInt | None = None
    """Training processes: by default one for each GPU, or else two."""
    min_workers: PositiveInt | None = None
    """The fewest to train with while a cluster is short of nodes: by default half of --workers."""
    retries: NonNegativeInt = 5
    """Restarts in a row, after lost workers or storage, that may pass without a new checkpoint."""
    collective_timeout: PositiveFloat = Field(900, le=10**6)
    """Seconds that workers wait for one another before they restart."""
    max_wait: PositiveFloat = 86_400
    """Seconds to wait for room on a cluster."""
    engine: Engine = "ray"
    device: DeviceName = "auto"
    """With auto, GPUs if there are any."""
    init: Source = "scratch"
    """The encoder's first weights: scratch, imagenet, kinetics, a run, a file or hf:OWNER/NAME."""
    kinetics: Source | None = None
    """A copy of I3D's Kinetics weights, for --init kinetics. Without one, inflated ImageNet stands in."""
    encoder: EncoderConfig = EncoderConfig()
    views: ViewConfig = ViewConfig()
    body: BodyConfig = BodyConfig()
    network: NetworkConfig = NetworkConfig()
    distortion: DistortionConfig = DistortionConfig()

    @model_validator(mode="after")
    def _has_a_range_of_workers(self) -> Self:
        if self.workers and self.min_workers and self.min_workers > self.workers:
            raise ValueError("--min-workers cannot be above --workers")
        return self

    @property
    def channels(self) -> int:
        """Of the encoder's input; 0 if there are no images, and so no encoder."""
        return 1

    def check_batch(self, batch_size: int) -> None:
        if (workers := self.workers or self.min_workers or 1) > batch_size:
            raise OrrayError(f"{workers} workers cannot share a batch of {batch_size}.")


def train_stage(job: Job, config: RunConfig, subject: str, unit: str, report: Report | None = None) -> None:
    """Bring a job to its last step on the chosen engine, with a progress line in `unit`s a second.

    After a fault that is not the user's, it goes back to the last whole checkpoint and tries again.
    """
    if (furthest := job.run.rewind()) == job.steps:
        return
    with placement.cluster(config.engine), interrupts.deferred() as interrupted:
        launcher = (InProcess if config.engine == "local" else OnCluster)(job, config, report, interrupted)
        failures = 0
        start: int | None = furthest  # None until the run is rewound again, which may fail too.
        while not interrupted():
            try:
                if (start := job.run.rewind() if start is None else start) == job.steps:
                    return
                with launcher.placed() as (launch, where):
                    say(f"{f'Resuming from step {start}:' if start else 'Training'} {subject}, {where}.")
                    with following(job.run, job.steps, job.config.batch_size, unit):
                        reason = launch(start)
                if not reason or interrupted() or job.run.step() == job.steps:
                    return
                say(f"Restarting: {reason}.")
            except (Lost, storage.Unavailable) as error:
                if (step := _stored_step(job.run, interrupted)) > furthest and start is not None:
                    failures, furthest = 0, step
                if (failures := failures + 1) > config.retries:
                    raise type(error)(
                        f"Gave up after {failures} failure(s) with no new checkpoint. {error} "
                        "The same command resumes the run."
                    ) from error
                say(f"Restarting: {str(error)[0].lower()}{str(error)[1:]}")
            start = None


def _stored_step(run: Run, interrupted: Callable[[], bool]) -> int:
    """Or 0, if storage stays down. Once an outage has passed its deadline, each request fails at once."""
    deadline = time.monotonic() + storage.patience()
    while True:
        with suppress(storage.Unavailable):
            return run.step()
        if interrupted() or time.monotonic() > deadline:
            return 0
        time.sleep(ASKING_SECONDS)
