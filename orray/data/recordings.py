"""The rows of a stored recording, whichever shards they lie in."""

from collections.abc import Sequence

import numpy as np

from orray.data.dataset import CHUNKS_PER_SHARD, Recording
from orray.data.shards import Rows, read_shard


def read_whole(root: str, recording: Recording, streams: Sequence[str] = ()) -> Rows:
    """Every row's time, and these streams, which cannot be images."""
    return end_to_end([read_shard(recording.shard_uri(root, n), streams) for n in range(recording.shards)])


def read_chunk(root: str, recording: Recording, chunk: int, streams: Sequence[str]) -> Rows:
    shard, within = divmod(chunk, CHUNKS_PER_SHARD)
    return read_shard(recording.shard_uri(root, shard), streams, [within])


def read_ends(root: str, recording: Recording) -> tuple[np.ndarray, float]:
    """The times of the first shard's rows, and that of the very last row."""
    first, last = (read_shard(recording.shard_uri(root, n), []).time for n in (0, recording.shards - 1))
    return first, float(last[-1])


def end_to_end(parts: Sequence[Rows]) -> Rows:
    streams = {name: np.concatenate([part.streams[name] for part in parts]) for name in parts[0].streams}
    return Rows(np.concatenate([part.time for part in parts]), streams)
