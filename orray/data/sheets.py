"""The rows of text in a table's file: delimited text, an XLSX workbook or JSON."""

import codecs
import csv
import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from orray import storage
from orray.errors import OrrayError

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".json")
SEPARATORS = ",;\t|"
MAX_BYTES, MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 512 << 20, 5_000_000, 4096, 100_000_000

Row = tuple[int, list[str]]  # Its number in the file, and its cells.


class Sheet(NamedTuple):
    """One way to read a file: by one separator, or one named part of it."""

    name: str
    length: int  # No fewer than its rows.
    rows: Callable[[int | None], Iterator[Row]]  # After the header's number; with None, in search of it.
    commas: bool = True  # Whether a cell may hold a comma.


def listed_sheet(name: str, rows: list[Row]) -> Sheet:
    return Sheet(name, len(rows), lambda after: (row for row in rows if after is None or row[0] > after))


def row_name(uri: str, line: int) -> str:
    """As the file's own editor counts."""
    return f"{ {'.xlsx': 'row', '.json': 'entry'}.get(os.path.splitext(uri.lower())[1], 'line') } {line}"


def line_fault(uri: str, line: int, problem: str) -> OrrayError:
    return OrrayError(f"{uri}, {row_name(uri, line)}: {problem}.")


def too_large(uri: str, limit: str) -> OrrayError:
    return OrrayError(f"{uri} is over the limit of {limit}. Split it into several files.")


def read_bytes(uri: str, limit: int) -> bytes:
    with storage.reading(uri) as file:
        if file.seek(0, os.SEEK_END) > limit:
            raise too_large(uri, f"{limit >> 20} MiB")
    return storage.read(uri)


def read_text(uri: str, limit: int = MAX_BYTES) -> str:
    content = read_bytes(uri, limit)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # Excel's "Unicode text".
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise OrrayError(f"{uri} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from None


def delimited_sheets(uri: str) -> list[Sheet]:
    text = read_text(uri)
    if (length := max(text.count("\n"), text.count("\r"))) > MAX_ROWS:
        raise too_large(uri, f"{MAX_ROWS:,} rows")
    return [
        Sheet("", length + 1, partial(_split, uri, text, sign), sign != "," or '"' in text)
        for sign in SEPARATORS
    ]


def _split(uri: str, text: str, separator: str, after: int | None) -> Iterator[Row]:
    """Rows that are not empty, each with the line it ends on. Past the header, an open quote is a fault."""
    lines, strict, skipped = io.StringIO(text, newline=""), after is not None, after or 0
    for _ in range(skipped):
        lines.readline()
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = skipped
    try:
        for row in rows:
            line = skipped + rows.line_num
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
    except csv.Error as error:
        if strict:
            raise line_fault(uri, line + 1, f"a quote is out of place ({error})") from None
