"""Whether a node can read the dataset and write the run, and how fast."""

import os
import random
import time
import uuid

from orray import storage
from orray.data.dataset import Dataset
from orray.errors import OrrayError

READ_BYTES, READ_SHARDS, WRITE_BYTES = 64 << 20, 32, 16 << 20


def read_speed(data: str) -> str:
    dataset = Dataset.open(data)
    recordings, size, started = dataset.index.recordings, 0, time.perf_counter()
    # At random, so that a cache is unlikely to hold them from another node's or an earlier check.
    for recording in random.sample(recordings, min(len(recordings), READ_SHARDS)):
        if size < READ_BYTES and recording.shards:
            size += len(storage.read(recording.shard_uri(dataset.uri, random.randrange(recording.shards))))
    return f"read {_speed(size, started)}"


def marker_for(out: str) -> str:
    """A new file's name in `out` or, so that no folder is made, in the nearest one above that exists."""
    while not storage.is_remote(out) and not os.path.lexists(out):
        out = os.path.dirname(out)
    return storage.join(out, f".orray-{uuid.uuid4().hex}")


def write_speed(marker: str) -> str:
    """Write beside a file that the command has just written, if this node sees it."""
    if not storage.exists(marker):
        raise OrrayError(f"This node does not see a file just written to {os.path.dirname(marker)}.")
    uri, content, started = f"{marker}-{uuid.uuid4().hex}", os.urandom(WRITE_BYTES), time.perf_counter()
    storage.write(uri, content)
    speed = _speed(len(content), started)
    intact = storage.read(uri) == content
    storage.remove(uri)  # Training removes old checkpoints, so it needs this right too.
    if not intact:
        raise OrrayError(f"A file written to {os.path.dirname(marker)} came back changed.")
    return f"wrote {speed}"


def clear(marker: str) -> None:
    """Remove the marker, and whatever a node that failed left beside it."""
    folder, prefix = os.path.split(marker)
    for name in storage.listing(folder):
        if name.startswith(prefix):
            storage.remove(storage.join(folder, name))


def fix_for(uri: str) -> str:
    if storage.is_remote(uri):
        return "Give the node credentials for the bucket and a route to its endpoint, before `ray start`."
    return "Use s3://, or a disk that every node mounts at this path, with room and permission."


def _speed(size: int, started: float) -> str:
    return f"{size / 1e6:,.1f} MB at {size / 1e6 / (time.perf_counter() - started):,.0f} MB/s"
