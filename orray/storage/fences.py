"""Stops a process from writing to a folder that is no longer its own."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orray.storage.failures import Superseded


@dataclass(frozen=True)
class Fence:
    """Lets a process change a folder only while the file `uri`, at the top of it, holds `token`."""

    uri: str
    token: str

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.uri)

    def verify(self, content: bytes) -> None:
        if self.token.encode() not in content:
            raise Superseded(
                f"Another command has taken {self.folder} over, or it was removed. This one has stopped."
            )


_standing: list[Fence] = []


@contextmanager
def fenced(*fences: Fence) -> Iterator[None]:
    """While the block runs, every thread's writes and removals verify these first."""
    _standing.extend(fences)
    try:
        yield
    finally:
        for fence in fences:
            _standing.remove(fence)


def fences_around(uri: str) -> set[Fence]:
    return {fence for fence in _standing.copy() if f"{uri}/".startswith(f"{fence.folder}/")}
