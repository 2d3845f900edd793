"""A fine-tuned network's predictions as the evidence of an HSMM."""

import hashlib
from collections.abc import Sequence

import numpy as np

from orray import storage
from orray.data.timelines import Clock
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.activity import PREDICTIONS, stream_timelines
from orray.evaluation.documents import read_summary
from orray.pipelines.segmenting.results import Segmented
from orray.pipelines.segmenting.splitting import Roles, assign_roles
from orray.pipelines.segmenting.study import Study
from orray.temporal.hsmm import HSMM


class Smoothing:
    def __init__(self, study: Study, source: str) -> None:
        config, run, summary = study.config, Run(source), read_summary(source)
        if config.observables:
            raise OrrayError("Give --smooth or --observables, not both.")
        if summary.get("task") != "activity" or "temporal.rate" not in run.settings():
            raise OrrayError(f"{source} is not a run of `orray finetune` on activities.")
        if summary["dataset"]["fingerprint"] != study.dataset.index.fingerprint:
            raise OrrayError(f"{source} was trained on other data than {study.dataset.uri}.")
        if run.settings()["cross_validate"] != config.cross_validate:
            raise OrrayError(
                f"Give --cross-validate only if {source} had it, so that both test the same cases."
            )
        self.study, self.classes, self.rate = study, summary["classes"], run.settings()["temporal.rate"]
        self.timelines = list(stream_timelines(run.path(PREDICTIONS)))
        self.folds = assign_roles(config, study.dataset, study.intervals, study.intervals)
        self.name, self.seen = f"HSMM on a network from {summary['init']}", set(run.origin()["cases"])
        self.stamp = predictions_stamp(run)

    def fit(self, roles: Roles, folder: str) -> tuple[HSMM, list[Segmented]]:
        """Transitions and durations from a fold's labels, and its test cases as they smooth them."""
        study, graph, labels = self.study, self.study.activities(roles), []
        for name in roles.labelled:
            starts, ends = zip(*((each.start, each.end) for each in study.intervals[name]), strict=True)
            instants = Clock(self.rate, 0, causal=True).between(min(starts), max(ends))
            labels.append(study.labels(name, instants / self.rate, graph))
        model = HSMM(graph, rate=self.rate, **study.config.model.model_dump())
        model.fit(None, [*map(len, labels)], np.concatenate(labels))
        segmented = []
        for timeline in (each for each in self.timelines if each.case in roles.test):
            evidence = network_evidence(model, self.classes, timeline.probabilities)
            segmented.append(study.segment(model, timeline.case, timeline.time, evidence))
        return model, segmented


def predictions_stamp(run: Run) -> str:
    return hashlib.sha256(storage.read(run.path(PREDICTIONS))).hexdigest()


def network_evidence(model: HSMM, classes: Sequence[str], likeliest: np.ndarray) -> np.ndarray:
    """From (T, classes) that are 0 but for each step's likeliest class, which is all that a run stores."""
    rest = (1 - likeliest.max(1, keepdims=True)).clip(0) / max(1, len(classes) - 1)  # The others share it.
    own = np.equal.outer(classes, model.graph.names)
    return model.classifier_evidence(np.where(likeliest > 0, likeliest, rest) @ own)
