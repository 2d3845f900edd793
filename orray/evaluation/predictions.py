"""What a model says of one case, and the tables that hold it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orray import storage
from orray.evaluation.actions import Clip
from orray.evaluation.documents import FORMAT_VERSION, Document
from orray.evaluation.people import NO_DATA, PersonTimeline
from orray.evaluation.segments import segments
from orray.evaluation.text import as_csv

PROGRESS, MASKS = "progress.csv", "masks.csv"
FRAME = ("case", "camera", "time")
INTERVAL = ("case", "camera", "person", "start", "end", "label", "confidence")


class Thumbnail(NamedTuple):
    time: float
    jpeg: bytes


@dataclass(frozen=True)
class Prediction:
    """Of a case, one of its cameras or one of its people, at times (T,) that each last `period` seconds.

    A model fills in what it knows. Where there is no data, `labels` are -1 and numbers are NaN.
    """

    case: str
    camera: str
    time: np.ndarray
    period: float
    person: str = ""
    labels: np.ndarray | None = None  # (T,) places in the model's classes.
    confidence: np.ndarray | None = None  # (T,)
    probabilities: np.ndarray | None = None  # (T, classes)
    remaining: np.ndarray | None = None  # (T,) shares of the operation.
    masks: Sequence[Any] = ()  # (H, W) classes at each time, or the path that they were written to.
    shares: np.ndarray | None = None  # (classes,) of the masks' pixels.
    place: np.ndarray | None = None  # (T, 2) on the floor.
    clips: Sequence[Clip] = ()
    thumbnails: Sequence[Thumbnail] = ()

    @property
    def timeline(self) -> PersonTimeline:
        assert self.labels is not None and self.confidence is not None
        place = np.full((len(self.time), 2), np.nan, np.float32) if self.place is None else self.place
        who, truth = (self.case, self.camera, self.person), np.full(len(self.time), NO_DATA)
        return PersonTimeline(*who, self.time, truth, self.labels, self.confidence, place)

    def intervals(self, classes: Sequence[str]) -> Iterator[Document]:
        """Runs of one label, with their mean confidence. A span without data has None for both."""
        timeline, edges = self.timeline, np.r_[self.time, self.time[-1] + self.period].round(6).tolist()
        for label, start, stop in zip(*segments(timeline.prediction), strict=True):
            confidence = round(float(timeline.confidence[start:stop].mean()), 4)
            said = (None, None) if label == NO_DATA else (classes[label], confidence)
            row = (self.case, self.camera, self.person, edges[start], edges[stop], *said)
            yield dict(zip(INTERVAL, row, strict=True))


def write_intervals(folder: str, predictions: Sequence[Prediction], classes: Sequence[str]) -> None:
    intervals = [row for each in predictions for row in each.intervals(classes)]
    storage.write(
        storage.join(folder, "intervals.csv"), as_csv(INTERVAL, map(dict.values, intervals)).encode()
    )
    document = {"format_version": FORMAT_VERSION, "classes": list(classes), "intervals": intervals}
    storage.write(storage.join(folder, "intervals.json"), json.dumps(document, indent=1).encode())


def write_remaining(folder: str, predictions: Sequence[Prediction]) -> None:
    rows = (
        (each.case, each.camera, round(time, 6), None if np.isnan(share) else round(share, 6))
        for each in predictions
        for time, share in zip(each.time.tolist(), np.asarray(each.remaining).tolist(), strict=True)
    )
    storage.write(storage.join(folder, PROGRESS), as_csv((*FRAME, "remaining"), rows).encode())


def write_mask_list(folder: str, predictions: Sequence[Prediction]) -> None:
    rows = (
        (each.case, each.camera, round(time, 6), path)
        for each in predictions
        for time, path in zip(each.time.tolist(), each.masks, strict=True)
    )
    storage.write(storage.join(folder, MASKS), as_csv((*FRAME, "mask"), rows).encode())
