"""Numbers as spreadsheets of any country write them."""

import math
import re

NUMERIC = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # Or three decimals.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


def shows_decimal_comma(cell: str) -> bool:
    """0,5 shows what the comma of 1,500 means."""
    return "," in cell and bool(_DECIMAL_COMMA.fullmatch(cell)) and not _THOUSANDS.fullmatch(cell)


def read_number(cell: str, decimal_commas: bool) -> float | None:
    """None unless it is a finite number. Raises ValueError if it could be two."""
    if ("." if decimal_commas else ",") in cell and _THOUSANDS.fullmatch(cell):
        whole, rest = cell[:-4], cell[-3:]
        raise ValueError(
            f"could be {whole}.{rest} or {whole}{rest}. "
            "Save the table with decimal points and no thousands separators"
        )
    plain = cell.replace("\N{MINUS SIGN}", "-")
    try:
        value = float(plain.replace(",", "."))
    except ValueError:
        if not (grouped := _GROUPED.fullmatch(plain)):
            return None
        value = float(plain.replace(grouped[1], "").replace(",", "."))
    return value if math.isfinite(value) else None
