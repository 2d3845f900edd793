"""Action recognition: clips of tracked people to classes, and uncut tracks to a timeline for each person."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from orray.data.body import tracked
from orray.data.clip_source import ClipSource
from orray.data.dataset import Dataset, Interval
from orray.data.regimes import labelled_subset, subset_by_class
from orray.data.track_clips import are_cut, intervals_of, labelled_clips
from orray.data.tracks import TrackReader, Tracks
from orray.engine import hardware
from orray.engine.job import Job
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.actions import CLIPS, Clip, score_clips, whole_cases, write_clips
from orray.evaluation.people import TIMELINES, PersonTimeline, time_in_actions, write_people
from orray.evaluation.scores import plain, ratio
from orray.methods.actions import ActionClassifier
from orray.methods.base import Method
from orray.pipelines.finetuning.config import Assignment, FinetuneConfig, across_folds
from orray.pipelines.motion_start import MotionStart, built_on
from orray.pipelines.progress import say
from orray.pipelines.recognition import Recogniser, restored
from orray.pipelines.training import train_stage


@dataclass(frozen=True)
class Labelled:
    """A dataset's tracks with their `intervals`, and the `clips` of those. If `cut`, a case is one action."""

    tracks: Tracks
    intervals: list[list[Interval]]
    classes: list[str]
    clips: np.ndarray
    cut: bool

    @classmethod
    def read(cls, config: FinetuneConfig, dataset: Dataset, start: MotionStart) -> Labelled:
        tracks = Tracks.open(dataset.uri, config.body, start.body, tracked(dataset))
        intervals = intervals_of(dataset, tracks.recordings)
        classes = sorted({each.label for own in intervals for each in own})
        cut = are_cut(tracks, intervals)
        return cls(tracks, intervals, classes, labelled_clips(tracks, intervals, classes, cut), cut)

    def people(self, cases: Collection[str]) -> list[int]:
        wanted = set(cases)
        return [track for track, recording in enumerate(self.tracks.recordings) if recording.case in wanted]

    def clips_of(self, cases: Collection[str]) -> np.ndarray:
        return self.clips[np.isin(self.clips["track"], self.people(cases))]

    def subset(self, cases: Collection[str], share: float, seed: int) -> tuple[str, ...]:
        if not self.cut:
            return labelled_subset(cases, share, seed)
        shown = {each.case: each.label for track in self.people(cases) for each in self.intervals[track]}
        return subset_by_class(shown, share, seed)

    def recogniser(self, model: Method) -> Recogniser:
        return Recogniser(cast(ActionClassifier, model), TrackReader(self.tracks), self.classes)

    def classify(self, cases: Collection[str], model: Method) -> list[Clip]:
        clips = self.recogniser(model).clips(self.clips_of(cases))
        return whole_cases(clips) if self.cut else clips

    def validate(self, cases: Collection[str], model: Method) -> float:
        return score_clips(self.classify(cases, model), self.classes)["metrics"]["f1"]


@dataclass(frozen=True)
class Outcome:
    """One fold's test clips, and its timelines at `rate` instants a second, over all of the `classes`."""

    clips: list[Clip]
    timelines: list[PersonTimeline]
    rate: float
    classes: list[str]
    validation: float | None
    labelled_cases: int


def annotated(config: FinetuneConfig, dataset: Dataset) -> set[str]:
    """The cases in which a tracked person has a label."""
    config.check_batch(config.train.batch_size)
    if not (cases := {each.case for own in intervals_of(dataset, tracked(dataset)) for each in own}):
        raise OrrayError(f"No tracked person of {dataset.uri} has a label. Give its manifest labels.")
    return cases


def fit(work: Assignment, start: MotionStart) -> Outcome:
    """Train, or resume, one fold's model, and apply its last weights to the test cases."""
    config, fold, data = work.config, work.fold, Labelled.read(work.config, work.dataset, start)
    labelled = data.subset(fold.train, config.labels, config.seed)
    for cases, role in ((labelled, "training"), (fold.test, "test")):
        if not len(data.clips_of(cases)):
            raise OrrayError(
                f"No label of case {cases[0]!r}, or of any other {role} case, meets its person's track. "
                "Check that labels and tracks count seconds on one clock."
            )
    _warn(data, labelled, fold.test)
    _train(work, start, data, labelled)
    # On a cluster, this process need not have the GPU that the workers had.
    device = hardware.local_device("cpu" if config.device == "cpu" else "auto")
    model = restored(config, work.run.chosen()["method"]).to(device)
    recogniser, people = data.recogniser(model), [] if data.cut else data.people(fold.test)
    timelines = [recogniser.timeline(track, data.intervals[track]) for track in people]
    validation = work.run.last_row().get("validation")
    clips = data.classify(fold.test, model)
    return Outcome(clips, timelines, config.action.rate, data.classes, validation, len(labelled))


def _warn(data: Labelled, training: Sequence[str], test: Sequence[str]) -> None:
    """Of what lowers the scores, however well the model trains."""
    taught, tested = data.clips_of(training), data.clips_of(test)
    if untaught := [data.classes[label] for label in np.setdiff1d(tested["label"], taught["label"])]:
        say(f"No training clip shows {', '.join(map(repr, untaught))}, so such test clips count as wrong.")
    if data.cut and (divided := np.count_nonzero(np.bincount(taught["track"]) > 1)):
        longest = max(np.ptp(data.tracks.outlines[track].spans) for track in taught["track"])
        say(
            f"{divided:,} training track(s) are cut into clips of {data.tracks.config.seconds:g} s, so the "
            f"order of their parts is lost. To keep them whole, give --body.whole {np.ceil(longest):g}."
        )


def _train(work: Assignment, start: MotionStart, data: Labelled, cases: Sequence[str]) -> None:
    config, clips = work.config, data.clips_of(cases)
    # The model knows only the classes that it trains on.
    known, clips["label"] = np.unique(clips["label"], return_inverse=True)
    window = config.action.window or float(np.median(clips["end"] - clips["start"]))
    source = ClipSource(data.tracks, clips, window, config.distortion, config.train.batch_size, config.seed)
    classes = [data.classes[index] for index in known]
    method = partial(
        ActionClassifier, classes=classes, window=window, config=config.action, distortion=config.distortion
    )
    build = partial(built_on, start.encoder(source).requires_grad_(not config.frozen), method)
    validate = partial(data.validate, work.fold.val) if len(data.clips_of(work.fold.val)) else None
    job = Job(config.train, config.seed, build, source, work.run, validate, keeps_best=False)
    subject = f"a {config.network.name} on {len(clips):,} clips of {len(cases)} case(s)"
    train_stage(job, config, subject, "clips", work.report)


def score(outcomes: Sequence[Outcome], run: Run) -> dict[str, Any]:
    """Scores of all folds' test clips and instants together. Also writes the predictions."""
    classes, clips = outcomes[0].classes, [clip for outcome in outcomes for clip in outcome.clips]
    write_clips(run.path(CLIPS), clips, classes)
    scores = score_clips(clips, classes)
    if timelines := [timeline for outcome in outcomes for timeline in outcome.timelines]:
        write_people(run.path(TIMELINES), timelines, classes)
        scores["people"] = [time_in_actions(each, classes, outcomes[0].rate) for each in timelines]
        hits = np.concatenate([each.hits for each in timelines])
        scores["metrics"] |= plain({"frame_accuracy": ratio(hits.sum(), len(hits))})
    return scores | across_folds(outcomes)
