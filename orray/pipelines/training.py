"""What the commands that train have in common: their settings, a stage's launch, and the summary."""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pydantic import Field, PositiveInt

import orray
from orray.config import Config, Engine, Uri
from orray.data.body import BodyConfig
from orray.data.dataset import Dataset
from orray.data.distortions import DistortionConfig
from orray.data.transforms import ViewConfig
from orray.engine.allocator import keep_freed_memory
from orray.engine.hardware import DeviceName, local_device
from orray.engine.job import Job
from orray.engine.loop import Report, train
from orray.errors import OrrayError
from orray.models.encoders import EncoderConfig
from orray.models.motion import NetworkConfig
from orray.pipelines import placement
from orray.pipelines.progress import following, say
from orray.pipelines.sources import Source


class RunConfig(Config):
    data: Uri
    """The dataset."""
    out: Uri
    """The run directory. The same command with the same --out resumes."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes the initial weights, the batches and every other draw."""
    workers: PositiveInt | None = None
    """Training processes: by default one for each GPU, or else two."""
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

    @property
    def channels(self) -> int:
        """Of the encoder's input; 0 if there are no images, and so no encoder."""
        return 1

    def check_batch(self, batch_size: int) -> None:
        if (self.workers or 1) > batch_size:
            raise OrrayError(f"{self.workers} workers cannot share a batch of {batch_size}.")


def train_stage(job: Job, config: RunConfig, subject: str, unit: str, report: Report | None = None) -> None:
    """Bring a job to its last step on the chosen engine, with a progress line in `unit`s a second."""
    if job.run.step() >= job.steps:
        return
    start = job.run.rewind()
    with _launcher(config, job.config.batch_size) as (launch, where):
        say(f"{f'Resuming from step {start}:' if start else 'Training'} {subject}, {where}.")
        with following(job.run, job.steps, job.config.batch_size, unit):
            launch(job, report=report)


@contextmanager
def _launcher(config: RunConfig, batch_size: int) -> Iterator[tuple[Callable[..., None], str]]:
    """A function that runs a job, and words for where it does."""
    if config.engine == "local":
        device = local_device(config.device)
        keep_freed_memory()
        yield partial(train, device=device), f"in this one process ({device.type})"
        return
    with placement.cluster():
        from orray.cluster import nodes, trainer

        nodes.check_shared(config.out, [Dataset.index_uri(config.data)])
        layout = nodes.layout(config.workers, config.device, batch_size)
        kind = "GPU" if layout.gpu else "CPU"
        if layout.waits:
            say(f"Waiting for room for {layout.workers} {kind} worker(s) on the cluster; see `ray status`.")
        yield partial(trainer.fit, layout=layout), f"with {layout.workers} {kind} worker(s)"


def provenance(dataset: Dataset) -> dict[str, Any]:
    """The part of a summary that says what made it."""
    versions = {"orray": orray.__version__, "python": platform.python_version()}
    for package in ("torch", "ray"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    source = {"uri": dataset.uri, "fingerprint": dataset.index.fingerprint, "simulated": dataset.simulated}
    return {"versions": versions, "dataset": source | {"ingest": dataset.index.ledger.settings}}
