"""The results of a sweep or of one run as a table, in Markdown, CSV and LaTeX."""

import csv
import io
from dataclasses import dataclass, field
from typing import Any

from orray.evaluation.documents import Document, is_number
from orray.evaluation.sweeps import UNTESTED, Cell, gather_cells
from orray.evaluation.text import (
    MISSING,
    brief,
    for_latex,
    for_markdown,
    for_spreadsheet,
    metric_name,
    percent,
    share,
    width,
)

STAND_IN = "inflated ImageNet"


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
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        lines = [record | {"data": "simulated" if self.simulated else "real"} for record in self.records]
        for line in [*lines[:1], *map(dict.values, lines)]:
            writer.writerow(for_spreadsheet(value) if isinstance(value, str) else value for value in line)
        return text.getvalue()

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
    """The label-efficiency table: a row for each method, a column for each share of the labels."""
    grid, metric = gather_cells(sweep), sweep["metric"]
    shares = sorted({labels for cells in grid.values() for labels in cells})
    names = {row: _name(row, cells) for row, cells in grid.items()}
    records = [
        {"row": names[row], "labels": labels, "metric": metric, "mean": cell.mean, "std": cell.deviation}
        | {"seeds": len(cell.chosen), "seeds_planned": len(cell.seeds), "status": cell.status}
        for row, cells in grid.items()
        for labels, cell in cells.items()
    ]
    best = set()
    for column, labels in enumerate(shares, 1):
        means = [cells[labels].mean if labels in cells else None for cells in grid.values()]
        if len(rivals := [mean for mean in means if mean is not None]) > 1:
            best |= {(row, column) for row, mean in enumerate(means) if mean == max(rivals)}
    seeds = sorted({len(cell.seeds) for cells in grid.values() for cell in cells.values()})
    spread = f"mean ± standard deviation over {' or '.join(map(str, seeds))} seeds"
    name = "accuracy" if metric == "accuracy" else metric_name(metric)
    subject, columns = f"Test {name} (%) by share of labels", list(map(share, shares))
    if metric in UNTESTED:
        subject, *columns = UNTESTED[metric]
    caption = f"{subject}: {'one seed' if seeds == [1] else spread}."
    caption += _amounts(sweep["trials"], shares)
    rows = [[names[row], *(_entry(cells.get(labels)) for labels in shares)] for row, cells in grid.items()]
    header = ["Method", *columns]
    return Table(sweep["title"], caption, sweep["simulated"], header, rows, records, best)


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
        return cell.status
    figure = percent(cell.mean) + ("" if cell.deviation is None else f" ± {percent(cell.deviation)}")
    remarks = [f"{len(cell.chosen)} of {len(cell.seeds)} seeds"] * (len(cell.chosen) < len(cell.seeds))
    failed = sum(trial["status"] == "failed" for trial in cell.trials)
    remarks += [f"{failed} of {len(cell.trials)} trials failed"] * bool(failed and not remarks)
    remarks += ["so far"] * (cell.status == "pending")
    return f"{figure} ({' '.join(remarks)})" if remarks else figure


def run_table(summary: Document) -> Table:
    """A run's overall figures. The CSV also has those of each class and case."""
    metrics, simulated = summary["metrics"], summary["dataset"]["simulated"]
    scopes = {"all": {"": metrics}, "class": summary.get("by_class", {}), "case": summary.get("by_case", {})}
    records = [
        {"scope": scope, "name": name, "metric": metric, "value": value if is_number(value) else None}
        for scope, groups in scopes.items()
        for name, figures in groups.items()
        for metric, value in figures.items()
    ]
    if "task" not in summary:
        rows = [[metric_name(name), brief(value)] for name, value in metrics.items()]
        return Table("Pretraining", "Figures at the end.", simulated, ["Quantity", "Value"], rows, records)
    title = "Activity recognition" if summary["task"] == "activity" else "Segmentation"
    header = ["Start", "Labels", *map(metric_name, metrics)]
    row = [summary["init"], share(summary["labels"]), *map(percent, metrics.values())]
    return Table(title, "Scores on the test cases (%).", simulated, header, [row], records)
