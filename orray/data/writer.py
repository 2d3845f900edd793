"""Writes shards, then the index that makes them a dataset. A repeated command finishes an interrupted one."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from orray import storage
from orray.data.dataset import (
    INDEX,
    LABEL_SCHEMA,
    LABELS,
    SHARDS,
    Case,
    Dataset,
    Interval,
    Recording,
    digest,
)
from orray.data.label_times import Extent
from orray.data.shards import Rows, content_digest, stored_content, write_shard
from orray.errors import OrrayError

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
_NUMBERED = r"\d{6}\.parquet"
_OURS = re.compile(
    rf"({SHARDS}/[0-9a-f]{{24}}/{_NUMBERED}|labels/{_NUMBERED}|{LABELS}|{INDEX})(\.\w+\.partial)?"
)


@dataclass(frozen=True)
class ShardJob:
    """How to make one shard. `source` is a digest of everything that `load` depends on."""

    recording: Recording
    shard: int
    source: str
    load: Callable[..., Rows]
    time: Sequence[float] = ()  # Of images, whose `load` also takes `rows`: the rising places to decode.


@dataclass(frozen=True)
class Draft:
    """A dataset before any of its pixels are touched."""

    cases: dict[str, Case]
    labels: list[Interval]
    jobs: list[ShardJob]  # Those of a recording together, and in order.
    inputs: Sequence[str] = ()  # A few of the files that jobs read, to check that every node sees them.
    undecided: frozenset[str] = frozenset()  # The cases whose split the source leaves open.
    extents: Mapping[str, Extent] = field(default_factory=dict)

    @property
    def source(self) -> str:
        cases = {name: case.model_dump() for name, case in self.cases.items()}
        recordings = [job.recording.description for job in self.jobs if job.shard == 0]
        return digest(cases, self.labels, recordings, [job.source for job in self.jobs])


def by_recording(jobs: Iterable[ShardJob]) -> Iterator[list[ShardJob]]:
    return (list(own) for _, own in groupby(jobs, lambda job: job.recording.key))


def check_unused(out: str) -> None:
    """Refuses a folder without an index that holds anything but an interrupted attempt."""
    names = [uri.removeprefix(f"{out}/") for uri in storage.walk(out)]
    # Labels are written after the shards, so without any shard they are someone else's.
    begun = any(name.startswith(f"{SHARDS}/") for name in names)
    for name in names:
        if not (begun and _OURS.fullmatch(name)) and not name.startswith("."):
            raise OrrayError(f"{out} holds other files, such as {name}. Choose a new or empty --out.")


def is_written(draft: Draft, out: str) -> bool:
    """Whether `out` holds all of this very dataset. Refuses one that holds anything else of value."""
    if not storage.exists(Dataset.index_uri(out)):
        check_unused(out)
        return False
    if (index := Dataset.open(out).index).source != draft.source:
        raise OrrayError(f"{out} holds a dataset made from other files or settings. Choose another --out.")
    return _shards(Dataset(out, index)) | {storage.join(out, LABELS)} <= set(storage.walk(out))


def write_dataset(draft: Draft, out: str, map_jobs: Map = map) -> Dataset:
    if storage.exists(Dataset.index_uri(out)) and len((stored := Dataset.open(out)).index.history) > 1:
        # Its labels are corrected or a case is withdrawn, and writing all of it again would undo that.
        lost = _shards(stored) - set(storage.walk(out))
        if jobs := [job for job in draft.jobs if job.recording.shard_uri(out, job.shard) in lost]:
            list(map_jobs(partial(write_job, out), jobs))
        return commit(stored, stored.labels())
    recordings = list(made(draft.jobs, map_jobs(partial(write_job, out), draft.jobs)))
    dataset = commit(
        Dataset.empty(out), draft.labels, cases=draft.cases, recordings=recordings, source=draft.source
    )
    sweep(dataset)
    return dataset


def write_job(out: str, job: ShardJob) -> str:
    """Returns a digest of the shard's content."""
    uri = job.recording.shard_uri(out, job.shard)
    return stored_content(uri, job.source) or write_shard(
        uri, job.load(), job.recording.chunk_rows, job.source
    )


def try_job(out: str, job: ShardJob) -> str:
    """The same digest, with nothing written."""
    return stored_content(job.recording.shard_uri(out, job.shard), job.source) or content_digest(job.load())


def source_digest(jobs: Iterable[ShardJob]) -> str:
    return digest([job.source for job in jobs])


def made(jobs: Iterable[ShardJob], contents: Iterable[str]) -> Iterator[Recording]:
    """Each recording with its digests, as soon as the `contents` of its shards have come."""
    for _, pairs in groupby(zip(jobs, contents, strict=True), lambda pair: pair[0].recording.key):
        own, digests = zip(*pairs, strict=True)
        yield own[0].recording.model_copy(update={"source": source_digest(own), "content": digest(digests)})


def commit(before: Dataset, labels: Iterable[Interval], **changes: Any) -> Dataset:
    """Replace fields of the index. That one write is the change: until then, readers see `before`."""
    index, labels = before.index.model_copy(update=changes), sorted(labels)
    fingerprint, table = digest(index.unlabelled_fingerprint, labels), labels_parquet(labels)
    if fingerprint != index.fingerprint:
        index = index.model_copy(
            update={"fingerprint": fingerprint, "history": [*index.history, fingerprint]}
        )
        storage.write(storage.join(before.uri, index.labels_file), table)
    if index != before.index:
        storage.write(Dataset.index_uri(before.uri), index.model_dump_json(indent=1).encode())
    copy = storage.join(before.uri, LABELS)  # For readers that know nothing of revisions.
    if not storage.exists(copy) or storage.read(copy) != table:
        storage.write(copy, table)
    return Dataset(before.uri, index)


def labels_parquet(labels: Iterable[Interval]) -> bytes:
    pq.write_table(
        pa.Table.from_pylist([each._asdict() for each in labels], LABEL_SCHEMA), file := io.BytesIO()
    )
    return file.getvalue()


def _shards(dataset: Dataset) -> set[str]:
    return {each.shard_uri(dataset.uri, n) for each in dataset.index.recordings for n in range(each.shards)}


def sweep(dataset: Dataset) -> None:
    """Delete the shards that the index does not name, and what interrupted writes have left."""
    root, wanted = dataset.uri, _shards(dataset)
    for uri in storage.walk(root):
        name = uri.removeprefix(f"{root}/")
        stale = name.endswith(storage.PARTIAL) or (name.startswith(SHARDS) and uri not in wanted)
        if stale and _OURS.fullmatch(name):
            storage.remove(uri)
