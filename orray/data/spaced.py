"""Text files with spaces between their fields and no header, as public datasets have them."""

from collections.abc import Iterator

import numpy as np

from orray.data.sheets import line_fault, read_text
from orray.errors import OrrayError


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
