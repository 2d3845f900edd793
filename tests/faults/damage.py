"""What goes wrong with files."""

from contextlib import suppress
from pathlib import Path

from orray import storage


def truncate(uri):
    content = storage.read(uri)
    storage.write(uri, content[: len(content) // 2])


def corrupt(uri):
    """Flip one bit in every hundred bytes of the second quarter, and leave the header and the footer."""
    content = bytearray(storage.read(uri))
    for place in range(len(content) // 4, len(content) // 2, 100):
        content[place] ^= 1
    storage.write(uri, bytes(content))


def fill(disk):
    """Returns the file that takes up all the room."""
    ballast = Path(disk, "ballast")
    with suppress(OSError), ballast.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    return ballast
