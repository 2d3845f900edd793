"""A stored dataset: the index of its cases and recordings, and its label intervals."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from orray import storage
from orray.data.ledger import Ledger
from orray.errors import OrrayError, check_version

FORMAT_VERSION = 1
CHUNKS_PER_SHARD = 32
INDEX, LABELS, SHARDS = "index.json", "labels.parquet", "shards"
LABEL_SCHEMA = pa.schema(
    {
        "case": pa.string(),
        "camera": pa.string(),
        "person": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "label": pa.string(),
    }
)

Split = Literal["train", "val", "test"]


def digest(*parts: object) -> str:
    """A short, stable name for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


class Case(BaseModel, frozen=True):
    """One operation or trial: the unit of splitting."""

    split: Split
    group: str = ""


class Recording(BaseModel, frozen=True):
    """Rows on the case's clock from one camera, one sensor table or one tracked person."""

    case: str
    camera: str = ""
    person: str = ""
    kind: Literal["images", "sensors", "joints"] = "images"
    streams: tuple[str, ...]
    rows: int
    chunk_rows: int
    details: dict[str, Any] = {}  # What the values mean: mask classes, channel names, a skeleton.
    source: str = ""  # A digest of the files and settings that it was made from.
    content: str = ""  # A digest of its rows.
    version: int = 0  # How often it has been replaced.

    @property
    def key(self) -> str:
        """Hashed, so that names from users' files never become paths."""
        return digest(self.case, self.camera, self.person, self.kind)

    @property
    def description(self) -> dict[str, Any]:
        """What is known of it before its files are decoded."""
        return self.model_dump(exclude={"source", "content", "version"})

    @property
    def shard_rows(self) -> int:
        return self.chunk_rows * CHUNKS_PER_SHARD

    @property
    def shards(self) -> int:
        return -(-self.rows // self.shard_rows)

    def shard_span(self, shard: int) -> range:
        return range(shard * self.shard_rows, min((shard + 1) * self.shard_rows, self.rows))

    def shard_uri(self, root: str, shard: int) -> str:
        # A replacement lies beside the shards that it replaces until the index names it.
        folder = digest(self.key, self.version) if self.version else self.key
        return storage.join(root, f"{SHARDS}/{folder}/{shard:06d}.parquet")


class Interval(NamedTuple):
    """A label on [start, end) seconds. An empty camera or person means all of the case's."""

    case: str
    camera: str
    person: str
    start: float
    end: float
    label: str


def read_labels(uri: str) -> list[Interval]:
    with storage.reading(uri) as file:
        return [Interval(**row) for row in pq.read_table(file).to_pylist()]


class Index(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    fingerprint: str  # Of the content: the same wherever and whenever it was written.
    source: str = ""  # Of a simulation's settings, to recognise a repeated command.
    cases: dict[str, Case]
    recordings: list[Recording]
    history: list[str] = []  # The fingerprint of each revision, ending with this one.
    ledger: Ledger = Ledger()

    @property
    def labels_file(self) -> str:
        return f"labels/{len(self.history):06d}.parquet"

    @property
    def unlabelled_fingerprint(self) -> str:
        """The fingerprint of all but the labels."""
        cases = {name: case.model_dump() for name, case in self.cases.items()}
        return digest(cases, [(each.description, each.content) for each in self.recordings])


@dataclass(frozen=True)
class Dataset:
    uri: str
    index: Index

    @staticmethod
    def index_uri(uri: str) -> str:
        return storage.join(uri, INDEX)

    @classmethod
    def open(cls, location: storage.Location) -> Dataset:
        uri = storage.resolve(location)
        path = cls.index_uri(uri)
        if not storage.exists(path):
            if storage.exists(storage.join(uri, SHARDS)):
                raise OrrayError(f"{uri} is unfinished. Repeat the command that was writing it.")
            fault = f"is not a dataset: it has no {INDEX}" if storage.exists(uri) else "does not exist"
            raise OrrayError(f"{uri} {fault}. Make a dataset with `orray ingest` or `orray simulate`.")
        try:
            stored = json.loads(storage.read(path))
            check_version(uri, stored["format_version"], FORMAT_VERSION)
            return cls(uri, Index.model_validate(stored))
        except (ValueError, KeyError, TypeError) as error:
            raise OrrayError(f"{path} is damaged, or is not the index of an orray dataset.") from error

    @classmethod
    def empty(cls, uri: str) -> Dataset:
        """What stands at `uri` before the first revision."""
        return cls(uri, Index(fingerprint="", cases={}, recordings=[]))

    @property
    def simulated(self) -> bool:
        return any(recording.details.get("simulated") for recording in self.index.recordings)

    def select(self, streams: tuple[str, ...], split: Split | None = None) -> list[Recording]:
        """The recordings that have all these streams, from one split or from all."""
        chosen = [
            recording
            for recording in self.index.recordings
            if set(streams) <= set(recording.streams)
            and split in (None, self.index.cases[recording.case].split)
        ]
        if not chosen:
            where = f" in its {split} split" if split else ""
            raise OrrayError(f"{self.uri} has no recording with {' and '.join(streams)}{where}.")
        return chosen

    def labels(self) -> list[Interval]:
        return read_labels(storage.join(self.uri, self.index.labels_file)) if self.index.cases else []

    def __str__(self) -> str:
        splits = [case.split for case in self.index.cases.values()]
        counts = ", ".join(f"{splits.count(name)} {name}" for name in ("train", "val", "test"))
        rows: Counter[str] = Counter()
        for recording in self.index.recordings:
            rows[recording.kind] += recording.rows
        tracks = sum(recording.kind == "joints" for recording in self.index.recordings)
        tracked = f"frames in {tracks:,} track{'s' * (tracks != 1)}"
        units = {"images": "frames", "sensors": "sensor rows", "joints": tracked}
        sizes = ", ".join(f"{rows[kind]:,} {unit}" for kind, unit in units.items() if kind in rows)
        return f"{self.uri}: {sizes or 'no rows'}, {len(splits):,} cases ({counts})"
