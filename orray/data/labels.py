"""Label intervals: from a file of them, or from the labels of frames."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from orray.data.dataset import Interval
from orray.data.label_format import OWNERS, LabelColumns, LabelFormat, unguarded
from orray.data.label_owners import check_owner_columns, find_owner
from orray.data.label_times import Entry, Extent, place
from orray.data.sheets import row_name
from orray.data.spellings import Spellings
from orray.errors import OrrayError

MAX_GAP_PERIODS = 2.5


def read_intervals(
    uri: str,
    extents: Mapping[str, Extent],
    spellings: Spellings,
    case: str | None = None,
    offset: float = 0,
    person: str = "",
    form: LabelFormat | None = None,
    skip: Container[str] = (),
    shared: bool = False,
) -> list[Interval]:
    """The labels of one `case`, or of the cases that the table names, moved by `offset` seconds.

    They are of this `person` unless the table has a column for that. Rows of cases in `skip` are left out.
    The file is `shared` if other cases name it too.
    """
    columns = LabelColumns.read(uri, form or LabelFormat())
    table = columns.table
    if "case" not in table.columns and (shared or not case):
        # A column that is not read, such as `video`, may be what tells the cases apart.
        case = None if columns.unread else case or (min(extents) if len(extents) == 1 else None)
    check_owner_columns(table, extents, case)
    owned, skipped = defaultdict(list), False
    for line, row in table.rows():
        row |= {name: unguarded(row[name]) for name in OWNERS if name in row}
        if "case" in row and row["case"] in skip:
            skipped = True
        elif owner := find_owner(
            table, line, {"case": case or "", "person": person} | row, extents, spellings, case
        ):
            labels = columns.labels(line, row)
            for label in labels:
                spellings.check(uri, line, {"label": label}, ("label",))
            # Beside a confidence, it is a span in which `orray predict` had no data.
            if not labels and "end" in columns.times and "confidence" not in row:
                raise table.fault(line, "the label is empty. Leave unlabelled time out of the table")
            moments = tuple(columns.moment(line, name, row[name]) for name in columns.times)
            owned[owner].append(Entry(line, moments, tuple(row[name] for name in columns.times), labels))
    intervals: list[Interval] = []
    for owner, entries in owned.items():
        times = place(table, owner.case, entries, extents[owner.case], offset)
        spans = _spans(columns, entries, times, extents[owner.case])
        intervals += [Interval(*owner, *span) for span in spans]
    if not intervals and not skipped:
        raise OrrayError(f"{uri} has no labels{f' for case {case!r}' if case else ''}.")
    return intervals


def _spans(
    columns: LabelColumns, entries: list[Entry], times: np.ndarray, extent: Extent
) -> Iterator[tuple[float, float, str]]:
    """Start, end and label, from the entries' `times` (N, 1 or 2) on the case's clock."""
    table = columns.table
    if "end" in columns.times:
        for entry, (start, end) in zip(entries, times.tolist(), strict=True):
            if end <= start:
                raise table.fault(
                    entry.line, f"the end {entry.cells[1]} is not after the start {entry.cells[0]}"
                )
            yield from ((start, end, label) for label in entry.labels)
        return
    entries = [entries[row] for row in np.argsort(times[:, 0], kind="stable")]
    starts, labels = sorted(times[:, 0].tolist()), [entry.labels for entry in entries]
    for row in np.flatnonzero(np.diff(starts) == 0):
        first = row_name(table.uri, entries[row].line)
        raise table.fault(
            entries[row + 1].line, f"the same time as {first}. Overlapping labels need an 'end'"
        )
    if "start" in columns.times:
        for start, end, own in zip(starts, [*starts[1:], extent.end], labels, strict=True):
            yield from ((start, end, label) for label in own if start < end)
        return
    period = typical_period(starts, 0)
    if all(before != after for before, after in pairwise(labels)) and not (
        period and np.allclose(np.diff(starts), period, rtol=0.1)
    ):
        raise OrrayError(
            f"{table.uri} has one time a row, but not a row for each frame. If each label lasts until the "
            f"next, rename the column to {'start_frame' if columns.unit('time') == 'frames' else 'start'!r}."
        )
    for label in dict.fromkeys(label for own in labels for label in own):
        present = [label if label in own else "" for own in labels]
        yield from (interval[3:] for interval in frame_intervals("", "", starts, present, period))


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
