"""The part of a dataset's index that only later changes to it read."""

from typing import Any

from pydantic import BaseModel


class Entry(BaseModel, frozen=True):
    """Of one case. Digests of the labels that were last offered for it tell a change from a repeat."""

    since: int = 0  # The place in the history of the first revision that holds it.
    own: str = ""  # By its source.
    table: str = ""  # By --labels.
    zero: float | None = None  # The time of day at its time 0.


class Ledger(BaseModel, frozen=True):
    """What one ingest leaves for the next."""

    settings: dict[str, Any] = {}
    origins: list[str] = []  # Digests of the sources' paths.
    entries: dict[str, Entry] = {}
    withdrawn: dict[str, list[str]] = {}  # By a digest of the name, the fingerprints that held the case.
