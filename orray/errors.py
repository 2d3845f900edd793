"""The one error that users are meant to read, and common parts of its messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class OrrayError(Exception):
    """A fault that the user can mend. The command line prints its message and no traceback."""


class Lost(OrrayError):
    """A worker or its node failed, through no fault of the user's. Another attempt may succeed."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the known word nearest to a misspelt one, if any is near."""
    near = get_close_matches(word, list(known), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def some(cases: Iterable[str]) -> str:
    """A few of these names, in quotes."""
    return first_few([*map(repr, sorted(set(cases)))])


def first_few(words: Sequence[str], most: int = 3) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if words[most:] else "")


def check_version(uri: str, found: int, known: int) -> None:
    """Refuse a file in a format that is newer than the `known` one."""
    if found > known:
        raise OrrayError(f"{uri} has format version {found}. Upgrade orray.")
