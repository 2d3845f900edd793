"""Whose a row of labels is: its case, camera and person."""

from collections.abc import Mapping
from typing import NamedTuple

from orray.data.label_format import OWNERS
from orray.data.label_times import Extent
from orray.data.spellings import Spellings, tidy
from orray.data.table import Table
from orray.errors import OrrayError, suggestion

PERSON_LIKE = ("track", "track_id", "track id", "tid", "subject", "who")


class Owner(NamedTuple):
    case: str
    camera: str
    person: str


def check_owner_columns(table: Table, extents: Mapping[str, Extent], case: str | None) -> None:
    tracked = any(extent.people for extent in extents.values())
    table.check_spelling(OWNERS if tracked else ("case", "camera"))
    if not case and "case" not in table.columns:
        raise OrrayError(
            f"{table.uri} has no 'case' column. Add one, or give each case a file of its own in a manifest."
        )
    if "person" not in table.columns and any(len(extent.people) > 1 for extent in extents.values()):
        # Ignoring it would give one person's labels to everyone in the room.
        for name in (name for name in table.columns if name in PERSON_LIKE):
            raise OrrayError(
                f"{table.uri}: rename the column {name!r} to 'person', or to something unlike it."
            )


def find_owner(
    table: Table,
    line: int,
    row: Mapping[str, str],
    extents: Mapping[str, Extent],
    spellings: Spellings,
    wanted: str | None,
) -> Owner | None:
    """None if the row is of another case than the `wanted` one."""
    case, camera = row["case"], row.get("camera", "")
    if not case:
        raise table.fault(line, "the case is empty")
    if case not in extents and not case.isascii():
        # A folder's name may be spelt as the file system stores it.
        case = next((name for name in extents if tidy(name) == case), case)
    spellings.check(table.uri, line, {"case": case}, ("case",))
    if wanted not in (None, case):
        return None
    if case not in extents:
        raise OrrayError(f"{table.fault(line, f'there is no case {case!r}')}{suggestion(case, extents)}")
    extent = extents[case]
    if camera and camera not in extent.cameras:
        raise table.fault(line, f"case {case!r} has no camera {camera!r}")
    who = row["person"] if extent.people else ""
    spellings.check(table.uri, line, {"person": who}, ("person",))
    if who and who not in extent.people:
        known = ", ".join(sorted(extent.people - {""})) or "not named in the manifest"
        raise table.fault(line, f"case {case!r} has no person {who!r}. Its people are {known}")
    return Owner(case, camera, who)
