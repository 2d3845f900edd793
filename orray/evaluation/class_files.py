"""Parquet files of predictions. They list their classes, and their cells hold those by name."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from orray import storage
from orray.data.activities import UNLABELLED
from orray.errors import OrrayError, check_version
from orray.evaluation.documents import FORMAT_VERSION

WHO = dict.fromkeys(("case", "camera", "person"), "string")
LABELS = dict.fromkeys(("truth", "prediction"), "string")


def named(indices: np.ndarray, classes: Sequence[str]) -> pa.Array:
    """Class names, and null for -1."""
    return pa.array(classes, pa.string()).take(pa.array(indices, mask=indices == UNLABELLED))


def numbered(names: pa.ChunkedArray, classes: Sequence[str]) -> np.ndarray:
    """Undoes `named`."""
    return pc.index_in(names, pa.array(classes, pa.string())).fill_null(UNLABELLED).to_numpy()


def write_groups(uri: str, types: Mapping[str, Any], classes: Sequence[str], groups: Iterable[list]) -> None:
    """Each of `groups` is a list of columns, and stays a row group of its own."""
    schema = pa.schema(types, {"format_version": str(FORMAT_VERSION), "classes": json.dumps(list(classes))})
    with storage.writing(uri) as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for columns in groups:
            writer.write_table(pa.table(columns, schema=schema), row_group_size=len(columns[0]))


def read_groups(uri: str, limit: int | None) -> Iterator[tuple[pa.Table, list[str]]]:
    """The first `limit` groups, one at a time, each with the file's classes."""
    with storage.reading(uri) as file:
        parquet = pq.ParquetFile(file)
        if b"classes" not in (notes := parquet.schema_arrow.metadata or {}):
            raise OrrayError(f"{uri} is not a file of predictions: it names no classes.")
        check_version(uri, int(notes[b"format_version"]), FORMAT_VERSION)
        for group in range(parquet.num_row_groups)[:limit]:
            yield parquet.read_row_group(group, use_threads=False), json.loads(notes[b"classes"])
