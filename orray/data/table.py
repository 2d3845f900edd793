"""A table as people and spreadsheets save it: its header, rows, numbers and times."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

from orray.data.json_tables import json_sheets
from orray.data.numerals import NUMERIC, read_number, shows_decimal_comma
from orray.data.sheets import MAX_CELLS, MAX_COLUMNS, Row, Sheet, delimited_sheets, line_fault, too_large
from orray.data.spellings import tidy
from orray.data.times import PER_SECOND, Moment, Unit, time_column, written_time
from orray.data.workbooks import workbook_sheets
from orray.errors import OrrayError

HEADER_WITHIN = 20
NAME_COLUMNS = ("case", "camera", "person", "group", "label")
_CASE_ID = re.compile("case[-_ ]?id")


@dataclass(frozen=True)
class Table:
    uri: str
    sheet: Sheet
    header: list[str]  # As it is spelt in the file.
    header_line: int

    @classmethod
    def read(
        cls,
        uri: str,
        key: str | Sequence[str],
        required: bool = True,
        part: str | None = None,
        header: Sequence[str] = (),
    ) -> Table:
        """The header is the row with two `key` columns, or else one. That settles the separator or sheet.

        A `required` table needs the first key. Others fall back on `header`, or the widest row of no numbers.
        """
        keys = [key] if isinstance(key, str) else key
        tops = [
            cls(uri, sheet, [*map(tidy, cells)], line)
            for sheet in _sheets(uri, part)
            for line, cells in islice(sheet.rows(None), HEADER_WITHIN)
        ]
        if any(len(table.header) > MAX_COLUMNS for table in tops):
            raise too_large(uri, f"{MAX_COLUMNS:,} columns")
        numbered = {table._place for table in tops if any(map(NUMERIC.fullmatch, table.header))}
        wanted = {*keys[:1]} if required else {*keys}
        found = [table for table in tops if len(table.header) > 1 and wanted & {*table.columns}]
        # Under a header, a cell of data may be a key too: a label called "start".
        found = [table for table in found if table._place not in numbered] or found
        if not found and required:
            raise OrrayError(f"{uri} has no header row with a {keys[0]!r} column.")
        if not found and header:
            first = (table for table in tops if len(table.header) == len(header))
            found = [cls(uri, table.sheet, list(header), table.header_line - 1) for table in first]
        if not (found := found or [table for table in tops if table._place not in numbered]):
            raise OrrayError(f"{uri} has no header row. Add one, or, for labels, give --label.header.")
        matches = [min(2, len({*keys} & {*table.columns})) for table in found]
        found = [table for table, count in zip(found, matches, strict=True) if count == max(matches)]
        if len(parts := dict.fromkeys(table.sheet.name for table in found)) > 1:
            raise OrrayError(
                f"{uri} holds several tables: {', '.join(map(repr, parts))}. "
                "Save the one that is meant as a file of its own, or, for labels, name it with --label.part."
            )
        # A line of notes above the header may hold a key too, but is narrower.
        table = max(found, key=lambda table: sum(map(bool, table.header)))
        if table.sheet.length * len(table.header) > MAX_CELLS:
            raise too_large(uri, f"{MAX_CELLS:,} cells")
        if twice := [name for name, count in Counter(table.columns).items() if name and count > 1]:
            raise OrrayError(f"{uri} has two columns named {twice[0]!r}.")
        return table

    @property
    def _place(self) -> tuple[str, int]:
        return self.sheet.name, self.header_line

    @cached_property
    def timed(self) -> dict[str, tuple[int, Unit | None]]:
        """The place and unit of `time`, `start` and `end`. Of several, the plainest name counts."""
        found = [(place, *role) for place, name in enumerate(self.header) if (role := time_column(name))]
        found.sort(key=lambda it: (self.header[it[0]].lower() == it[1], it[2] != "frames", -it[0]))
        return {role: (place, unit) for place, role, unit in found}

    @cached_property
    def columns(self) -> list[str]:
        """In lower case, and with `Start (ms)` as `start`, `Frame` as `time` and `Case ID` as `case`."""
        roles = {place: role for role, (place, _) in self.timed.items()}
        names = [roles.get(place) or name.lower() for place, name in enumerate(self.header)]
        return names if "case" in names else ["case" if _CASE_ID.fullmatch(it) else it for it in names]

    def check_spelling(self, known: tuple[str, ...]) -> None:
        """Other columns are ignored, but ignoring a misspelt `split` or `time` would leak or shift data."""
        absent = [name for name in known if name not in self.columns]
        for name in (name for name in self.columns if name not in known):
            meant = [word for word in absent if name.startswith(word)] or get_close_matches(
                name, absent, 1, 0.8
            )
            if meant:
                raise OrrayError(
                    f"{self.uri}: rename the column {name!r} to {meant[0]!r}, or to something unlike it."
                )

    def cells(self) -> Iterator[Row]:
        """Each row that is not empty: its number, and one cell a column."""
        width = len(self.header)
        for line, cells in self.sheet.rows(self.header_line):
            if any(cells[width:]):
                raise self.fault(line, f"{len(cells)} cells under a header of {width}")
            if cells != self.header:  # Files that were joined end to end repeat it.
                yield line, cells[:width] + [""] * (width - len(cells))

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """The same, by column."""
        names = [name for name in NAME_COLUMNS if name in self.columns]
        for line, cells in self.cells():
            row = dict(zip(self.columns, cells, strict=True))
            yield line, row | {name: tidy(row[name]) for name in names}

    def fault(self, line: int, problem: str) -> OrrayError:
        return line_fault(self.uri, line, problem)

    def number(self, line: int, column: str, cell: str, meaning: str = "a number") -> float:
        """A finite number, with a decimal point or a decimal comma."""
        try:
            if (value := read_number(cell, self._has_decimal_commas)) is not None:
                return value
        except ValueError as error:
            raise self.fault(line, f"the {column} {cell!r} {error}") from None
        raise self.fault(line, f"the {column} {cell!r} is not {meaning}")

    def unit(self, column: str) -> Unit | None:
        return self.timed[column][1] if column in self.timed else None

    def moment(
        self, line: int, column: str, cell: str, fps: float | None = None, unit: Unit | None = None
    ) -> Moment:
        """A time, in the unit of its column's name, or else in `unit`, or else in seconds."""
        unit = self.unit(column) or unit
        if ":" in cell and unit != "frames":
            try:
                return written_time(cell, unit)
            except ValueError as error:
                raise self.fault(line, f"the {column} {cell!r} {error}") from None
        if unit in ("clock", "mm:ss"):
            raise self.fault(line, f"the {column} {cell!r} has no colon, so it is not a time in {unit}")
        if unit != "frames":
            value = self.number(line, column, cell, f"a number of {unit or 'seconds or H:MM:SS'}")
            return Moment(value / PER_SECOND.get(unit or "s", 1), "elapsed")
        if fps is None:
            raise self.fault(line, f"the {column} is in frames. Give their rate with --frame-rate")
        return Moment(self.number(line, column, cell, "a frame number") / fps, "elapsed")

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return self.sheet.commas and any(shows_decimal_comma(cell) for _, row in self.cells() for cell in row)


def _sheets(uri: str, part: str | None) -> list[Sheet]:
    readers: dict[str, Callable[[str], list[Sheet]]] = {"xlsx": workbook_sheets, "json": json_sheets}
    sheets = readers.get(uri.lower().rpartition(".")[2], delimited_sheets)(uri)
    names = [sheet.name for sheet in sheets if sheet.name]
    if part is None or not names:
        return sheets
    if chosen := [sheet for sheet in sheets if sheet.name.casefold() == part.casefold()]:
        return chosen
    raise OrrayError(f"{uri} has no part {part!r}. It has {', '.join(map(repr, names))}.")
