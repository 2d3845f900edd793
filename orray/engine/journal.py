"""Writes a run's metrics, TensorBoard events and checkpoints in the background, in order."""

import json
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from orray import storage
from orray.engine import events
from orray.engine.monitor import Row, diverged
from orray.engine.run import KEPT_CHECKPOINTS, WRITER, Run
from orray.errors import OrrayError
from orray.evaluation.documents import METRICS


class Journal:
    """A checkpoint appears only after the rows that lead to it. A failed write fails a later call.

    A run has one journal at a time. An older one, as of a worker that was cut off, can no longer write.
    """

    def __init__(self, run: Run, start: int, keep: int = KEPT_CHECKPOINTS) -> None:
        self.run, self.keep = run, keep
        self.writes: list[Future[None]] = []
        self.rows: list[tuple[float, Row]] = []
        self.interval, self.flushed = 5 if storage.is_remote(run.uri) else 0.5, 0.0
        with ExitStack() as stack:
            stack.enter_context(storage.fenced(*run.fences))
            pen = storage.Fence(run.path(WRITER), uuid.uuid4().hex)
            storage.write(pen.uri, pen.token.encode())
            stack.enter_context(storage.fenced(pen))
            stack.callback(_give_up, pen)
            self.metrics = storage.Log(run.path(METRICS))
            self.curves = storage.Log(events.begin_curves(run, start))
            self.thread = stack.enter_context(ThreadPoolExecutor(1, "journal"))
            self.opened = stack.pop_all()

    def log(self, rows: list[Row]) -> None:
        self.rows += [(time.time(), row) for row in rows]
        if self.rows and time.monotonic() - self.flushed > self.interval:
            self._flush()

    def checkpoint(self, step: int, state: dict[str, Any], is_best: bool) -> None:
        """Rows that follow are written after it, so the log is never more than an interval ahead."""
        self._settle()  # One snapshot in memory at a time, however slow the storage.
        snapshot = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to("cpu", copy=True), state)
        self._flush()
        self._submit(partial(self._save, step, snapshot, is_best))

    def close(self) -> None:
        with self.opened:
            self._flush()
            self._settle()
            self.metrics.join()

    def _flush(self) -> None:
        while self.writes and self.writes[0].done():
            self.writes[0].result()  # A failed one stays, so that no row is written after a gap.
            del self.writes[0]
        if self.rows:
            self._submit(partial(self._append, self.rows))
        self.rows, self.flushed = [], time.monotonic()

    def _settle(self) -> None:
        for write in self.writes:
            write.result()
        self.writes.clear()

    def _submit(self, write: Callable[[], None]) -> None:
        def after(earlier: list[Future[None]]) -> None:
            for each in earlier:
                each.result()
            write()

        self.writes.append(self.thread.submit(after, self.writes[-1:]))

    def _save(self, step: int, state: dict[str, Any], is_best: bool) -> None:
        # The last loss was computed before the last update, so it does not vouch for these weights.
        if not all(leaf.isfinite().all() for leaf in tree_leaves(state) if isinstance(leaf, torch.Tensor)):
            raise diverged(step)
        self.run.save(step, state, is_best)
        state.clear()  # Before the copy that is read back takes as much memory again.
        self.run.saved.prune(self.keep)

    def _append(self, rows: list[tuple[float, Row]]) -> None:
        self.metrics.append("".join(json.dumps(row) + "\n" for _, row in rows).encode())
        points = (
            events.scalars(
                {name: row[name] for name in row.keys() - {"step", "time"}}, int(row["step"]), when
            )
            for when, row in rows
        )
        self.curves.append(events.records(points))


def _give_up(pen: storage.Fence) -> None:
    with suppress(OrrayError):
        storage.remove(pen.uri)
