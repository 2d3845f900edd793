"""A case's sensors, learned observables and labels, on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orray.data.activities import TICK, UNLABELLED, Track
from orray.data.dataset import Dataset, Interval, Recording
from orray.data.readings import Readings, side_by_side
from orray.data.recordings import read_ends
from orray.data.timelines import Clock
from orray.pipelines.segmenting.config import HsmmConfig
from orray.temporal.observables import MISSING, Observables


@dataclass(frozen=True)
class Case:
    """At times (T,): each channel's latest reading and its mean over the step (T, C), and symbols (T, L)."""

    name: str
    time: np.ndarray
    latest: np.ndarray
    mean: np.ndarray
    learned: np.ndarray


def truth(intervals: Sequence[Interval], classes: Sequence[str], time: np.ndarray) -> np.ndarray:
    return Track.of(intervals, classes).at(time) if intervals else np.full(len(time), UNLABELLED)


def read_case(
    config: HsmmConfig,
    dataset: Dataset,
    recordings: Sequence[Recording],
    intervals: Sequence[Interval],
    channels: Sequence[str],
    observables: Observables | None,
) -> Case:
    name, sensors = recordings[0].case, config.sensors
    tables = [
        Readings.read(dataset.uri, each, sensors.on_change, sensors.max_gap)
        for each in recordings
        if each.kind == "sensors"
    ]
    times = [table.time[row] for table in tables for row in (0, -1)]
    if any(table.lasting == np.inf for table in tables):  # A log of changes does not say how long a case was.
        ends = [read_ends(dataset.uri, each) for each in recordings if each.kind != "sensors"]
        others = [time for first, last in ends for time in (first[0], last)]
        times += others or [time for each in intervals for time in (each.start, each.end - 3 * TICK)]
    time = Clock(config.rate, 0, causal=True).between(min(times), max(times)) / config.rate
    learned = np.full((len(time), len(observables.names) if observables else 0), MISSING)
    if observables and name in observables.series:
        series = observables.series[name]
        rows = np.searchsorted(series.time, time + TICK, side="right") - 1
        learned[rows >= 0] = series.values[rows[rows >= 0]]
    latest = side_by_side(tables, [table.at(time) for table in tables], channels)
    mean = side_by_side(tables, [table.around(time, 1 / config.rate) for table in tables], channels)
    return Case(name, time, latest, mean, learned)
