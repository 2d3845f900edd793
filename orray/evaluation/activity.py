"""Scores of activity timelines, and the file of predictions.

Unlabelled frames are cut out before anything is counted. Frames and segments are pooled over timelines,
and the edit score is their mean. mAP is the mean over the classes that occur in the truth.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from orray.data.activities import UNLABELLED
from orray.errors import OrrayError
from orray.evaluation.class_files import LABELS, named, numbered, read_groups, write_groups
from orray.evaluation.scores import count_pairs, defined_mean, per_class, plain, precision_and_recall, ratio
from orray.evaluation.segments import OVERLAPS, edit_score, hits, segments

PREDICTIONS = "predictions.parquet"


@dataclass
class Timeline:
    """One pass over a case. Several, such as one for each camera, may share the case's name."""

    case: str
    time: np.ndarray
    """(T,) seconds, rising."""
    truth: np.ndarray
    """(T,) class indices, or -1 where there is no label."""
    probabilities: np.ndarray
    """(T, C)"""

    @property
    def prediction(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    def check(self, classes: int) -> None:
        frames = len(self.time)
        if self.truth.shape != (frames,) or self.probabilities.shape != (frames, classes):
            raise OrrayError(
                f"Case {self.case!r} has {frames} times and {classes} classes, but labels of shape "
                f"{self.truth.shape} and probabilities of shape {self.probabilities.shape}."
            )
        if self.truth.dtype.kind not in "iu" or ((self.truth < UNLABELLED) | (self.truth >= classes)).any():
            raise OrrayError(f"The labels of case {self.case!r} must be integers from -1 to {classes - 1}.")
        if not np.isfinite(self.probabilities).all():
            raise OrrayError(f"The probabilities of case {self.case!r} are not finite. Did training diverge?")


def average_precision(positive: np.ndarray, score: np.ndarray) -> float:
    """The mean, over the positives among (N,) frames, of the precision at their score. NaN without any."""
    if not positive.any():
        return np.nan
    # Sorting values is several times faster than sorting indices, and searching them settles ties.
    everyone, wanted = np.sort(score), np.sort(score[positive])
    accepted, right = (len(ranked) - np.searchsorted(ranked, wanted) for ranked in (everyone, wanted))
    return float(np.mean(right / accepted))


class _Tally:
    """The counts of one timeline's labelled frames."""

    def __init__(self, timeline: Timeline, classes: int) -> None:
        labelled = timeline.truth != UNLABELLED
        self.truth = timeline.truth[labelled].astype(np.int64)
        self.probabilities = timeline.probabilities[labelled]
        prediction = self.probabilities.argmax(1)
        true, found = segments(self.truth), segments(prediction)
        self.confusion = count_pairs(self.truth, prediction, classes)
        self.edit = edit_score(true, found)
        self.hits = hits(true, found, classes)
        self.segments = np.bincount(np.r_[true.label, found.label], minlength=classes)


def _pool(tallies: Sequence[_Tally], classes: Sequence[str]) -> dict[str, Any]:
    truth = np.concatenate([tally.truth for tally in tallies])
    scores = np.concatenate([tally.probabilities for tally in tallies])
    ap = np.array([average_precision(truth == index, scores[:, index]) for index in range(len(classes))])
    confusion = np.sum([tally.confusion for tally in tallies], 0)
    claimed = dict(zip(OVERLAPS, np.sum([tally.hits for tally in tallies], 0), strict=True))
    counted = np.sum([tally.segments for tally in tallies], 0)
    metrics = {
        "accuracy": ratio(confusion.trace(), confusion.sum()),
        "map": defined_mean(ap),
        "edit": defined_mean([tally.edit for tally in tallies]),
    } | {name: ratio(2 * hit.sum(), counted.sum()) for name, hit in claimed.items()}
    by_class = {"ap": ap} | precision_and_recall(confusion) | {"f1": ratio(2 * claimed["f1"], counted)}
    return {
        "classes": list(classes),
        "metrics": plain(metrics),
        "by_class": per_class(classes, by_class),
        "confusion": confusion.tolist(),
    }


def score_timelines(timelines: Sequence[Timeline], classes: Sequence[str]) -> dict[str, Any]:
    """`classes`, `metrics`, `by_class`, `by_case` and `confusion` (rows are the truth), ready for JSON."""
    cases: dict[str, list[_Tally]] = defaultdict(list)
    for timeline in timelines:
        timeline.check(len(classes))
        tallies = cases[timeline.case]
        if (timeline.truth != UNLABELLED).any():
            tallies.append(_Tally(timeline, len(classes)))
    if not any(cases.values()):
        raise OrrayError("There is nothing to score: no frame of these cases has a label.")
    scores = _pool([tally for tallies in cases.values() for tally in tallies], classes)
    by_case = {
        case: _pool(tallies, classes)["metrics"] if tallies else dict.fromkeys(scores["metrics"])
        for case, tallies in cases.items()
    }
    return scores | {"by_case": by_case}


def write_timelines(uri: str, timelines: Sequence[Timeline], classes: Sequence[str]) -> None:
    """One row a frame: case, time, truth (null if unlabelled), prediction, confidence."""
    for timeline in timelines:
        timeline.check(len(classes))
    groups = (
        [
            pa.repeat(each.case, len(each.time)),
            each.time.astype(np.float64),
            named(each.truth, classes),
            named(each.prediction, classes),
            each.probabilities.max(1).astype(np.float32),
        ]
        for each in timelines
        if len(each.time)
    )
    write_groups(
        uri, {"case": "string", "time": "float64", **LABELS, "confidence": "float32"}, classes, groups
    )


def stream_timelines(uri: str, limit: int | None = None) -> Iterator[Timeline]:
    """The first `limit` timelines, one at a time. Classes that were not predicted come back as 0."""
    for rows, classes in read_groups(uri, limit):
        truth, prediction = (numbered(rows[name], classes) for name in LABELS)
        probabilities = np.zeros((len(rows), len(classes)), np.float32)
        probabilities[np.arange(len(rows)), prediction] = rows["confidence"].to_numpy()
        yield Timeline(rows["case"][0].as_py(), rows["time"].to_numpy(), truth, probabilities)
