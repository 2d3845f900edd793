"""Label intervals: from a table of them, or from the labels of frames."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from orray.data.dataset import Interval
from orray.data.spellings import Spellings
from orray.data.table import Table
from orray.errors import OrrayError, suggestion

REQUIRED = ("start", "end", "label")
PERSON_LIKE = ("track", "track_id", "track id", "tid", "subject", "who")
MAX_OVERRUN = 10  # Frame numbers overrun a recording 25 times, and milliseconds 1,000.
MAX_GAP_PERIODS = 2.5


class Extent(NamedTuple):
    """When a case was recorded, in seconds on its clock, by which cameras, and who was tracked."""

    start: float
    end: float
    cameras: frozenset[str]
    people: frozenset[str]


def read_intervals(
    uri: str,
    extents: Mapping[str, Extent],
    spellings: Spellings,
    case: str | None = None,
    offset: float = 0,
    person: str = "",
) -> list[Interval]:
    """The labels of one `case`, or of the cases that the table names, moved by `offset` seconds.

    They are of this `person` unless the table has a column for that.
    """
    table = Table.read(uri, "label")
    required = REQUIRED if case else ("case", *REQUIRED)
    tracked = any(extent.people for extent in extents.values())
    table.check_spelling(("case", "camera", *REQUIRED, *(["person"] if tracked else [])))
    if missing := [name for name in required if name not in table.columns]:
        raise OrrayError(f"{uri} has no {missing[0]!r} column. It needs {', '.join(required)}.")
    if "person" not in table.columns and any(len(extent.people) > 1 for extent in extents.values()):
        # Ignoring it would give one person's labels to everyone in the room.
        for name in (name for name in table.columns if name in PERSON_LIKE):
            raise OrrayError(f"{uri}: rename the column {name!r} to 'person', or to something unlike it.")
    intervals = []
    for line, row in table.rows():
        owner, camera = row.get("case", case or ""), row.get("camera", "")
        if not owner:
            raise table.fault(line, "the case is empty")
        spellings.check(uri, line, row, ("case", "label"))
        if case not in (None, owner):
            continue
        if owner not in extents:
            raise OrrayError(
                f"{table.fault(line, f'the manifest has no case {owner!r}')}{suggestion(owner, extents)}"
            )
        extent = extents[owner]
        if camera and camera not in extent.cameras:
            raise table.fault(line, f"case {owner!r} has no camera {camera!r}")
        who = row.get("person", person) if extent.people else ""
        spellings.check(uri, line, {"person": who}, ("person",))
        if who and who not in extent.people:
            known = ", ".join(sorted(extent.people - {""})) or "not named in the manifest"
            raise table.fault(line, f"case {owner!r} has no person {who!r}. Its people are {known}")
        start, end = (table.seconds(line, name, row[name]) + offset for name in ("start", "end"))
        if end <= start:
            raise table.fault(line, f"the end {row['end']} is not after the start {row['start']}")
        if not row["label"]:
            raise table.fault(line, "the label is empty. Leave unlabelled time out of the table")
        margin = MAX_OVERRUN * (extent.end - extent.start)
        if start < extent.start - margin or end > extent.end + margin:
            raise table.fault(
                line,
                f"{start:.12g} to {end:.12g} is far outside case {owner!r}, which runs from "
                f"{extent.start:.12g} to {extent.end:.12g} s. Give seconds, not frames or milliseconds",
            )
        intervals.append(Interval(owner, camera, who, start, end, row["label"]))
    if not intervals:
        raise OrrayError(f"{uri} has no labels{f' for case {case!r}' if case else ''}.")
    return intervals


def typical_period(times: Sequence[float] | np.ndarray, default: float) -> float:
    """How long the last row of a recording lasts."""
    return float(np.median(np.diff(times))) if len(times) > 1 else default


def frame_intervals(
    case: str, camera: str, times: Sequence[float], labels: Sequence[str], period: float
) -> Iterator[Interval]:
    """Runs of one label. A frame's label lasts until the next frame, but not across a gap."""
    start = times[0]
    following = zip([*times[1:], np.inf], [*labels[1:], ""], strict=True)
    for time, label, (next_time, next_label) in zip(times, labels, following, strict=True):
        joined = next_time - time <= MAX_GAP_PERIODS * period
        if joined and next_label == label:
            continue
        if label:
            yield Interval(case, camera, "", start, next_time if joined else time + period, label)
        start = next_time
