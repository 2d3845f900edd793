"""The one progress line: rewritten in place on a terminal, repeated now and then in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from statistics import harmonic_mean, mean
from typing import TYPE_CHECKING

from orray.engine.periodic import every
from orray.errors import OrrayError

if TYPE_CHECKING:
    from orray.engine.run import Run

LOG_SECONDS = 15


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class _Line:
    def __init__(self) -> None:
        self.live, self.text, self.shown, self.due = sys.stderr.isatty(), "", "", 0.0

    def show(self, text: str) -> None:
        self.text = text
        if text != self.shown and (self.live or time.monotonic() >= self.due):
            print(
                f"\r{text}\033[K" if self.live else text,
                end="" if self.live else "\n",
                file=sys.stderr,
                flush=True,
            )
            self.shown, self.due = text, time.monotonic() + LOG_SECONDS

    def close(self) -> None:
        self.due = 0
        self.show(self.text)
        if self.live and self.shown:
            say("")


def counted[T](items: Iterable[T], total: int, noun: str) -> Iterator[T]:
    line = _Line()
    try:
        for done, item in enumerate(items, 1):
            line.show(f"{done}/{total} {noun}")
            yield item
    finally:
        line.close()


@contextmanager
def following(run: Run, steps: int, batch_size: int, unit: str) -> Iterator[None]:
    """Show a run's progress from its metrics file, which works wherever the workers are."""
    line = _Line()

    def update() -> None:
        if readings := [row for row in run.metrics(recent=True) if "data_wait" in row]:
            line.show(describe(readings[-3:], steps, batch_size, unit))

    try:
        with every(2, update):
            yield
    finally:
        with suppress(OrrayError):  # It must not hide why the run ended.
            update()
        line.close()


def describe(readings: list[dict[str, float]], steps: int, batch_size: int, unit: str) -> str:
    last = readings[-1]
    speed = harmonic_mean(row["samples_per_second"] for row in readings)
    left = timedelta(seconds=round((steps - last["step"]) * batch_size / speed))
    return (
        f"step {last['step']}/{steps}  loss {last['loss']:.3f}  {speed:,.1f} {unit}/s  "
        f"data wait {mean(row['data_wait'] for row in readings):.0%}  {left} left"
    )
