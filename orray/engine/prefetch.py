"""Works one item ahead. Readers use it too, so it needs no torch."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch[T](items: Iterator[T]) -> Iterator[T]:
    """The same items, each made in a thread while the one before is in use."""
    with ThreadPoolExecutor(1, "prefetch") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
