"""A run directory: what a run is, how far it has come, and its checkpoints."""

import json
import posixpath
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from orray import storage
from orray.config import dump_yaml, parse_yaml
from orray.engine import lease
from orray.engine.checkpoints import FOLDER, Checkpoints, State
from orray.errors import OrrayError
from orray.evaluation.documents import CONFIG, METRICS, ORIGIN, SUMMARY, SWEEP, read_document, require

FORMAT_VERSION = 1
KEPT_CHECKPOINTS = 2
TAIL_BYTES = 16_384  # Of the metrics: enough for the latest rows.
WRITER = ".writer"  # Names the one journal that may write.
# Settings that may change when a run resumes. The data is known by its fingerprint, not its path.
FREE = {
    *("data", "out", "log_every", "checkpoint_every", "keep_checkpoints", "collapse_patience"),
    *("engine", "device", "workers", "min_workers", "retries", "collective_timeout", "max_wait"),
    *("accumulate", "compile", "graphs"),
}


@dataclass(frozen=True)
class Run:
    uri: str
    fences: frozenset[storage.Fence] = field(default=frozenset(), compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker's copy carries the lease of the command that sent it, and is stopped by its loss."""
        return Run, (self.uri, self.fences | storage.fences_around(self.uri))

    def path(self, name: str) -> str:
        return storage.join(self.uri, name)

    def settings(self) -> dict[str, Any]:
        """The resolved config, under dotted keys."""
        if not storage.exists(self.path(CONFIG)):
            raise OrrayError(f"{self.uri} is not a run directory: it has no {CONFIG}.")
        return parse_yaml(storage.read(self.path(CONFIG)), self.path(CONFIG))

    def origin(self) -> dict[str, Any]:
        """Digests of the run's `dataset` and `start`ing weights, and the `cases` that it has seen."""
        require(origin := read_document(self.path(ORIGIN)), {"dataset": str}, self.path(ORIGIN))
        return origin

    @contextmanager
    def claim(
        self,
        settings: dict[str, Any],
        fingerprint: str,
        cases: Sequence[str] = (),
        start: str = "",
        free: Collection[str] = (),
    ) -> Iterator[None]:
        """Record what this run is, and keep others out. Refuses a folder with anything else of value.

        `free` names settings that may change, besides those that always may.
        """
        origin = {"format_version": FORMAT_VERSION, "dataset": fingerprint, "start": start}
        if self._check_folder(settings, origin, free):
            yield
            return
        with lease.holding(self.uri):
            # Again, as the last holder may have written more, or finished, while this one waited.
            if not self._check_folder(settings, origin, free):
                storage.write(self.path(ORIGIN), json.dumps(origin | {"cases": list(cases)}).encode())
                storage.write(self.path(CONFIG), dump_yaml(settings))
            yield

    def _check_folder(self, settings: dict[str, Any], origin: dict[str, Any], free: Collection[str]) -> bool:
        """Returns whether it holds this run, finished."""
        names = [name for name in storage.listing(self.uri) if not name.endswith(storage.PARTIAL)]
        if ORIGIN not in names:
            if others := [name for name in names if not name.startswith(".")]:
                raise OrrayError(f"{self.uri} holds other files, such as {others[0]}. Choose a new --out.")
            return False
        stored = self.origin()
        if {SUMMARY, SWEEP} & {*names} or any(uri.endswith(".pt") for uri in storage.walk(self.uri)):
            self._check_same(settings, FREE | {*free})
            for key, other in (
                ("dataset", "was trained on other data"),
                ("start", "began from other weights"),
            ):
                if stored[key] != origin[key]:
                    raise OrrayError(f"{self.uri} {other}. Choose a new --out.")
        return SUMMARY in names

    def _check_same(self, settings: dict[str, Any], free: set[str]) -> None:
        stored, given = self.settings(), parse_yaml(dump_yaml(settings), CONFIG)
        changes = ", ".join(
            f"{name} {stored.get(name)} (now {given.get(name)})"
            for name in stored | given
            if name.split(".")[-1] not in free and stored.get(name) != given.get(name)
        )
        if changes:
            raise OrrayError(f"{self.uri} was started with {changes}. Match it, or choose a new --out.")

    def rewind(self) -> int:
        """Go back to the last whole checkpoint, drop what was logged after it, and return its step."""
        with storage.fenced(*self.fences):
            storage.remove(self.path(WRITER))
            step, logged = self.saved.fall_back(), b""
            with suppress(storage.Missing):
                logged = storage.read_log(self.path(METRICS))
            rows = logged.split(b"\n")[:-1][:step]  # A full disk leaves half a line.
            storage.replace_log(self.path(METRICS), b"".join(row + b"\n" for row in rows))
        return step

    def metrics(self, recent: bool = False) -> list[dict[str, float]]:
        """The logged rows, or only the `recent` ones. A row that is still being written is left out."""
        lines = storage.read_log(self.path(METRICS), TAIL_BYTES if recent else None).split(b"\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith(b"{")]

    def last_row(self) -> dict[str, float]:
        return self.metrics(recent=True)[-1]

    def summary(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        return json.loads(storage.read(self.path(SUMMARY))) if storage.exists(self.path(SUMMARY)) else None

    def finish(self, summary: dict[str, Any]) -> dict[str, Any]:
        summary = {"format_version": FORMAT_VERSION} | summary
        for folder in sorted({posixpath.dirname(uri) for uri in storage.walk(self.uri)}):
            if folder != self.uri and posixpath.basename(folder) == FOLDER:  # Its stages' too.
                Checkpoints(folder).seal()
        storage.write(self.path(SUMMARY), json.dumps(summary, indent=1).encode())
        return summary

    @property
    def saved(self) -> Checkpoints:
        return Checkpoints(self.path(FOLDER))

    def checkpoints(self) -> list[int]:
        return self.saved.steps()

    def step(self) -> int:
        """The step of the last checkpoint, or 0."""
        return max(self.checkpoints(), default=0)

    def checkpoint_uri(self, step: int) -> str:
        return self.saved.uri(step)

    def save(self, step: int, state: State, is_best: bool = False) -> None:
        self.saved.save(step, state, is_best)

    def load(self, step: int) -> State:
        return self.saved.load(step)

    def chosen(self) -> State:
        """The checkpoint to use."""
        return self.saved.chosen()
