"""The sheets of an XLSX workbook, as the text that a CSV file would hold."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import time, timedelta
from typing import Any

from orray.data.sheets import Row, Sheet, listed_sheet, read_bytes, too_large
from orray.errors import OrrayError

MAX_INFLATED = 128 << 20
MAX_SHEET_CELLS = 10_000_000  # Empty ones included, which cost the file nothing.
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')


def workbook_sheets(uri: str) -> list[Sheet]:
    from openpyxl import load_workbook  # Slow to import, and most commands never meet a workbook.

    content = io.BytesIO(read_bytes(uri, MAX_INFLATED))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_INFLATED:
            raise too_large(uri, f"{MAX_INFLATED >> 20} MiB when unpacked")
        with warnings.catch_warnings(action="ignore"):  # About styles and drop-down lists.
            book = load_workbook(content, read_only=True, data_only=True)
            shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return [listed_sheet(sheet.title, list(_rows(uri, sheet))) for sheet in shown]
    except OrrayError:
        raise
    except Exception as error:  # Of zipfile, zlib, the XML parser or openpyxl.
        raise OrrayError(f"{uri} is not a readable workbook ({error}). Save it again as .xlsx.") from None


def _rows(uri: str, sheet: Any) -> Iterator[Row]:
    """Cells that are merged down a column all hold the value of the first."""
    from openpyxl.utils import column_index_from_string

    merges: dict[int, dict[int, int]] = {}  # By first row and column, the last row.
    for letters, first, last in _MERGED_DOWN.findall(sheet._get_source().read()):
        merges.setdefault(int(first), {})[column_index_from_string(letters.decode()) - 1] = int(last)
    held: dict[int, tuple[int, str]] = {}  # By column, the last row and the value.
    sheet.reset_dimensions()  # Some programs state wrong ones.
    count = 0
    for number, values in enumerate(sheet.values, 1):
        if (count := count + max(1, len(values), *held)) > MAX_SHEET_CELLS:
            raise too_large(uri, f"{MAX_SHEET_CELLS:,} cells in a sheet")
        cells = [_text(value) for value in values]
        if any(cells):
            cells += [""] * (max(held, default=0) + 1 - len(cells))
            for column, (last, value) in held.items():
                cells[column] = value if number <= last else cells[column]
            begun = merges.get(number, {})
            held |= {column: (begun[column], cell) for column, cell in enumerate(cells) if column in begun}
            yield number, cells


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case float():
            return f"{value:.15g}"  # All that a spreadsheet shows: 0.1 + 0.2 is 0.3, and case 7 is not 7.0.
        case timedelta():
            minutes, seconds = divmod(abs(value.total_seconds()), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
        case time():
            return value.isoformat()
    return str(value).strip()
