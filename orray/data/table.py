"""Reads a delimited text table, as people and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

import numpy as np

from orray import storage
from orray.errors import OrrayError

HEADER_WITHIN = 20
SEPARATORS = ",;\t|"
_NUMERIC = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d([.,]\d+)?)")


def line_fault(uri: str, line: int, problem: str) -> OrrayError:
    return OrrayError(f"{uri}, line {line}: {problem}.")


def read_text(uri: str) -> str:
    try:
        return storage.read(uri).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise OrrayError(f"{uri} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def spaced_fields(uri: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line, in a file with spaces between fields and no header."""
    for line, text in enumerate(read_text(uri).splitlines(), 1):
        if fields := text.split():
            yield line, fields


def read_numbers(uri: str, width: int) -> np.ndarray:
    """(N, width) float32 from such a file."""
    rows = []
    for line, fields in spaced_fields(uri):
        if len(fields) != width:
            raise line_fault(uri, line, f"{len(fields)} values instead of {width}")
        try:
            rows.append(np.array(fields, np.float32))
        except ValueError as error:
            raise line_fault(uri, line, str(error)) from None
    if not rows:
        raise OrrayError(f"{uri} is empty.")
    return np.stack(rows)


@dataclass(frozen=True)
class Table:
    uri: str
    text: str
    separator: str
    header: list[str]  # As it is spelt in the file.
    header_line: int

    @classmethod
    def read(cls, uri: str, key: str, required: bool = True) -> Table:
        """The header is the first line with a column named `key`; that also settles the separator.

        If the key is not `required` and is absent, it is the widest of the first lines with no number.
        """
        text = read_text(uri)
        candidates = [
            cls(uri, text, separator, cells, line)
            for separator in SEPARATORS
            for line, cells in islice(_parse(uri, text, separator, strict=False), HEADER_WITHIN)
        ]
        keyed = [table for table in candidates if key in table.columns and len(table.header) > 1]
        if required and not keyed:
            raise OrrayError(f"{uri} has no header row with a {key!r} column.")
        numbered = {table.header_line for table in candidates if any(map(_NUMERIC.fullmatch, table.header))}
        named = keyed or [table for table in candidates if table.header_line not in numbered]
        if not named:
            raise OrrayError(f"{uri} has no header row that names its columns.")
        # A line of notes above the header may hold the key too, but is narrower.
        table = max(named, key=lambda table: sum(map(bool, table.header)))
        for name in table.columns:
            if name and table.columns.count(name) > 1:
                raise OrrayError(f"{uri} has two columns named {name!r}.")
        return table

    @cached_property
    def columns(self) -> list[str]:
        return [name.lower() for name in self.header]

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

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty: its line number, and one cell a column."""
        width = len(self.header)
        for line, cells in _parse(self.uri, self.text, self.separator, strict=True, after=self.header_line):
            if any(cells[width:]):
                raise self.fault(line, f"{len(cells)} cells under a header of {width}")
            yield line, cells[:width] + [""] * (width - len(cells))

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """The same, by lower-case column name."""
        for line, cells in self.cells():
            yield line, dict(zip(self.columns, cells, strict=True))

    def fault(self, line: int, problem: str) -> OrrayError:
        return line_fault(self.uri, line, problem)

    def number(self, line: int, column: str, cell: str, meaning: str = "a number") -> float:
        """A finite number, with a decimal point or a decimal comma."""
        if ("." if self._has_decimal_commas else ",") in cell and _THOUSANDS.fullmatch(cell):
            whole, rest = cell[:-4], cell[-3:]
            raise self.fault(
                line,
                f"the {column} {cell!r} could be {whole}.{rest} or {whole}{rest}. "
                "Save the table with decimal points and no thousands separators",
            )
        try:
            if math.isfinite(value := float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))):
                return value
        except ValueError:
            pass
        raise self.fault(line, f"the {column} {cell!r} is not {meaning}")

    def seconds(self, line: int, column: str, cell: str) -> float:
        if clock := _CLOCK.fullmatch(cell):
            return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
        return self.number(line, column, cell, "a number of seconds or H:MM:SS")

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """Whether a cell such as 0,5 shows what the comma of 1,500 means."""
        if self.separator == "," and '"' not in self.text:
            return False
        cells = (cell for _, row in self.cells() for cell in row if "," in cell)
        return any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells)


def _parse(
    uri: str, text: str, separator: str, strict: bool, after: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not empty, each with the line it ends on. `strict` finds a quote left open."""
    lines = islice(io.StringIO(text, newline=""), after, None)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = after
    try:
        for row in rows:
            line = after + rows.line_num
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
    except csv.Error as error:
        if strict:
            raise line_fault(uri, line + 1, f"a quote is out of place ({error})") from None
