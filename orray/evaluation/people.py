"""What each tracked person did and where, instant by instant, and the file that holds it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from orray import storage
from orray.evaluation.actions import file_notes, named
from orray.evaluation.activity import UNLABELLED

TIMELINES = "timelines.parquet"
NO_DATA = UNLABELLED
_TEXT, _NUMBER = pa.string(), pa.float32()
_COLUMNS = dict.fromkeys(("case", "camera", "person"), _TEXT) | {"time": pa.float64(), "truth": _TEXT}
_COLUMNS |= {"prediction": _TEXT} | dict.fromkeys(("confidence", "x", "y"), _NUMBER)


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
    """One row an instant, with classes by name and null for what is unknown; a row group for each person."""
    schema = pa.schema(_COLUMNS, file_notes(classes))
    with storage.writing(uri) as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for each in timelines:
            who = [pa.repeat(name, len(each.time)) for name in (each.case, each.camera, each.person)]
            labels = [named(indices, classes) for indices in (each.truth, each.prediction)]
            numbers = [
                pa.array(column, _NUMBER, mask=np.isnan(column))
                for column in (each.confidence, *each.place.T)
            ]
            writer.write_table(pa.table([*who, each.time, *labels, *numbers], schema=schema), len(each.time))


def read_people(uri: str, limit: int | None = None) -> Iterator[PersonTimeline]:
    """The first `limit` timelines, one at a time."""
    with storage.reading(uri) as file:
        parquet = pq.ParquetFile(file)
        classes = pa.array(json.loads(parquet.schema_arrow.metadata[b"classes"]), _TEXT)
        for group in range(parquet.num_row_groups)[:limit]:
            rows = parquet.read_row_group(group, use_threads=False)
            case, camera, person = (rows[name][0].as_py() for name in ("case", "camera", "person"))
            truth, prediction = (
                pc.index_in(rows[name], classes).fill_null(NO_DATA).to_numpy()
                for name in ("truth", "prediction")
            )
            time, confidence, *place = (rows[name].to_numpy() for name in ("time", "confidence", "x", "y"))
            yield PersonTimeline(
                case, camera, person, time, truth, prediction, confidence, np.stack(place, 1)
            )
