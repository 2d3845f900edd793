"""Files by URI, on a disk or on S3. Writes are atomic, outages are waited out, and failures name the URI."""

from orray.storage.failures import SETTINGS, Missing, Superseded, Unavailable, patience
from orray.storage.fences import Fence, fenced, fences_around
from orray.storage.files import (
    PARTIAL,
    create,
    exists,
    filesystem,
    listing,
    move,
    read,
    reading,
    remove,
    walk,
    write,
    writing,
)
from orray.storage.logs import Log, read_log, replace_log
from orray.storage.paths import Location, is_remote, join, resolve

__all__ = [
    "PARTIAL",
    "SETTINGS",
    "Fence",
    "Location",
    "Log",
    "Missing",
    "Superseded",
    "Unavailable",
    "create",
    "exists",
    "fenced",
    "fences_around",
    "filesystem",
    "is_remote",
    "join",
    "listing",
    "move",
    "patience",
    "read",
    "read_log",
    "reading",
    "remove",
    "replace_log",
    "resolve",
    "walk",
    "write",
    "writing",
]
