"""Each tracked person's timeline and path across the room, on axes that the people of a case share."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from orray.data.activities import UNLABELLED
from orray.evaluation.people import NO_DATA, PersonTimeline
from orray.evaluation.pictures import STRIP_COLUMNS, strip

PATH_POINTS = 2000
PLAN = np.array([300, 200])  # The size of a room's picture, in its own units.
MARGIN = 1.15


def draw_scenes(timelines: Iterable[PersonTimeline]) -> Iterator[dict[str, Any]]:
    """One for each case and camera."""
    for (case, camera), group in groupby(timelines, lambda each: (each.case, each.camera)):
        people = list(group)
        first, last = min(each.time[0] for each in people), max(each.time[-1] for each in people)
        places = np.concatenate([each.place for each in people])
        room = _Room(known) if len(known := places[np.isfinite(places).all(1)]) else None
        drawn = [
            {"person": each.person, "paths": room.paths(each) if room else {}}
            | _strips(each, np.linspace(first, last, STRIP_COLUMNS))
            for each in people
        ]
        yield {"case": case, "camera": camera, "first": first, "last": last, "room": room, "people": drawn}


def _strips(timeline: PersonTimeline, columns: np.ndarray) -> dict[str, str | None]:
    rows = np.interp(columns, timeline.time, np.arange(len(timeline.time)), -1, -1).round().astype(int)
    truth, prediction = (np.append(labels, NO_DATA)[rows] for labels in (timeline.truth, timeline.prediction))
    return {"truth": strip(truth) if (truth != UNLABELLED).any() else None, "prediction": strip(prediction)}


class _Room:
    """The floor around (N, 2) places. A few stray ones are left outside, or they would shrink the rest."""

    def __init__(self, places: np.ndarray) -> None:
        low, high = np.percentile(places, [0.1, 99.9], axis=0)
        self.middle, self.scale = (low + high) / 2, 1 / (MARGIN * ((high - low) / PLAN).max() or 1)
        self.size, self.extent = PLAN.tolist(), (PLAN / self.scale).tolist()

    def paths(self, timeline: PersonTimeline) -> dict[int, str]:
        """An SVG path for each predicted class. Nothing is drawn across a gap."""
        known = np.isfinite(timeline.place).all(1)
        kept = np.flatnonzero(known)[:: -(-len(known) // PATH_POINTS)]
        points = (timeline.place[kept] - self.middle) * [self.scale, -self.scale] + PLAN / 2
        joined = np.r_[False, np.diff(np.cumsum(~known)[kept]) == 0]
        paths: dict[int, str] = {}
        before, last = "", NO_DATA
        for (x, y), label, joins in zip(points, timeline.prediction[kept].tolist(), joined, strict=False):
            here = f"{x:.0f} {y:.0f}"
            move = "" if joins and label == last else f"M{before if joins else here}"
            paths[label], before, last = f"{paths.get(label, '')}{move}L{here}", here, label
        return paths
