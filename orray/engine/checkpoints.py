"""A run's checkpoints: which to resume from, which to use, and which to keep.

step-N.pt         the state after step N
best.pt           the weights that have scored best on validation
best-before-N.pt  what best.pt was until step N, for as long as the run could fall back past N
chosen.json       the step whose weights a finished run reported on
"""

import io
import json
import re
import sys
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orray import storage
from orray.errors import OrrayError, check_version
from orray.evaluation.documents import read_document, require

FORMAT_VERSION = 1
FOLDER, BEST, CHOSEN = "checkpoints", "best.pt", "chosen.json"
State = dict[str, Any]


class Damaged(OrrayError):
    """A checkpoint was read to its end, and is not what was written."""


@dataclass(frozen=True)
class Checkpoints:
    folder: str

    def uri(self, name: int | str) -> str:
        """Of a step's checkpoint, or of another file."""
        return storage.join(self.folder, name if isinstance(name, str) else f"step-{name:08d}.pt")

    def steps(self, kind: str = "step") -> list[int]:
        found = (re.fullmatch(rf"{kind}-(\d+)\.pt", name) for name in storage.listing(self.folder))
        return sorted(int(match[1]) for match in found if match)

    def save(self, step: int, state: State, is_best: bool) -> None:
        had_best = storage.exists(self.uri(BEST))
        state = state | {"format_version": FORMAT_VERSION, "step": step}
        state |= {"is_best": is_best, "has_best": is_best or had_best}
        if is_best:  # First, as the step's own file vouches for it.
            if had_best:
                storage.move(self.uri(BEST), self.uri(_before(step)))
            self._write(BEST, state)
        self._write(step, state)

    def prune(self, keep: int) -> None:
        """Delete all but the last `keep`, once the last has been read back whole."""
        if len(steps := self.steps()) <= keep:
            return
        self.load(steps[-1])
        for step in steps[:-keep]:
            storage.remove(self.uri(step))
        for step in self.steps("best-before"):
            if step <= steps[-keep]:
                storage.remove(self.uri(_before(step)))

    def load(self, name: int | str) -> State:
        import torch  # Only now, so that runs without weights start without it.

        content = io.BytesIO(storage.read(uri := self.uri(name)))
        try:
            archive = zipfile.ZipFile(content)
            # torch writes checksums but never reads them, and leaves an entry marked as a folder unread.
            if archive.testzip() or any(entry.external_attr for entry in archive.infolist()):
                raise zipfile.BadZipFile
            content.seek(0)
            state = torch.load(content, map_location="cpu", weights_only=True)
            version = state["format_version"]
        except MemoryError:
            raise
        except Exception as error:
            raise Damaged(
                f"{uri} is damaged. Restore it from a copy, or repeat the command that was training, which "
                "goes back to the checkpoint before."
            ) from error
        check_version(uri, version, FORMAT_VERSION)
        return state

    def fall_back(self) -> int:
        """Make the last whole checkpoint the last one, with the best weights as they then were."""
        steps = self.steps()
        state = next(filter(None, map(self._whole, reversed(steps))), {})
        if steps and not state:
            raise OrrayError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a copy, or move that folder "
                "away to train from the start."
            )
        step = state.get("step", 0)
        for name in storage.listing(self.folder):
            if name.endswith(storage.PARTIAL) or name == CHOSEN:
                storage.remove(self.uri(name))
        for later in (each for each in steps if each > step):
            self._set_aside(later, f"going back to step {step}")
        if undone := [each for each in self.steps("best-before") if each > step]:
            for later in undone[1:]:
                storage.remove(self.uri(_before(later)))
            storage.move(self.uri(_before(undone[0])), self.uri(BEST))
        self._mend_best(state)
        return step

    def _mend_best(self, state: State) -> None:
        best = self._whole(BEST)
        if best and best["step"] <= state.get("step", 0):
            return
        if not state.get("has_best"):
            if best and not state:  # Whoever deleted the other checkpoints may have meant to keep this one.
                storage.move(uri := self.uri(BEST), aside := self.uri(f"earlier-{best['step']:08d}.pt"))
                print(f"With only {uri} left, training starts again. It is now {aside}.", file=sys.stderr)
            storage.remove(self.uri(BEST))
            return
        for kept in filter(None, map(self._whole, reversed(self.steps()))):
            if kept["is_best"] and kept["best"] == state["best"]:
                if not best and storage.exists(self.uri(BEST)):
                    self._set_aside(BEST, f"taking its weights from step {kept['step']}")
                self._write(BEST, kept)
                return
        raise OrrayError(
            f"{self.uri(BEST)} is damaged or missing, and no checkpoint holds those weights. Restore it from "
            f"a copy, or move {self.folder} away to train from the start."
        )

    def chosen(self) -> State:
        """The best on validation, else the last. Of a finished run, only what it reported on."""
        names = storage.listing(self.folder)
        if CHOSEN in names:
            require(note := read_document(self.uri(CHOSEN)), {"step": int, "file": str}, self.uri(CHOSEN))
            for name in (note["file"], note["step"]):
                if (state := self._whole(name)) and state["step"] == note["step"]:
                    return state
            raise OrrayError(
                f"{self.uri(note['file'])} is damaged, missing or replaced: the run's results are of its "
                f"weights at step {note['step']}. Restore it from a copy, or train again with a new --out."
            )
        if not (steps := self.steps()):
            raise OrrayError(f"{self.folder.removesuffix(f'/{FOLDER}')} has no checkpoint yet.")
        if BEST in names:
            return self.load(BEST)
        last = self.load(steps[-1])
        return self.load(BEST) if last.get("has_best") else last  # Which says that it is missing.

    def seal(self) -> None:
        """Note which weights are the result, so that no loss of a file can put others in their place."""
        names = storage.listing(self.folder)
        if CHOSEN not in names and self.steps():
            step = self.chosen()["step"]
            file = BEST if BEST in names else self.uri(step).rpartition("/")[2]
            note = {"format_version": FORMAT_VERSION, "step": step, "file": file}
            storage.write(self.uri(CHOSEN), json.dumps(note).encode())

    def _whole(self, name: int | str) -> State | None:
        with suppress(Damaged, storage.Missing):
            return self.load(name)
        return None

    def _set_aside(self, name: int | str, remedy: str) -> None:
        storage.move(uri := self.uri(name), f"{uri}.damaged")
        print(f"{uri} is damaged: {remedy}. It is kept as {uri}.damaged.", file=sys.stderr, flush=True)

    def _write(self, name: int | str, state: State) -> None:
        import torch

        content = io.BytesIO()
        torch.save({key: state[key] for key in state if (name, key) != (BEST, "optimizer")}, content)
        storage.write(self.uri(name), content.getvalue())


def _before(step: int) -> str:
    return f"best-before-{step:08d}.pt"
