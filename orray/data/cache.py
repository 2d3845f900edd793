"""Copies of the chunks that a node has read from S3, shared by its processes. Off unless a folder is named.

Every epoch reads every chunk once, in a fresh order. So a full cache keeps what it has, and serves its
share of each epoch: making room for the newest would drop chunks just before they are wanted.
"""

import math
import os
import shutil
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from orray.data.dataset import digest
from orray.errors import OrrayError

FOLDER, SIZE = "ORRAY_CACHE_DIR", "ORRAY_CACHE_GB"
FORMAT_VERSION = 1
DEFAULT_GB = 50
LIFE_SECONDS = 24 * 3600  # Of an entry that nothing reads.
IDLE_SECONDS = 600  # After which a dataset that nothing reads gives way to another.
SWEEP_SECONDS = 300
SPARE = 0.1  # Of the disk, left for others: Ray fails on one that is nearly full.
_CHECKSUM = 4


@dataclass(frozen=True)
class Cache:
    """Its failures are misses. `folder` holds a subfolder for each dataset, and a count of their bytes."""

    folder: Path
    cap: float

    @classmethod
    def of_node(cls) -> Cache | None:
        if not (named := os.environ.get(FOLDER)):
            return None
        if not (place := Path(named).expanduser()).is_absolute():
            raise OrrayError(f"{FOLDER} must be the full path of a folder on this node, not {named!r}.")
        folder, cap = place / f"orray-{os.getuid()}", _cap()
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if (found := folder.lstat()).st_uid != os.getuid() or found.st_mode & 0o077:
                raise OrrayError(f"{folder} is open to other users. Delete it, or change {FOLDER}.")
            return cls(folder, cap)
        return None

    def entry(self, shard: str, version: str, streams: Sequence[str], chunk: int) -> Path:
        """`version` is the store's own mark of the shard's content."""
        dataset = shard.rsplit("/", 3)[0]
        return self.folder / digest(dataset) / digest(FORMAT_VERSION, shard, version, streams, int(chunk))

    def get(self, entry: Path) -> pa.Table | None:
        with suppress(OSError):
            if time.time() - self._swept() > SWEEP_SECONDS:
                with self._lock():
                    self._sweep(entry.parent)
        with suppress(OSError):
            content = memoryview(entry.read_bytes())
            if content[:_CHECKSUM] == _checksum(entry, content[_CHECKSUM:]):
                os.utime(entry)
                return pa.ipc.open_stream(content[_CHECKSUM:]).read_all()
            entry.unlink()  # Its bytes stay counted until the next sweep.
        return None

    def put(self, entry: Path, table: pa.Table) -> None:
        with suppress(OSError):
            if not self._has_room(table.nbytes):
                return
            sink, options = (
                pa.BufferOutputStream(),
                pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False),
            )
            with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
                writer.write_table(table)
            content = memoryview(sink.getvalue())
            checksum, size = _checksum(entry, content), _CHECKSUM + len(content)
            with self._lock():
                if not entry.exists() and self._has_room(size):
                    self._count(self._used() + size)  # First: a kill may then overcount, but not undercount.
                    self._write(entry, checksum, content)

    def _write(self, entry: Path, *parts: bytes | memoryview) -> None:
        partial = self.folder / "partial"
        entry.parent.mkdir(0o700, exist_ok=True)
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.writelines(parts)
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)

    def _sweep(self, wanted: Path) -> None:
        """Delete what has expired or must give way, and count the rest."""
        now, used, crowded = time.time(), 0, not self._has_room(0.05 * self.cap)
        (self.folder / "swept").touch()
        (self.folder / "partial").unlink(missing_ok=True)
        for dataset in filter(Path.is_dir, self.folder.iterdir()):
            entries = [(entry, entry.stat()) for entry in dataset.iterdir()]
            idle = dataset != wanted and all(now - stat.st_mtime > IDLE_SECONDS for _, stat in entries)
            for entry, stat in entries:
                if (idle and crowded) or now - stat.st_mtime > LIFE_SECONDS or used + stat.st_size > self.cap:
                    entry.unlink(missing_ok=True)
                else:
                    used += stat.st_size
        self._count(used)

    def _has_room(self, size: float) -> bool:
        disk = shutil.disk_usage(self.folder)
        return self._used() + size <= self.cap and disk.free - size > SPARE * disk.total

    def _used(self) -> float:
        try:
            return int((self.folder / "used").read_text())
        except FileNotFoundError, ValueError:
            return math.inf  # Until the next sweep.

    def _count(self, used: float) -> None:
        (self.folder / "counting").write_text(str(used))
        (self.folder / "counting").replace(self.folder / "used")

    def _swept(self) -> float:
        return (self.folder / "swept").stat().st_mtime if (self.folder / "swept").exists() else 0

    def _lock(self) -> FileLock:
        return FileLock(self.folder / "lock", timeout=1, mode=0o600, poll_interval=0.002)


def _cap() -> float:
    with suppress(ValueError):
        if 0 <= (size := float(os.environ.get(SIZE) or DEFAULT_GB)) < math.inf:
            return size * 1e9
    raise OrrayError(f"{SIZE} must be a number of gigabytes, not {os.environ[SIZE]!r}.")


def _checksum(entry: Path, content: memoryview) -> bytes:
    return zlib.crc32(content, zlib.crc32(entry.name.encode())).to_bytes(_CHECKSUM)
