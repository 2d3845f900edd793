"""What the page of a run or a sweep shows."""

from collections import Counter

import numpy as np

from orray import storage
from orray.evaluation import curves, pictures, text
from orray.evaluation.activity import PREDICTIONS, stream_timelines
from orray.evaluation.documents import SUMMARY, Document, read_series, read_summary
from orray.evaluation.masks import OVERLAYS, evenly, read_overlays
from orray.evaluation.people import TIMELINES, read_people
from orray.evaluation.people_pictures import draw_scenes
from orray.evaluation.rendering import render_table
from orray.evaluation.sweeps import STATUSES, UNTESTED, Cell, gather_cells, is_study
from orray.evaluation.table import Table

# The most timelines and overlays on a run's page, and in each panel of a sweep's.
RUN_EXAMPLES = {"activity": 200, "segmentation": 12}
PANEL_EXAMPLES = {"activity": 4, "segmentation": 2}
PEOPLE = 200
MATRIX_CLASSES = 24  # A larger confusion matrix has no room for its numbers, and becomes an image.


def run_page(run: str, summary: Document, table: Table) -> str:
    series = read_series(run)
    names = sorted(series, key=lambda name: name != "loss")
    plots = {name: curves.training_curve(series[name], table.simulated) for name in names}
    evidence = _evidence(run, summary, RUN_EXAMPLES) if "task" in summary else None
    drawable = "people" in summary and storage.exists(uri := storage.join(run, TIMELINES))
    people = {"scenes": list(draw_scenes(read_people(uri, PEOPLE))) if drawable else [], "limit": PEOPLE}
    return render_table(
        "run.html", run, table, summary=summary, evidence=evidence, curves=plots, people=people
    )


def sweep_page(root: str, sweep: Document, table: Table) -> str:
    grid, counts = gather_cells(sweep), Counter(trial["status"] for trial in sweep["trials"])
    chosen = [trial for cells in grid.values() for cell in cells.values() for trial in cell.chosen]
    tested = sweep["metric"] not in UNTESTED
    name, plotted = text.metric_name(sweep["metric"], table.task), chosen and tested and not is_study(sweep)
    return render_table(
        "sweep.html",
        root,
        table,
        metric=sweep["metric"],
        counts={status: counts[status] for status in STATUSES if counts[status]},
        curve=curves.label_efficiency(grid, name, table.simulated) if plotted else None,
        tested=tested,
        chosen=chosen,
        rivals=[] if tested else [trial for trial in sweep["trials"] if trial["validation"] is not None],
        settings=list(dict.fromkeys(name for trial in chosen for name in trial["settings"])),
        failed=[trial for trial in sweep["trials"] if trial["status"] == "failed"],
        panels={row: _panels(root, cells) for row, cells in grid.items() if tested},
    )


def _panels(root: str, cells: dict[float, Cell]) -> list[Document]:
    """The fewest and the most labels. The first seed stands for each, so that no lucky one is picked."""
    trials = [cell.chosen[0] for cell in cells.values() if cell.chosen]
    panels = []
    for trial in trials[:1] + trials[1:][-1:]:
        run = storage.join(root, trial["run"])
        summary = read_summary(run) if storage.exists(storage.join(run, SUMMARY)) else {}
        evidence = _evidence(run, summary, PANEL_EXAMPLES) if "task" in summary else None
        panels.append({"trial": trial, "evidence": evidence})
    return panels


def _evidence(run: str, summary: Document, limits: dict[str, int]) -> Document:
    """A fine-tuning run's confusion matrix, and its first timelines or a spread of its overlays."""
    task, counts = summary["task"], np.array(summary["confusion"])
    fractions = counts / counts.sum(1, keepdims=True).clip(1)
    file = PREDICTIONS if task == "activity" else OVERLAYS
    if task == "action" or not storage.exists(uri := storage.join(run, file)):
        examples = []
    elif task == "activity":
        examples = [pictures.draw_timeline(timeline) for timeline in stream_timelines(uri, limits[task])]
    else:
        overlays = read_overlays(uri)
        examples = [pictures.draw_overlay(overlays[pick]) for pick in evenly(len(overlays), limits[task])]
    return {
        "task": task,
        "classes": summary["classes"],
        "counts": counts,
        "fractions": fractions,
        "heat_map": pictures.heat_map(fractions) if len(counts) > MATRIX_CLASSES else None,
        "file": file,
        "examples": examples,
        "limit": limits.get(task),
    }
