"""Lets training reach a checkpoint after Ctrl-C, or the SIGTERM that schedulers send before they kill."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)
NOTICE = b"\nStopping at a checkpoint. Press Ctrl-C to leave at once.\n"


class Terminated(KeyboardInterrupt):
    """By SIGTERM."""


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Gives a function that says if a signal has come. It is raised when the block ends."""
    heard: list[type[KeyboardInterrupt]] = []

    def hear(number: int, frame: object) -> None:
        # A scheduler may send SIGTERM to a process and again to its group.
        if heard and number == signal.SIGINT:
            raise KeyboardInterrupt
        if not heard:
            os.write(2, NOTICE if sys.stderr.isatty() else NOTICE[1:])  # print could be under way.
        heard.append(Terminated if number == signal.SIGTERM else KeyboardInterrupt)

    own = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, hear) for number in own}
    try:
        yield lambda: bool(heard)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if heard:
        raise heard[0]
