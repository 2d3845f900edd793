"""Puts the times of a case's labels on its clock, and refuses those that cannot be meant."""

from typing import NamedTuple

import numpy as np

from orray.data.table import Table
from orray.data.times import DAY, Moment, nearest_day

MAX_OVERRUN = 10  # Frame numbers overrun a recording 25 times, and milliseconds 1,000.
_NO_CLOCK = "For times of day, give the case's start in the manifest, under 'clock' or 'time'"


class Extent(NamedTuple):
    """When a case was recorded, in seconds on its clock, by which cameras, and who was tracked."""

    start: float
    end: float
    cameras: frozenset[str]
    people: frozenset[str]
    zero: float | None = None  # The time of day at time 0: seconds since midnight, or since 1970.


class Entry(NamedTuple):
    """A row of labels, with its one or two times, read and as written."""

    line: int
    moments: tuple[Moment, ...]
    cells: tuple[str, ...]
    labels: tuple[str, ...]


def place(table: Table, case: str, entries: list[Entry], extent: Extent, offset: float) -> np.ndarray:
    """(N, 1 or 2) seconds. H:MM:SS is the time of day or elapsed time, whichever alone fits the case."""
    forms = {moment.form: entry.line for entry in reversed(entries) for moment in entry.moments}
    of_day = forms.get("clock") or forms.get("date")
    if of_day and extent.zero is None:
        raise table.fault(of_day, f"nothing says when case {case!r} began. {_NO_CLOCK}")
    undated = forms.get("clock") or forms.get("colons") or ((extent.zero or 0) < DAY and forms.get("date"))
    if undated and extent.zero is not None and extent.end - extent.start >= DAY:
        raise table.fault(undated, f"case {case!r} lasts over a day. Give dates, or --label.unit elapsed")
    readings = [
        np.array([[_seconds(moment, extent, offset, clock) for moment in entry.moments] for entry in entries])
        for clock in ((True, False) if "colons" in forms and not of_day else (True,))
    ]
    readings = [times for times in readings if _meets(times, extent)] or readings[-1:]
    sound = [times for times in readings if (np.diff(times) > 0).all() and not _far(times, extent).any()]
    readings = sound or readings[:1]
    times = readings[0]
    # A day apart is no second reading: that is how the time of day passes midnight.
    apart = np.abs((times - readings[-1] + DAY / 2) % DAY - DAY / 2) > 1e-3
    for row in np.flatnonzero(apart.any(1)):
        raise table.fault(
            entries[row].line,
            f"{' to '.join(entries[row].cells)} could be the time of day or the time since the start. "
            "Give --label.unit clock or elapsed",
        )
    far = _far(times, extent)
    for row in np.flatnonzero(far | (not _meets(times, extent))):
        raise table.fault(
            entries[row].line,
            f"{' to '.join(entries[row].cells)} is {'far ' * bool(far[row])}outside case {case!r}, "
            f"which runs from {extent.start:.12g} to {extent.end:.12g} s. "
            + (_NO_CLOCK if of_day or undated else "If these are not seconds, give --label.unit"),
        )
    return times


def _seconds(moment: Moment, extent: Extent, offset: float, of_day: bool) -> float:
    if extent.zero is None or moment.form == "elapsed" or (moment.form == "colons" and not of_day):
        return moment.seconds + offset
    since = round(moment.seconds - extent.zero, 6)
    if moment.form == "date" and extent.zero > DAY:
        return since
    if moment.form == "colons" and moment.seconds >= DAY:  # 25:10:00 names its day itself.
        return moment.seconds - extent.zero % DAY
    return round(nearest_day(since, (extent.start + extent.end) / 2), 6)


def _meets(times: np.ndarray, extent: Extent) -> bool:
    """Whether any interval does, or the stretch that rows of one time cover."""
    starts, ends = times.T if times.shape[1] == 2 else (times.min(), times.max())
    return bool(np.any((starts <= extent.end) & (ends >= extent.start)))


def _far(times: np.ndarray, extent: Extent) -> np.ndarray:
    margin = MAX_OVERRUN * (extent.end - extent.start)
    return (times.min(1) < extent.start - margin) | (times.max(1) > extent.end + margin)
