"""Keeps two commands from writing one directory at once, on a disk or on S3, where there are no locks.

A holder keeps rewriting its file. To succeed one that has stopped, a command creates the file with the next
number, which only one can do, and removes the old one. That fences its holder off, should it wake.
"""

import json
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from orray import storage
from orray.engine.periodic import every
from orray.errors import OrrayError

NAME = ".lease"
BEAT_SECONDS = 2.0
MISSED_BEATS = 5


@contextmanager
def holding(folder: str) -> Iterator[None]:
    """Refuses if someone else holds `folder`. Once it is lost, writes to it raise `storage.Superseded`."""
    token, earlier = uuid.uuid4().hex, _numbers(folder)
    if earlier:
        _outwait(folder, earlier[-1])
    number = earlier[-1] + 1 if earlier else 0
    uri = _uri(folder, number)

    def mark() -> bytes:
        return json.dumps(_place() | {"pid": os.getpid(), "token": token, "time": time.time()}).encode()

    def beat() -> None:
        storage.write(uri, mark())
        if storage.exists(_uri(folder, number + 1)):  # That write has brought back a file that was removed.
            storage.remove(uri)

    if not storage.create(uri, mark()):
        raise _in_use(folder, _read(uri))
    with storage.fenced(storage.Fence(uri, token)):
        try:
            for other in _numbers(folder):
                if other > number:  # This command was slow, and its number had been used and removed.
                    raise _in_use(folder, _read(_uri(folder, other)))
                if other < number:
                    storage.remove(_uri(folder, other))
            with every(BEAT_SECONDS, beat):
                yield
        finally:
            with suppress(OrrayError):
                storage.remove(uri)


def _uri(folder: str, number: int) -> str:
    return storage.join(folder, f".{number}{NAME}" if number else NAME)


def _numbers(folder: str) -> list[int]:
    found = (re.fullmatch(rf"(?:\.(\d+))?{re.escape(NAME)}", name) for name in storage.listing(folder))
    return sorted(int(match[1] or 0) for match in found if match)


def _outwait(folder: str, number: int) -> None:
    """Watches for a beat rather than reading its time, as the machines' clocks may differ."""
    first = _read(uri := _uri(folder, number))
    if first is None or (_place().items() <= first.items() and _has_ended(first["pid"])):
        return
    for _ in range(MISSED_BEATS):
        time.sleep(BEAT_SECONDS)
        if (latest := _read(uri)) is None:
            return
        if latest != first:
            raise _in_use(folder, latest)


def _in_use(folder: str, holder: dict[str, Any] | None) -> OrrayError:
    who = f"process {holder['pid']} on {holder['host']}" if holder else "another command"
    return OrrayError(
        f"{folder} is in use by {who}. "
        "Wait for it, stop it (a job with `ray job stop`), or choose a new --out."
    )


def _read(uri: str) -> dict[str, Any] | None:
    try:
        return json.loads(storage.read(uri))
    except storage.Missing:
        return None
    except ValueError:  # Created, and not yet written.
        return {}


def _place() -> dict[str, str]:
    """Where a process number means one process. Containers may share a host's name and not its numbers."""
    numbering = "/proc/self/ns/pid"
    return {"host": socket.gethostname(), "pids": os.readlink(numbering) if os.path.exists(numbering) else ""}


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Signal 0 only asks.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
