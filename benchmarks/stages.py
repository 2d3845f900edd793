"""Every pretraining method and fine-tuning stage, against the same model in a bare PyTorch loop.

The bare loop has its batches in memory, logs nothing, and is channels-last, with our precision and optimiser.
"""

from itertools import islice
from unittest import mock

import torch

import orray
from benchmarks.common import timed
from benchmarks.peak import flops, matmul_peak, precision
from benchmarks.rows import row
from benchmarks.shape import SEGMENTS
from orray.engine import hardware
from orray.engine.feed import batches
from orray.engine.job import Job
from orray.methods.base import Setting
from orray.methods.catalogue import METHODS

CPU = torch.device("cpu")


def methods(bench):
    """Small is the laptop recipe on simulated data. Large has wider views, of the kitchen where it can."""
    for name, method in METHODS.items():
        recipe = "video-small" if method.takes == "clips" else "frames-small"
        for size, segment in bench.sizes(("small", 2), ("large", 1)):
            data, larger = bench.rooms, {"views.size": 64}
            if method.track == "progress":
                data = bench.trials
            elif method.track == "mesh":
                data, recipe, larger = bench.tracks, "mesh-pretrain", {"batch_size": 128}
            elif size == "large":
                data = bench.dataset()
            settings = _length(bench, segment) | (larger if size == "large" else {})
            (job,) = _jobs(bench, orray.pretrain, data, recipe=recipe, method=name, **settings)
            yield _race(f"pretrain `--method {name}`, {size}", job)


def finetuning(bench):
    """Large has four times the recipe's batch."""
    for data, recipe, stages in (
        (
            bench.rooms,
            "activity-small",
            {"train": ("the clip encoder", 16, 4), "temporal": ("the Bi-GRU", 32, 16)},
        ),
        (bench.rooms, "segmentation-small", {"train": ("DeepLab", 4, 4)}),
        (bench.tracks, "mesh-action", {"train": ("the default action network", 32, 4)}),
        (bench.tracks, "mesh-paper", {"train": ("the paper's Mixer", 32, 4)}),
    ):
        for scale in bench.sizes(1, 4):
            settings = {
                stage: _length(bench, segment // scale) | {"batch_size": batch * scale}
                for stage, (_, batch, segment) in stages.items()
            }
            jobs = _jobs(bench, orray.finetune, data, recipe=recipe, **settings)
            for (title, batch, _), job in zip(stages.values(), jobs, strict=True):
                yield _race(f"finetune, {title}, batch {batch * scale}", job)


def _length(bench, segment):
    """A segment to warm up, and then the timed ones."""
    segment = 1 if bench.smoke else segment
    return {"steps": (1 + SEGMENTS) * segment, "log_every": segment, "checkpoint_every": 1000}


def _jobs(bench, command, data, **settings):
    """Run a command, and return what it gave the training loop."""
    with mock.patch.object(Job, "__init__", autospec=True, side_effect=Job.__init__) as made:
        bench.call(command, data, **settings)
    return [call.args[0] for call in made.call_args_list]


def _race(title, job):
    ours = [entry["samples_per_second"] for entry in job.run.metrics() if "samples_per_second" in entry][1:]
    with mock.patch("orray.models.temporal.run_grus", _pytorchs_grus):
        theirs, arithmetic = _bare(job)
    peak = job.config.batch_size * matmul_peak("cpu") / arithmetic
    return row(f"{title}, against a bare loop", ours, theirs, "samples/s", "segments", peak=peak)


def _pytorchs_grus(grus, inputs):
    return [gru(each)[0] for gru, each in zip(grus, inputs, strict=True)]


def _bare(job):
    """Samples a second in each segment, and the FLOPs of the last step."""
    config, lanes = job.config, range(job.config.batch_size)
    inputs = list(batches(job.source.windows(range(job.steps), lanes), CPU))
    method = job.build(Setting(config.batch_size, lanes, job.steps, job.source.steps_per_epoch))
    hardware.place(method, CPU)
    optimizer = config.optimizer.build(weight for weight in method.parameters() if weight.requires_grad)
    mixed = torch.autocast("cpu", enabled=config.precision != "fp32" and precision("cpu") == torch.bfloat16)
    steps = enumerate(inputs)

    def segment():
        for step, batch in islice(steps, config.log_every):
            with mixed:
                loss = method(batch, step)["loss"]
            loss.backward()
            with mixed:
                optimizer.step()
            optimizer.zero_grad()

    rates = [config.batch_size * config.log_every / each for each in timed(segment, SEGMENTS, 1)[1]]
    return rates, flops(lambda: method(inputs[-1], job.steps - 1)["loss"])
