"""What each tracked person did and where, instant by instant, and the file that holds it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from orray.data.activities import UNLABELLED
from orray.evaluation.class_files import LABELS, WHO, named, numbered, read_groups, write_groups

TIMELINES = "timelines.parquet"
NO_DATA = UNLABELLED
_NUMBERS = dict.fromkeys(("confidence", "x", "y"), "float32")


@dataclass(frozen=True)
class PersonTimeline:
    """Evenly spaced `time` (T,), from a person's first sight to the last.

    `truth` and `prediction` (T,) are class indices; -1 stands for no label and for no data. `place` (T, 2)
    is on the floor as seen from above. It and `confidence` (T,) are NaN where they are unknown.
    """

    case: str
    camera: str
    person: str
    time: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    confidence: np.ndarray
    place: np.ndarray

    @property
    def hits(self) -> np.ndarray:
        """Whether the prediction is right, at each instant that is both seen and labelled."""
        return (self.truth == self.prediction)[(self.truth != UNLABELLED) & (self.prediction != NO_DATA)]


def time_in_actions(timeline: PersonTimeline, classes: Sequence[str], rate: float) -> dict[str, Any]:
    """Who this is, their `seconds` in each class, and those for which there is `no_data`."""
    no_data, *seconds = (np.bincount(timeline.prediction + 1, minlength=len(classes) + 1) / rate).tolist()
    who = {"case": timeline.case, "camera": timeline.camera, "person": timeline.person}
    return who | {"seconds": dict(zip(classes, seconds, strict=True)), "no_data": no_data}


def write_people(uri: str, timelines: Sequence[PersonTimeline], classes: Sequence[str]) -> None:
    """One row an instant, with null for what is unknown; a row group for each person."""
    groups = (
        [
            *(pa.repeat(name, len(each.time)) for name in (each.case, each.camera, each.person)),
            each.time,
            *(named(indices, classes) for indices in (each.truth, each.prediction)),
            *(pa.array(it, pa.float32(), mask=np.isnan(it)) for it in (each.confidence, *each.place.T)),
        ]
        for each in timelines
    )
    write_groups(uri, WHO | {"time": "float64"} | LABELS | _NUMBERS, classes, groups)


def read_people(uri: str, limit: int | None = None) -> Iterator[PersonTimeline]:
    """The first `limit` timelines, one at a time."""
    for rows, classes in read_groups(uri, limit):
        case, camera, person = (rows[name][0].as_py() for name in WHO)
        truth, prediction = (numbered(rows[name], classes) for name in LABELS)
        time, confidence, *place = (rows[name].to_numpy() for name in ("time", *_NUMBERS))
        yield PersonTimeline(case, camera, person, time, truth, prediction, confidence, np.stack(place, 1))
