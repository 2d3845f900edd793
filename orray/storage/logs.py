"""Files that grow for days. S3 cannot append, so there a long one goes on in parts, NAME.OFFSET."""

import os
import posixpath
import re
from contextlib import suppress

from orray.storage.failures import Missing, attempt
from orray.storage.files import check_fences, listing, read, remove, write
from orray.storage.paths import is_remote

PART_BYTES = 512 << 10


class Log:
    """Appends to a file that has no parts yet. An append costs the same however long the file is."""

    def __init__(self, uri: str) -> None:
        self.uri, self.offset, self.part = uri, 0, b""
        if is_remote(uri):
            with suppress(Missing):
                self.part = read(uri)

    def append(self, content: bytes) -> None:
        if not is_remote(self.uri):
            with attempt("write", self.uri):
                check_fences(self.uri)
                with open(self.uri, "ab") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            return
        if len(self.part) >= PART_BYTES:
            self.offset, self.part = self.offset + len(self.part), b""
        # The whole part each time, so that a request which is repeated adds nothing twice.
        write(f"{self.uri}.{self.offset:012d}" if self.offset else self.uri, self.part + content)
        self.part += content

    def join(self) -> None:
        """Leave one file."""
        if self.offset:
            replace_log(self.uri, read_log(self.uri))


def read_log(uri: str, last: int | None = None) -> bytes:
    """A file with its parts, or the `last` bytes of that."""
    parts = _parts(uri)
    try:
        if last:
            return b"".join(read(each, last) for each in [uri, *parts.values()][-2:])[-last:]
        content = bytearray(read(uri))
        for offset, part in parts.items():
            if offset == len(content):  # Else `replace_log` has dealt with it.
                content += read(part)
        return bytes(content)
    except Missing:
        if parts == _parts(uri):
            raise
        return read_log(uri, last)  # They were being joined.


def replace_log(uri: str, content: bytes) -> None:
    write(uri, content)
    for part in reversed(_parts(uri).values()):
        remove(part)


def _parts(uri: str) -> dict[int, str]:
    folder, name = posixpath.split(uri)
    found = (re.fullmatch(re.escape(name) + r"\.(\d{12})", each) for each in sorted(listing(folder)))
    return {int(match[1]): f"{uri}.{match[1]}" for match in found if match}
