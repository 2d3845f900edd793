"""Scores of classified clips, and the file that lists them.

Means are over the classes that occur in the truth, and a class that is never predicted has precision 0.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from orray.data.groups import grouped
from orray.evaluation.activity import average_precision
from orray.evaluation.class_files import LABELS, WHO, named, write_groups
from orray.evaluation.scores import count_pairs, per_class, plain, precision_and_recall, ratio

CLIPS = "clips.parquet"


@dataclass(frozen=True)
class Clip:
    """`truth` is a class index, or -1 where there is no label, and `probabilities` is (C,)."""

    case: str
    camera: str
    person: str
    start: float
    end: float
    truth: int
    probabilities: np.ndarray


def whole_cases(clips: Sequence[Clip]) -> list[Clip]:
    """One clip for each case of a single action, from the mean of its pieces, cameras and people."""
    cases = grouped(clips, lambda clip: clip.case)
    return [
        Clip(
            case,
            *("", ""),
            min(clip.start for clip in own),
            max(clip.end for clip in own),
            own[0].truth,
            np.mean([clip.probabilities for clip in own], 0),
        )
        for case, own in cases.items()
    ]


def score_clips(clips: Sequence[Clip], classes: Sequence[str]) -> dict[str, Any]:
    """`classes`, `metrics`, `by_class`, `by_case` and `confusion` (rows are the truth), ready for JSON."""
    truth, scores = np.array([clip.truth for clip in clips]), np.stack([clip.probabilities for clip in clips])
    confusion = count_pairs(truth, scores.argmax(1), len(classes))
    by_class = precision_and_recall(confusion) | {
        "f1": ratio(2 * confusion.diagonal(), confusion.sum(0) + confusion.sum(1)),
        "auprc": np.array(
            [average_precision(truth == index, column) for index, column in enumerate(scores.T)]
        ),
    }
    means = {name: np.nan_to_num(values[confusion.any(1)]).mean() for name, values in by_class.items()}
    right = defaultdict(list)
    for clip in clips:
        right[clip.case].append(clip.probabilities.argmax() == clip.truth)
    return {
        "classes": list(classes),
        "metrics": plain({"accuracy": ratio(confusion.trace(), len(clips))} | means),
        "by_class": per_class(classes, by_class),
        "by_case": {case: {"accuracy": float(np.mean(own))} for case, own in right.items()},
        "confusion": confusion.tolist(),
    }


def write_clips(uri: str, clips: Sequence[Clip], classes: Sequence[str]) -> None:
    """One row a clip. `probabilities` follows the order of the file's `classes`."""
    scores, about = (
        np.stack([clip.probabilities for clip in clips]),
        WHO | {"start": "float64", "end": "float64"},
    )
    probabilities = pa.FixedSizeListArray.from_arrays(scores.ravel(), len(classes))
    columns = [
        *([getattr(clip, name) for clip in clips] for name in about),
        named(np.array([clip.truth for clip in clips]), classes),
        named(scores.argmax(1), classes),
        probabilities,
    ]
    write_groups(uri, about | LABELS | {"probabilities": probabilities.type}, classes, [columns])
