"""From a sweep's trials to the cells of its table. Test figures play no part in any choice."""

import math
import statistics
from dataclasses import dataclass
from typing import Any

from orray.errors import OrrayError
from orray.evaluation.documents import NUMBER, Document, is_number, require

STATUSES = ("done", "stopped", "failed", "pending")
# The metrics of sweeps that pretrain, and so have no test scores: a caption and a heading for each.
UNTESTED = {
    "probe": ("Validation accuracy (%) of the few-label probe", "Probe"),
    "progress": ("One minus the validation error (%) of remaining progress", "1 - MAE"),
}
_TRIAL = {
    "run": str,
    "row": str,
    "labels": NUMBER,
    "seed": int,
    "settings": dict,
    "status": STATUSES,
    "validation": NUMBER | None,
    "metrics": dict | None,
    "by_class": dict | None,
}


@dataclass(frozen=True)
class Cell:
    """The trials of one row at one share of the labels, scored on all classes or on the one named `of`."""

    trials: list[Document]
    metric: str
    of: str | None = None

    @property
    def seeds(self) -> list[int]:
        return sorted({trial["seed"] for trial in self.trials})

    @property
    def chosen(self) -> list[Document]:
        """Each seed's done trial with the best validation score, the earliest if tied."""
        done = [trial for trial in self.trials if trial["status"] == "done"]
        rivals = ([trial for trial in done if trial["seed"] == seed] for seed in self.seeds)
        best = (max(trials, key=_validation) for trials in rivals if trials)
        return [trial for trial in best if is_number(self._score(trial))]

    @property
    def scores(self) -> list[float]:
        return [self._score(trial) for trial in self.chosen]

    def _score(self, trial: Document) -> Any:
        figures = trial.get("metrics") if self.of is None else (trial.get("by_class") or {}).get(self.of)
        return (figures or {}).get(self.metric)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(scores) if (scores := self.scores) else None

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation, which one seed does not have."""
        return statistics.stdev(scores) if len(scores := self.scores) > 1 else None

    @property
    def status(self) -> str:
        if any(trial["status"] == "pending" for trial in self.trials):
            return "pending"
        if not self.chosen:
            return "failed"
        return "done" if len(self.chosen) == len(self.seeds) else "partial"


def _validation(trial: Document) -> float:
    return trial["validation"] if is_number(trial.get("validation")) else -math.inf


def is_study(sweep: Document) -> bool:
    """Whether it compares models of actions at one share of the labels, and so has room for every score."""
    return sweep.get("task") == "action" and len({trial["labels"] for trial in sweep["trials"]}) == 1


def gather_cells(sweep: Document) -> dict[str, dict[float, Cell]]:
    """Cells by row, in order of first appearance, and then by rising share of the labels."""
    require(sweep, {"title": str, "metric": str, "simulated": bool, "trials": list}, "The sweep")
    if not sweep["trials"]:
        raise OrrayError("The sweep has no trials.")
    rows: dict[str, dict[float, Cell]] = {}
    for number, trial in enumerate(sweep["trials"], 1):
        require(trial, _TRIAL, name := f"Trial {number} of the sweep")
        if not 0 < trial["labels"] <= 1:
            raise OrrayError(f"{name} is damaged: 'labels' must be above 0 and at most 1.")
        if trial["run"].startswith("/") or "://" in trial["run"] or ".." in trial["run"].split("/"):
            raise OrrayError(f"{name} is damaged: 'run' must be a path inside the sweep's folder.")
        cells = rows.setdefault(trial["row"], {})
        cells.setdefault(trial["labels"], Cell([], sweep["metric"])).trials.append(trial)
    return {row: dict(sorted(cells.items())) for row, cells in rows.items()}
