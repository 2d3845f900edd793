"""Which trials a sweep has, which may start, and how each ended. Kept in sweep.json."""

import json
import re
import time
from itertools import product
from typing import Any, Literal

from pydantic import BaseModel

from orray import storage
from orray.errors import OrrayError
from orray.evaluation.documents import SWEEP, read_document
from orray.evaluation.table import build_table
from orray.pipelines.progress import say
from orray.pipelines.sweeping import search
from orray.pipelines.sweeping.config import SweepConfig

FORMAT_VERSION = 1
TABLE_SECONDS = 30


class Trial(BaseModel):
    run: str
    row: str
    labels: float
    seed: int
    settings: dict[str, Any] = {}
    cutoffs: dict[int, float] = {}
    status: Literal["pending", "done", "stopped", "failed"] = "pending"
    error: str | None = None
    history: list[float] = []
    validation: float | None = None
    metrics: dict[str, float | None] | None = None
    by_class: dict[str, dict[str, float | None]] | None = None
    init: str | None = None
    labelled_cases: int | None = None
    labelled_frames: int | None = None


class Ledger:
    """A regime is a row, a share of the labels and a seed. Trials are compared within one only.

    `starts` holds a digest of each row's first weights, which must not change while a sweep grows.
    """

    def __init__(
        self, config: SweepConfig, task: str, metric: str, simulated: bool, starts: dict[str, str]
    ) -> None:
        self.config, self.uri = config, storage.join(config.out, SWEEP)
        self.heading = {"format_version": FORMAT_VERSION, "title": config.title, "metric": metric}
        self.heading |= {"task": task, "simulated": simulated}
        self.started: set[str] = set()
        self.shown = time.monotonic()
        before = read_document(self.uri) if storage.exists(self.uri) else {"trials": [], "starts": {}}
        if changed := [row for row, start in starts.items() if before["starts"].get(row, start) != start]:
            raise OrrayError(
                f"In {config.out}, the row {changed[0]!r} began from other weights. Choose a new --out."
            )
        self.heading["starts"], stored = before["starts"] | starts, before["trials"]
        # A failed trial gets another chance, with the settings that it had.
        kept = {each["run"]: Trial(**each) for each in stored if each["status"] in ("done", "stopped")}
        self.proposed = {each["run"]: each["settings"] for each in stored if each["settings"] and kept}
        count = config.samples if config.searcher == "optuna" else len(search.grid(config.search))
        self.regimes = []
        for seed, (place, row), labels in product(config.seeds, enumerate(config.rows), config.labels):
            name = f"trials/{place}-{re.sub('[^a-z0-9]+', '-', row.name.lower())[:40]}-{labels}-seed{seed}"
            runs = [f"{name}-{number}" for number in range(count)]
            if row in config.chosen_rows or kept.keys() >= {*runs}:
                self.regimes.append(
                    [kept.get(run) or Trial(run=run, row=row.name, labels=labels, seed=seed) for run in runs]
                )
        self._save()

    @property
    def trials(self) -> list[Trial]:
        return [trial for regime in self.regimes for trial in regime]

    @property
    def waiting(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == "pending" and trial.run not in self.started]

    def take(self) -> Trial | None:
        """A trial that may start now, if there is one.

        Trial n learns from its regime's trials up to n - `concurrent`, and waits for them. So what it
        does depends neither on timing nor on where the sweep was interrupted.
        """
        config = self.config
        adaptive = config.asha or config.searcher == "optuna"
        for regime in self.regimes:
            for number, trial in enumerate(regime):
                if trial.status != "pending" or trial.run in self.started:
                    continue
                earlier = regime[: max(0, number + 1 - config.concurrent)] if adaptive else []
                if any(each.status == "pending" for each in earlier):
                    break
                trial.settings = self.proposed.get(trial.run) or self._propose(earlier, number)
                trial.cutoffs = search.cutoffs([each.history for each in earlier]) if config.asha else {}
                self.started.add(trial.run)
                self._save()
                return trial
        return None

    def _propose(self, earlier: list[Trial], number: int) -> dict[str, Any]:
        if self.config.searcher == "grid":
            return search.grid(self.config.search)[number]
        scored = [(each.settings, each.validation) for each in earlier if each.validation is not None]
        return search.ask_optuna(self.config.search, scored, number)

    def record(self, trial: Trial, outcome: dict[str, Any]) -> None:
        for name, value in outcome.items():
            setattr(trial, name, value)
        self._save()
        ended = sum(each.status != "pending" for each in self.trials)
        about = ", ".join(
            [f"{trial.row}, {trial.labels:.0%}, seed {trial.seed}", *map(_setting, trial.settings.items())]
        )
        result = trial.error or ("" if trial.validation is None else f"validation {trial.validation:.3f}")
        say(f"[{ended}/{len(self.trials)}] {about}: {trial.status}  {result}")
        if time.monotonic() - self.shown > TABLE_SECONDS and ended < len(self.trials):
            say(f"\n{build_table(self.document()).markdown()}")
            self.shown = time.monotonic()

    def document(self) -> dict[str, Any]:
        return self.heading | {"trials": [trial.model_dump(mode="json") for trial in self.trials]}

    def _save(self) -> None:
        storage.write(self.uri, json.dumps(self.document(), indent=1).encode())


def _setting(item: tuple[str, Any]) -> str:
    return f"{item[0]} {item[1]:.3g}" if isinstance(item[1], float) else f"{item[0]} {item[1]}"
