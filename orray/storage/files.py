"""Reading, writing and listing. "There is no such file" is always the store's own answer."""

import errno
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import fsspec

from orray.storage.failures import Missing, attempt
from orray.storage.fences import fences_around
from orray.storage.paths import is_remote

PARTIAL = ".partial"
# Anything smaller, as shards are, goes to S3 in one request, of which a kill leaves nothing.
PART_BYTES = 128 << 20
LARGEST_REQUEST = 5 << 30


def filesystem(uri: str) -> fsspec.AbstractFileSystem:
    if not is_remote(uri):
        return fsspec.filesystem("file")
    from orray.storage.s3 import client  # Only now, as it takes a second to load.

    return client()


def exists(uri: str) -> bool:
    with attempt("reach", uri), suppress(FileNotFoundError, NotADirectoryError):
        filesystem(uri).info(uri)  # fsspec's `exists` takes any failure for a no.
        return True
    return False


def listing(folder: str) -> dict[str, str]:
    """The names in a folder (none if it is missing), each with a stamp that changes with the file."""
    with attempt("list", folder), suppress(FileNotFoundError):
        if not is_remote(folder):
            return {entry.name: _stamp(entry) for entry in os.scandir(folder)}
        return {
            posixpath.basename(entry["name"]): f"{entry['size']} {entry.get('ETag')}"
            for entry in filesystem(folder).ls(folder, detail=True)
            if not entry["name"].endswith("/")  # Consoles mark folders with an empty object.
        }
    return {}


def _stamp(entry: os.DirEntry[str]) -> str:
    try:
        stat = entry.stat(follow_symlinks=entry.is_file())
    except FileNotFoundError:  # A running job has just replaced or removed it.
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns}"


def walk(folder: str) -> list[str]:
    """The URI of every file under a folder."""
    with attempt("list", folder):
        return [f"s3://{path}" if is_remote(folder) else path for path in filesystem(folder).find(folder)]


def read(uri: str, last: int | None = None) -> bytes:
    """A whole file, or its `last` bytes."""
    with attempt("read", uri):
        # One request, so that the bytes are those of one version.
        return filesystem(uri).cat_file(uri, start=-last if last else None, max_concurrency=1)


@contextmanager
def reading(uri: str) -> Iterator[IO[bytes]]:
    """A seekable file that fetches only what is asked. Errors in the block are blamed on the file."""
    with attempt("read", uri), filesystem(uri).open(uri, cache_type="none") as file:
        yield file


@contextmanager
def writing(uri: str) -> Iterator[IO[bytes]]:
    """A file that appears whole when the block ends, or not at all."""
    with attempt("write", uri), (_uploading if is_remote(uri) else _replacing)(uri) as file:
        yield file


@contextmanager
def _uploading(uri: str) -> Iterator[IO[bytes]]:
    file = filesystem(uri).open(uri, "wb", block_size=PART_BYTES)
    try:
        yield file
        file.close()
    except BaseException:
        file.closed = True  # Else it would be committed when it is collected.
        with suppress(Exception):
            file.discard()
        raise


@contextmanager
def _replacing(uri: str) -> Iterator[IO[bytes]]:
    partial = Path(f"{uri}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    check_fences(uri)
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        check_fences(uri)
        partial.replace(uri)
    finally:
        partial.unlink(missing_ok=True)


def write(uri: str, content: bytes) -> None:
    if is_remote(uri):
        with attempt("write", uri):
            filesystem(uri).pipe_file(uri, content, chunksize=LARGEST_REQUEST // 2)
    else:
        with writing(uri) as file:
            file.write(content)


def create(uri: str, content: bytes) -> bool:
    """Write a file unless there is one. Of all who try at once, each with other content, one gets True."""
    with attempt("write", uri):
        try:
            if is_remote(uri):
                filesystem(uri).pipe_file(uri, content, mode="create")
            else:
                _create(Path(uri), content)
            return True
        except FileExistsError:
            pass
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
            write(uri, content)  # A server with no conditional writes. The last of those who try wins.
    with suppress(Missing):
        return read(uri) == content  # It may be ours, by a request whose answer was lost.
    return False


def _create(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    try:
        path.write_bytes(content)
    except OSError:  # Such as a full disk.
        path.unlink()
        raise


def move(uri: str, target: str) -> None:
    """Rename a file within its folder, over any other."""
    with attempt("move", uri):
        if is_remote(uri):
            filesystem(uri).cp_file(uri, target)
            filesystem(uri).rm_file(uri)
        else:
            check_fences(uri)
            os.replace(uri, target)


def remove(uri: str) -> None:
    """Make sure that there is no such file."""
    with attempt("remove", uri), suppress(FileNotFoundError):
        if not is_remote(uri):
            check_fences(uri)
        filesystem(uri).rm_file(uri)


def check_fences(path: str) -> None:
    """For a disk. The S3 client does the same before each attempt."""
    for fence in fences_around(path):
        try:
            fence.verify(Path(fence.uri).read_bytes())
        except FileNotFoundError:
            fence.verify(b"")
