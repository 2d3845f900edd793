"""The results of a sweep or of one run as a table, in Markdown, CSV and LaTeX."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from orray.evaluation.documents import Document, is_number
from orray.evaluation.sweeps import UNTESTED, Cell, gather_cells, is_study
from orray.evaluation.text import (
    MISSING,
    as_csv,
    brief,
    duration,
    for_latex,
    for_markdown,
    metric_name,
    percent,
    share,
    who,
    width,
)

STAND_IN = "inflated ImageNet"
STUDIED, STUDIED_CLASSES = ("accuracy", "precision", "recall", "f1", "auprc"), 4
TITLES = {"activity": "Activity recognition", "segmentation": "Segmentation", "action": "Action recognition"}
Grid = dict[str, dict[float, Cell]]
# What they show, their headings, and each row's cells.
Columns = tuple[str, list[str], Sequence[Sequence[Cell | None]]]


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    simulated: bool
    header: list[str]
    rows: list[list[str]]
    records: list[dict[str, Any]]
    """The unrounded figures, one a line of the CSV."""
    best: set[tuple[int, int]] = field(default_factory=set)
    """The (row, column) of each entry to set in bold."""
    task: str = ""

    @property
    def _heading(self) -> str:
        return f"{self.title}{' (simulated data)' if self.simulated else ''}. {self.caption}"

    def markdown(self) -> str:
        """Padded, so that it also reads well on a terminal."""
        lines = [[for_markdown(entry) for entry in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(width, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, [":".ljust(widths[0], "-"), *(":".rjust(size, "-") for size in widths[1:])])
        text = f"Table: {for_markdown(self._heading)}\n\n"
        for line in lines:
            pads = [" " * (size - width(entry)) for size, entry in zip(widths, line, strict=True)]
            figures = [pad + entry for pad, entry in zip(pads[1:], line[1:], strict=True)]
            text += f"| {' | '.join([line[0] + pads[0], *figures])} |\n"
        return text

    def csv(self) -> str:
        lines = [record | {"data": "simulated" if self.simulated else "real"} for record in self.records]
        if not lines:
            return ""
        return as_csv(lines[0], map(dict.values, lines), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")

    def latex(self) -> str:
        """A float for a document that loads booktabs."""
        rows = [[for_latex(entry) for entry in row] for row in (self.header, *self.rows)]
        for row, column in self.best:
            rows[row + 1][column] = rf"\textbf{{{rows[row + 1][column]}}}"
        header, *body = (rf"    {' & '.join(row)} \\" for row in rows)
        lines = [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{for_latex(self._heading)}}}",
            rf"  \begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            *(r"    \toprule", header, r"    \midrule", *body, r"    \bottomrule"),
            r"  \end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def build_table(sweep: Document) -> Table:
    """A row for each method, and a column for each share of the labels or, in a study, for each score."""
    grid, task = gather_cells(sweep), sweep.get("task", "")
    shares = sorted({labels for cells in grid.values() for labels in cells})
    subject, headings, lines = (_by_score if is_study(sweep) else _by_share)(sweep, grid, shares)
    names = [_name(row, cells) for row, cells in grid.items()]
    records = [
        {"row": name, "labels": cell.trials[0]["labels"], "metric": cell.metric}
        | ({"class": cell.of} if task == "action" else {})
        | {"mean": cell.mean, "std": cell.deviation}
        | {"seeds": len(cell.chosen), "seeds_planned": len(cell.seeds), "status": cell.status}
        for name, line in zip(names, lines, strict=True)
        for cell in filter(None, line)
    ]
    best = set()
    for column, cells in enumerate(zip(*lines, strict=True), 1):
        means = [cell.mean if cell else None for cell in cells]
        if len(rivals := [mean for mean in means if mean is not None]) > 1:
            best |= {(row, column) for row, mean in enumerate(means) if mean == max(rivals)}
    seeds = sorted({len(cell.seeds) for cells in grid.values() for cell in cells.values()})
    spread = f"mean ± standard deviation over {' or '.join(map(str, seeds))} seeds"
    caption = f"{subject}: {'one seed' if seeds == [1] else spread}.{_amounts(sweep['trials'], shares)}"
    rows = [[name, *map(_entry, line)] for name, line in zip(names, lines, strict=True)]
    return Table(
        sweep["title"], caption, sweep["simulated"], ["Method", *headings], rows, records, best, task
    )


def _by_share(sweep: Document, grid: Grid, shares: list[float]) -> Columns:
    metric = sweep["metric"]
    name = "accuracy" if metric == "accuracy" else metric_name(metric, sweep.get("task", ""))
    subject, headings = f"Test {name} (%) by share of labels", list(map(share, shares))
    if metric in UNTESTED:
        subject, *headings = UNTESTED[metric]
    return subject, headings, [[cells.get(labels) for labels in shares] for cells in grid.values()]


def _by_score(sweep: Document, grid: Grid, shares: list[float]) -> Columns:
    """The means over classes, and each class's F1 and AUPRC if there are only a few."""
    classes = next((list(trial["by_class"]) for trial in sweep["trials"] if trial.get("by_class")), [])
    wanted: list[tuple[str, str | None]] = [
        (metric, None) for metric in dict.fromkeys([*STUDIED, sweep["metric"]])
    ]
    wanted += product(("f1", "auprc"), classes) if len(classes) <= STUDIED_CLASSES else []
    headings = [metric_name(metric, "action") + (f", {name}" if name else "") for metric, name in wanted]
    lines = [
        [Cell(cell.trials, *each) for each in wanted] for cells in grid.values() for cell in cells.values()
    ]
    return "Test scores (%) by clip", headings, lines


def _name(row: str, cells: dict[float, Cell]) -> str:
    """Whatever a row is called, it says so if inflated ImageNet weights stood in."""
    starts = {trial.get("init") for cell in cells.values() for trial in cell.trials}
    return f"{row} ({STAND_IN})" if STAND_IN in starts and STAND_IN.lower() not in row.lower() else row


def _amounts(trials: list[Document], shares: list[float]) -> str:
    """With few cases, several shares round to the same number."""
    for unit in ("cases", "frames"):
        counts = {trial["labels"]: count for trial in trials if (count := trial.get(f"labelled_{unit}"))}
        if len(counts) == len(shares):
            listed = " / ".join(str(counts[labels]) for labels in shares)
            return f" Labelled training {unit}: {listed}, besides those for validation."
    return ""


def _entry(cell: Cell | None) -> str:
    if cell is None:
        return MISSING
    if not cell.chosen:
        return MISSING if cell.of and cell.status == "failed" else cell.status  # A class may have no score.
    figure = percent(cell.mean) + ("" if cell.deviation is None else f" ± {percent(cell.deviation)}")
    remarks = [f"{len(cell.chosen)} of {len(cell.seeds)} seeds"] * (len(cell.chosen) < len(cell.seeds))
    failed = sum(trial["status"] == "failed" for trial in cell.trials)
    remarks += [f"{failed} of {len(cell.trials)} trials failed"] * bool(failed and not remarks)
    remarks += ["so far"] * (cell.status == "pending")
    return f"{figure} ({' '.join(remarks)})" if remarks else figure


def run_table(summary: Document) -> Table:
    """A run's overall figures. The CSV also has those of each class and case, and each person's seconds."""
    metrics, simulated = summary["metrics"], summary["dataset"]["simulated"]
    scopes = {"all": {"": metrics}, "class": summary.get("by_class", {}), "case": summary.get("by_case", {})}
    records = [
        {"scope": scope, "name": name, "metric": metric, "value": value if is_number(value) else None}
        for scope, groups in scopes.items()
        for name, figures in groups.items()
        for metric, value in figures.items()
    ]
    people = summary.get("people", [])
    records += [
        {"scope": "person", "name": who(person), "metric": metric, "value": value}
        for person in people
        for metric, value in _seconds(person).items()
    ]
    if people and "task" not in summary:
        rows = [[who(person), *map(duration, _seconds(person).values())] for person in people]
        header = ["Person", *summary["classes"], "No data"]
        return Table(
            "Actions of tracked people", "Time in each, as predicted.", simulated, header, rows, records
        )
    if "task" not in summary:
        rows = [[metric_name(name), brief(value)] for name, value in metrics.items()]
        title = "Pretraining" if metrics else "A run without scores"
        return Table(title, "Figures at the end.", simulated, ["Quantity", "Value"], rows, records)
    task = summary["task"]
    header = ["Start", "Labels", *(metric_name(name, task) for name in metrics)]
    row = [summary["init"], share(summary["labels"]), *map(percent, metrics.values())]
    return Table(TITLES[task], "Scores on the test cases (%).", simulated, header, [row], records, task=task)


def _seconds(person: Document) -> dict[str, float]:
    named = {f"seconds of {name}": seconds for name, seconds in person["seconds"].items()}
    return named | {"seconds without data": person["no_data"]}
