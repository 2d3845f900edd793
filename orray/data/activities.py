"""Activity labels, joined to frames and instants by time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orray.data.dataset import Dataset, Interval
from orray.data.groups import by_case
from orray.data.reader import Arrays, ShardSource

UNLABELLED = -1
TICK = 1e-6  # Seconds. Times this close are the same time, whatever rounding did to them.


def intervals_by_case(dataset: Dataset) -> dict[str, list[Interval]]:
    """Labels of the scene, not of one person, for the cases that have any."""
    return dict(by_case(each for each in dataset.labels() if not each.person and each.end > each.start))


def classes_of(intervals: Mapping[str, list[Interval]], cases: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({interval.label for case in cases for interval in intervals[case]}))


@dataclass(frozen=True)
class Track:
    """The class as a step function of time: `labels[i]` holds up to `edges[i]`, the last one for ever."""

    edges: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, intervals: Sequence[Interval], classes: Sequence[str]) -> Track:
        """Where intervals overlap, the one that began last wins, and then the shorter."""
        edges = np.unique([(interval.start, interval.end) for interval in intervals])
        labels = np.full(len(edges) + 1, UNLABELLED)
        for interval in sorted(intervals, key=lambda each: (each.start, -each.end, each.label)):
            first, last = np.searchsorted(edges, [interval.start, interval.end])
            labels[first + 1 : last + 1] = classes.index(interval.label)
        return cls(edges, labels)

    def at(self, time: np.ndarray) -> np.ndarray:
        return self.labels[np.searchsorted(self.edges, time + TICK, side="right")]


@dataclass(frozen=True)
class LabelledClips:
    """A plan's batches with `label` (S, L): the class at each clip's frame number `anchor`."""

    clips: ShardSource
    tracks: list[Track]  # One for each of the plan's recordings.
    anchor: int

    @property
    def steps_per_epoch(self) -> float:
        return self.clips.steps_per_epoch

    def windows(self, steps: range, lanes: range) -> Iterator[Arrays]:
        for window in self.clips.windows(steps, lanes):
            label = np.empty(window["recording"].shape, np.int64)
            for number in np.unique(window["recording"]):
                own = window["recording"] == number
                label[own] = self.tracks[number].at(window["time"][own, self.anchor])
            yield window | {"label": label}
