"""A line from the driver to its workers, through the head's key-value store.

A worker whose line is cut ends itself. So none writes to a run after the driver has replaced it.
"""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray.experimental.internal_kv import internal_kv_get_gcs_client

CUT_OFF_SECONDS = 20  # How long a worker lives without an answer from the head.
POLL_SECONDS = 0.25
_SPACE, _GO, _STOP = b"orray", b"go", b"stop"


class Tether:
    def __init__(self) -> None:
        self.key = uuid.uuid4().hex.encode()
        self._put(b"", _GO)

    def ask_to_stop(self) -> None:
        self._put(b"", _STOP)

    def cut(self) -> None:
        _store().internal_kv_del(self.key, True, _SPACE)

    @contextmanager
    def held(self) -> Iterator[threading.Event]:
        """In a worker. The event is set once the driver asks to stop."""
        asked, ended = threading.Event(), threading.Event()

        def listen() -> None:
            try:
                while (order := self._get(b"")) and not ended.wait(POLL_SECONDS):
                    if order == _STOP:
                        asked.set()
            finally:
                if not ended.is_set():
                    os._exit(1)

        threading.Thread(target=listen, daemon=True).start()
        try:
            yield asked
        finally:
            ended.set()

    def tell(self, message: bytes) -> None:
        """From one worker to the others."""
        self._put(b"/message", message)

    def hear(self) -> bytes:
        while not (message := self._get(b"/message")):
            time.sleep(0.02)
        return message

    def _put(self, name: bytes, value: bytes) -> None:
        _store().internal_kv_put(self.key + name, value, True, _SPACE)

    def _get(self, name: bytes) -> bytes | None:
        return _store().internal_kv_get(self.key + name, _SPACE, timeout=CUT_OFF_SECONDS)


def _store() -> Any:
    return internal_kv_get_gcs_client()
