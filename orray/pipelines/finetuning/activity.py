"""Activity recognition: an encoder's features and sensors, through a GRU, to a timeline for each case."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import torch

from orray.data.activities import UNLABELLED, Track, classes_of, intervals_by_case
from orray.data.channels import cases_with_channels, choose_channels, read_channels
from orray.data.dataset import Dataset, Interval, Recording
from orray.data.excerpts import Excerpts
from orray.data.regimes import labelled_subset
from orray.engine import hardware
from orray.engine.job import Job
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.activity import PREDICTIONS, Timeline, score_timelines, write_timelines
from orray.evaluation.scores import widen
from orray.methods.base import Method
from orray.methods.timeline import Legend, TimelineClassifier
from orray.models.temporal import Scaler
from orray.pipelines.finetuning.config import Assignment, FinetuneConfig, across_folds
from orray.pipelines.finetuning.encoder_stage import image_features
from orray.pipelines.finetuning.features import FeatureStore, joined
from orray.pipelines.start import Start
from orray.pipelines.training import train_stage


@dataclass(frozen=True)
class Case:
    """Times (T,) and raw inputs (T, width): image features, then channels, with NaN for missing."""

    name: str
    time: np.ndarray
    inputs: torch.Tensor
    intervals: list[Interval]

    @property
    def is_labelled(self) -> bool:
        return bool((self.truth(sorted({each.label for each in self.intervals})) != UNLABELLED).any())

    def truth(self, classes: Sequence[str]) -> np.ndarray:
        return Track.of(self.intervals, classes).at(self.time)


@dataclass(frozen=True)
class Outcome:
    """One fold's test timelines, over `classes`."""

    timelines: list[Timeline]
    classes: list[str]
    validation: float | None
    labelled_cases: int


def annotated(config: FinetuneConfig, dataset: Dataset) -> set[str]:
    """The cases that have activity labels and every input."""
    temporal, cases = config.temporal, set(intervals_by_case(dataset))
    if not cases:
        raise OrrayError(f"{dataset.uri} has no activity labels. Give its manifest a label column.")
    if temporal.members > temporal.batch_size:
        raise OrrayError(
            f"{temporal.members} networks cannot share a batch of {temporal.batch_size}. "
            "Raise --temporal.batch-size."
        )
    if config.image_inputs:
        cases &= {video.case for video in dataset.select(config.image_inputs)}
    if "sensors" in config.inputs:
        cases &= cases_with_channels(dataset.select(("sensors",)), temporal.channels)
    if not cases:
        raise OrrayError(f"No case of {dataset.uri} has both labels and {' and '.join(config.inputs)}.")
    return cases


def fit(work: Assignment, start: Start) -> Outcome:
    """Run, or resume, the stages of one fold, and predict its test cases."""
    config, intervals = work.config, intervals_by_case(work.dataset)
    labelled = labelled_subset(work.fold.train, config.labels, config.seed)
    channels: tuple[str, ...] = ()
    if "sensors" in config.inputs:
        channels = choose_channels(_tables(work.dataset, labelled), config.temporal.channels)
    store = image_features(work, start, intervals, labelled) if config.image_inputs else None

    def read(names: Sequence[str]) -> Iterator[Case]:
        for name in names:
            videos = store.videos(name) if store else []
            for seen in [videos] if config.temporal.fuse or not videos else [[video] for video in videos]:
                yield _read_case(work, name, store, seen, channels, intervals[name])

    model = _train(work, read(labelled), read(work.fold.val), classes_of(intervals, labelled), channels)
    state = work.run.chosen()
    model.load_state_dict(state["method"])
    hardware.place(model.eval(), hardware.local_device(_here(config).device))
    classes = list(classes_of(intervals, labelled + work.fold.test))
    timelines = [_predict(model, case, classes) for case in read(work.fold.test)]
    return Outcome(timelines, classes, state["best"] if np.isfinite(state["best"]) else None, len(labelled))


def score(outcomes: Sequence[Outcome], run: Run) -> dict[str, Any]:
    """Scores of all folds' test instants together. Also writes the predictions."""
    classes = sorted({name for outcome in outcomes for name in outcome.classes})
    timelines = []
    for outcome in outcomes:
        indices = np.array([*map(classes.index, outcome.classes), UNLABELLED])
        timelines += [
            Timeline(
                each.case,
                each.time,
                indices[each.truth],
                widen(each.probabilities, outcome.classes, classes),
            )
            for each in outcome.timelines
        ]
    write_timelines(run.path(PREDICTIONS), timelines, classes)
    return score_timelines(timelines, classes) | across_folds(outcomes)


def _tables(dataset: Dataset, cases: Sequence[str]) -> list[Recording]:
    return [table for table in dataset.select(("sensors",)) if table.case in cases]


def _read_case(
    work: Assignment,
    name: str,
    store: FeatureStore | None,
    videos: list[Recording],
    channels: tuple[str, ...],
    intervals: list[Interval],
) -> Case:
    """The case as `videos` and its sensors show it."""
    dataset, clock = work.dataset, work.config.temporal.clock
    cameras = [store.read(video) for video in videos] if store else []
    if videos and not work.config.temporal.fuse:
        intervals = [each for each in intervals if each.camera in ("", videos[0].camera)]
    tables = [
        read_channels(dataset.uri, each, channels, clock)
        for each in (_tables(dataset, [name]) if channels else [])
    ]
    time, inputs = joined(work.config.temporal, cameras, tables)
    return Case(name, time, torch.from_numpy(inputs), intervals)


def _train(
    work: Assignment,
    training: Iterable[Case],
    validation: Iterable[Case],
    classes: tuple[str, ...],
    channels: tuple[str, ...],
) -> TimelineClassifier:
    """Bring the GRU's stage to its end. Returns a model of the right shape for its checkpoints."""
    config, temporal, cases = work.config, work.config.temporal, list(training)
    if not any(case.is_labelled for case in cases):
        raise OrrayError(
            f"No label of case {cases[0].name!r}, or of any other training case, falls on an instant of its "
            "recordings. Check that both count seconds on one clock, or raise --temporal.rate."
        )
    width = cases[0].inputs.shape[1]
    legend = Legend(classes, channels, [part for part in (width - len(channels), len(channels)) if part])
    scaler = Scaler(width, temporal.per_case, temporal.causal)
    scaler.fit([case.inputs for case in cases])
    inputs = [case.inputs.copy_(scaler(case.inputs)).numpy() for case in cases]  # In place: cases are large.
    labels = [case.truth(classes) for case in cases]
    source = Excerpts(inputs, labels, temporal.window, temporal.warp, temporal.batch_size, config.seed)
    held = [case for case in validation if case.is_labelled]
    validate = partial(_validate, held, temporal.choose_by) if held else None
    job = Job(
        temporal,
        config.seed,
        lambda _: TimelineClassifier(temporal, legend, scaler),
        source,
        work.run,
        validate,
    )
    subject = (
        f"a {'causal ' if temporal.causal else 'Bi-'}GRU on {len({case.name for case in cases})} case(s)"
    )
    train_stage(job, _here(config), subject, "excerpts", work.report)
    return TimelineClassifier(temporal, legend, scaler)


def _here(config: FinetuneConfig) -> FinetuneConfig:
    """A GRU's step takes less time than workers need to agree on it, so this process runs it, GPU or not."""
    device = "auto" if config.engine == "ray" and config.device == "cuda" else config.device
    return config.model_copy(update={"engine": "local", "device": device})


def _validate(cases: list[Case], metric: str, method: Method) -> float:
    model = cast(TimelineClassifier, method)
    classes = sorted({*model.legend.classes, *(each.label for case in cases for each in case.intervals)})
    return score_timelines([_predict(model, case, classes) for case in cases], classes)["metrics"][metric]


def _predict(model: TimelineClassifier, case: Case, classes: list[str]) -> Timeline:
    probabilities = widen(model.predict(case.inputs).numpy(), model.legend.classes, classes)
    return Timeline(case.name, case.time, case.truth(classes), probabilities)
