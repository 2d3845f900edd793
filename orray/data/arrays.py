"""Shard jobs for a recording that is already in memory as arrays."""

import hashlib
from functools import partial

import numpy as np

from orray.data.dataset import Recording, digest
from orray.data.shards import Rows
from orray.data.writer import ShardJob


def array_jobs(recording: Recording, times: np.ndarray, streams: dict[str, np.ndarray]) -> list[ShardJob]:
    jobs = []
    for shard in range(recording.shards):
        span = recording.shard_span(shard)
        part = slice(span.start, span.stop)
        rows = {name: values[part] for name, values in streams.items()}
        content = hashlib.sha256(b"".join(values.tobytes() for values in (times[part], *rows.values())))
        source = digest(content.hexdigest(), recording.chunk_rows)
        jobs.append(ShardJob(recording, shard, source, partial(Rows, times[part], rows)))
    return jobs
