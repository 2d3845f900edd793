"""Catches a name spelt in two ways, which would make two classes of one, or two splits of one case."""

import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from orray.data.sheets import line_fault, row_name


def tidy(name: str) -> str:
    """Without the differences that nobody sees: no-break spaces, and accents apart from their letters."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ")


class Spellings:
    def __init__(self) -> None:
        self._first: dict[tuple[str, str], tuple[str, str, int]] = {}

    def check(self, uri: str, line: int, row: Mapping[str, str], columns: Iterable[str]) -> None:
        for column in columns:
            name = row.get(column, "")
            first, first_uri, first_line = self._first.setdefault((column, _plain(name)), (name, uri, line))
            if name != first:
                where = row_name(first_uri, first_line) + ("" if first_uri == uri else f" of {first_uri}")
                raise line_fault(
                    uri,
                    line,
                    f"the {column} {name!a} is {first!a} on {where}. Spell it one way, or rename one",
                )


@lru_cache(1024)
def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\0", "").casefold().split()).rstrip(".")
