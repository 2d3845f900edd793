"""One Parquet shard: consecutive rows of a recording, one row group a chunk."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orray import storage
from orray.data.cache import Cache
from orray.errors import OrrayError

CHUNK_BYTES = 3 << 20


@dataclass(frozen=True)
class Rows:
    """Times in seconds (N,), and the streams by name.

    An image stream is a list of N arrays (H, W) or (H, W, C), with None for an absent image. Size may
    change from row to row, but the images of a row share theirs. Any other stream is one array (N, ...).
    """

    time: np.ndarray
    streams: dict[str, Any]


def rows_per_chunk(row_bytes: int) -> int:
    """A power of two that makes a chunk worth a request, yet small enough to hold one for each lane."""
    return int(2 ** np.clip(np.floor(np.log2(CHUNK_BYTES / row_bytes)), 0, 5))


def content_digest(rows: Rows) -> str:
    content = hashlib.sha256(rows.time.tobytes())
    for name, stream in rows.streams.items():
        content.update(name.encode())
        for value in stream if isinstance(stream, list) else [stream]:
            content.update(b"-" if value is None else np.ascontiguousarray(value).data)
    return content.hexdigest()


def write_shard(uri: str, rows: Rows, chunk_rows: int, source: str) -> str:
    """Store rows, noting a digest of their `source`. Returns a digest of the content."""
    table, content = _to_table(rows), content_digest(rows)
    with storage.writing(uri) as file:
        pq.write_table(
            table.replace_schema_metadata({"source": source, "content": content}),
            file,
            row_group_size=chunk_rows,
            compression="lz4",  # A quarter larger than zstd, and read twice as fast.
            use_dictionary=False,
            write_statistics=["time"],
            write_page_checksum=True,
        )
    return content


def stored_content(uri: str, source: str) -> str | None:
    """The content digest of a shard, if one made from this source is already there."""
    try:
        with storage.reading(uri) as file:
            notes = pq.read_schema(file).metadata
            return notes[b"content"].decode() if notes[b"source"] == source.encode() else None
    except storage.Unavailable:
        raise
    except OrrayError:
        return None


def read_shard(uri: str, streams: Sequence[str], chunks: Sequence[int] | None = None) -> Rows:
    """These streams of a whole shard, or of some of its chunks end to end. Images are read-only views."""
    columns = ["time", "height", "width", *streams]
    cache = Cache.of_node() if storage.is_remote(uri) else None
    with _reading(uri) as file:
        if cache and chunks:
            table = pa.concat_tables(_through(cache, file, uri, columns, chunks))
        else:
            table, _ = _fetch(file, uri, columns, chunks)
        return Rows(table["time"].to_numpy(), {name: _from_column(table, name) for name in streams})


@contextmanager
def _reading(uri: str) -> Iterator[IO[bytes]]:
    """Tells a shard that is damaged or gone from a store that fails."""
    mend = "repeat the `orray ingest` or `orray simulate` command that made the dataset"
    try:
        with storage.reading(uri) as file:
            try:
                yield file
            except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
                # Arrow's own OSError is the plain one, with no number.
                if isinstance(error, OSError | MemoryError) and (type(error) is not OSError or error.errno):
                    raise
                raise OrrayError(f"Cannot read {uri}: it is damaged. Delete it, and {mend}.") from error
    except storage.Missing:
        raise storage.Missing(
            f"Cannot read {uri}: it does not exist. Unless its case was withdrawn or replaced, {mend}."
        ) from None


def _fetch(
    file: IO[bytes], uri: str, columns: list[str], chunks: Sequence[int] | None
) -> tuple[pa.Table, list[int]]:
    """The chunks end to end, and the number of rows in each."""
    shard = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=storage.is_remote(uri))
    groups = range(shard.num_row_groups) if chunks is None else chunks
    table = shard.read_row_groups(groups, columns, use_threads=False)
    every = [shard.metadata.row_group(group).num_rows for group in range(shard.num_row_groups)]
    lengths = [every[group] for group in groups]
    if (sum(every), sum(lengths)) != (shard.metadata.num_rows, len(table)):
        raise ValueError("The footer, which has no checksum, miscounts the rows.")
    return table, lengths


def _through(cache: Cache, file: Any, uri: str, columns: list[str], chunks: Sequence[int]) -> list[pa.Table]:
    """Opening `file` has asked S3 for its ETag, so a shard that is changed or gone is never served."""
    entries = {chunk: cache.entry(uri, file.details["ETag"], columns, chunk) for chunk in chunks}
    tables = {chunk: cache.get(entry) for chunk, entry in entries.items()}
    if lacking := [chunk for chunk, table in tables.items() if table is None]:
        rest, lengths = _fetch(file, uri, columns, lacking)
        for chunk, length in zip(lacking, lengths, strict=True):
            tables[chunk], rest = rest[:length], rest[length:]
            cache.put(entries[chunk], tables[chunk])
    return [tables[chunk] for chunk in chunks]


def _to_table(rows: Rows) -> pa.Table:
    columns = {pa.field("time", pa.float64()): pa.array(rows.time)}
    sizes = np.zeros((2, len(rows.time)), np.int32)
    for name, stream in rows.streams.items():
        if isinstance(stream, np.ndarray):
            # Not `from_numpy_ndarray`, which misjudges the strides of an axis of length 1.
            kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(stream.dtype), stream.shape[1:])
            flat = pa.FixedSizeListArray.from_arrays(stream.ravel(), stream[0].size)
            tensors = pa.ExtensionArray.from_storage(kind, flat)
            columns[pa.field(name, tensors.type)] = tensors
            continue
        present = {row: image for row, image in enumerate(stream) if image is not None}
        for row, image in present.items():
            sizes[:, row] = image.shape[:2]
        dtype = np.result_type(np.uint8, *{image.dtype for image in present.values()})
        channels = next((image.shape[2:] for image in present.values()), ())
        notes = {"dtype": dtype.str, "channels": json.dumps(channels)}
        columns[pa.field(name, pa.large_binary(), metadata=notes)] = _cells(stream, dtype)
    if sizes.any():
        columns[pa.field("height", pa.int32())], columns[pa.field("width", pa.int32())] = map(pa.array, sizes)
    return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(list(columns)))


def _cells(images: list[np.ndarray | None], dtype: np.dtype) -> pa.Array:
    """The pixels of each image as one value, copied only once."""
    ends = np.cumsum([0, *(0 if image is None else image.size for image in images)])
    pixels = np.empty(ends[-1], dtype)
    for image, start in zip(images, ends, strict=False):
        if image is not None:
            pixels[start : start + image.size].reshape(image.shape)[:] = image
    present = np.packbits([image is not None for image in images], bitorder="little")
    buffers = [pa.py_buffer(part) for part in (present, ends * dtype.itemsize, pixels)]
    return pa.Array.from_buffers(pa.large_binary(), len(images), buffers)


def _from_column(table: pa.Table, name: str) -> Any:
    field = table.schema.field(name)
    if isinstance(field.type, pa.FixedShapeTensorType):
        return table[name].combine_chunks().to_numpy_ndarray()
    dtype, channels = np.dtype(field.metadata[b"dtype"].decode()), json.loads(field.metadata[b"channels"])
    return [
        np.frombuffer(cell.as_buffer(), dtype).reshape(height, width, *channels) if cell.is_valid else None
        for cell, height, width in zip(
            table[name], table["height"].to_pylist(), table["width"].to_pylist(), strict=True
        )
    ]
