"""What a pretraining run learns from and is judged by. Each track has a function that gathers it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orray.data.dataset import Dataset
from orray.data.plan import Plan
from orray.data.reader import ShardSource, usual_period
from orray.engine.job import Job, Source
from orray.methods.base import Method
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.probe import Probe


@dataclass(frozen=True)
class Material:
    """`cases` are those that the weights will have seen, and `unit` is the name of a batch's members.

    `assess` gives figures of the finished job; its `validation` is what a sweep compares.
    """

    source: Source
    cases: list[str]
    unit: str
    validate: Callable[[Method], float] | None = None
    keeps_best: bool = False
    assess: Callable[[Job], dict[str, Any]] = lambda job: {}


def pairs(config: PretrainConfig, dataset: Dataset) -> Material:
    """Frames or clips of intensity and depth."""
    sampling = config.method.sampling(config.views)
    recordings = dataset.select(sampling.streams, "train")
    plan = Plan(recordings, sampling, config.batch_size, config.seed, usual_period(dataset.uri, recordings))
    source, cases = ShardSource(dataset.uri, plan), sorted({recording.case for recording in recordings})
    source.check()
    if not config.probe:
        return Material(source, cases, "pairs")
    probe = Probe.of(dataset, config.whole_samples, config.probe)
    return Material(source, cases, "pairs", probe, assess=_last_probe)


def _last_probe(job: Job) -> dict[str, Any]:
    return dict.fromkeys(("probe", "validation"), job.run.last_row()["validation"])
