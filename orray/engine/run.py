"""A run directory: what a run is, how far it has come, and its checkpoints."""

import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from orray import storage
from orray.config import dump_yaml, parse_yaml
from orray.engine import lease
from orray.errors import OrrayError
from orray.evaluation.documents import METRICS, SUMMARY, SWEEP, read_document, require

FORMAT_VERSION = 1
KEPT_CHECKPOINTS = 2
TAIL_BYTES = 16_384  # Of the metrics: enough for the latest rows.
CONFIG, ORIGIN = "config.yaml", "run.json"
# Settings that may change when a run resumes. The data is known by its fingerprint, not its path.
FREE = {"data", "out", "engine", "workers", "device", "log_every", "checkpoint_every", "collapse_patience"}
FREE |= {"accumulate", "compile", "graphs"}


@dataclass(frozen=True)
class Run:
    uri: str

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
        names = [name for name in storage.listing(self.uri) if not name.endswith(storage.PARTIAL)]
        origin = {"format_version": FORMAT_VERSION, "dataset": fingerprint, "start": start}
        if ORIGIN not in names:
            if others := [name for name in names if not name.startswith(".")]:
                raise OrrayError(f"{self.uri} holds other files, such as {others[0]}. Choose a new --out.")
        else:
            stored = self.origin()
            if {SUMMARY, SWEEP} & {*names} or any(uri.endswith(".pt") for uri in storage.walk(self.uri)):
                self._check_same(settings, FREE | {*free})
                for key, other in (
                    ("dataset", "was trained on other data"),
                    ("start", "began from other weights"),
                ):
                    if stored[key] != origin[key]:
                        raise OrrayError(f"{self.uri} {other}. Choose a new --out.")
        if SUMMARY in names:
            yield
            return
        with lease.holding(self.uri):
            storage.write(self.path(ORIGIN), json.dumps(origin | {"cases": list(cases)}).encode())
            storage.write(self.path(CONFIG), dump_yaml(settings))
            yield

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
        """Drop what was logged after the last checkpoint, and return that checkpoint's step."""
        step = self.step()
        logged = storage.read(self.path(METRICS)) if storage.exists(self.path(METRICS)) else b""
        storage.write(self.path(METRICS), b"".join(logged.splitlines(keepends=True)[:step]))
        for uri in storage.walk(self.path("checkpoints")):
            if uri.endswith(storage.PARTIAL):
                storage.remove(uri)
        return step

    def metrics(self, recent: bool = False) -> list[dict[str, float]]:
        """The logged rows, or only the `recent` ones. A row that is still being written is left out."""
        lines = storage.read(self.path(METRICS), TAIL_BYTES if recent else None).split(b"\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith(b"{")]

    def last_row(self) -> dict[str, float]:
        return self.metrics(recent=True)[-1]

    def summary(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        return json.loads(storage.read(self.path(SUMMARY))) if storage.exists(self.path(SUMMARY)) else None

    def finish(self, summary: dict[str, Any]) -> dict[str, Any]:
        summary = {"format_version": FORMAT_VERSION} | summary
        storage.write(self.path(SUMMARY), json.dumps(summary, indent=1).encode())
        return summary

    def checkpoints(self) -> list[int]:
        names = storage.listing(self.path("checkpoints"))
        return sorted(int(match[1]) for name in names if (match := re.fullmatch(r"step-(\d+)\.pt", name)))

    def step(self) -> int:
        """The step of the last checkpoint, or 0."""
        return max(self.checkpoints(), default=0)

    def checkpoint_uri(self, step: int | str) -> str:
        return self.path("checkpoints/best.pt" if step == "best" else f"checkpoints/step-{step:08d}.pt")

    def save(self, step: int, state: dict[str, Any], is_best: bool = False) -> None:
        stamp = {"format_version": FORMAT_VERSION, "step": step}
        if is_best:  # First: a kill between the two repeats these steps, and so this write.
            _write(
                self.checkpoint_uri("best"), stamp | {key: state[key] for key in state.keys() - {"optimizer"}}
            )
        _write(self.checkpoint_uri(step), stamp | state)
        for old in self.checkpoints()[:-KEPT_CHECKPOINTS]:
            storage.remove(self.checkpoint_uri(old))

    def load(self, step: int | str) -> dict[str, Any]:
        uri = self.checkpoint_uri(step)
        content = io.BytesIO(storage.read(uri))
        try:
            if zipfile.ZipFile(content).testzip():  # torch writes checksums but never reads them.
                raise zipfile.BadZipFile
            content.seek(0)
            state = torch.load(content, map_location="cpu", weights_only=True)
        except Exception as error:
            raise OrrayError(f"{uri} is damaged. Delete it to go back to the checkpoint before.") from error
        if state["format_version"] > FORMAT_VERSION:
            raise OrrayError(f"{uri} has format version {state['format_version']}. Upgrade orray.")
        return state

    def chosen(self) -> dict[str, Any]:
        """The checkpoint to use: the best on validation where there was any, else the last."""
        if not (step := self.step()):
            raise OrrayError(f"{self.uri} has no checkpoint yet.")
        return self.load("best" if storage.exists(self.checkpoint_uri("best")) else step)


def _write(uri: str, state: dict[str, Any]) -> None:
    content = io.BytesIO()
    torch.save(state, content)
    storage.write(uri, content.getvalue())
