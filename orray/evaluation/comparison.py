"""HSMMs side by side over seeds: the simulator paper's Table 1, and its timelines of figures 3 and 4."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from orray import storage
from orray.evaluation import pictures
from orray.evaluation.activity import PREDICTIONS, stream_timelines
from orray.evaluation.documents import Document, read_summary
from orray.evaluation.rendering import render_table
from orray.evaluation.table import Table
from orray.evaluation.text import MISSING, percent

TRIALS = 18  # Of each seed, as in the paper's figure 3.


def iou_table(summaries: Mapping[str, Sequence[Document]], seeds: Sequence[int]) -> Table:
    """A column for each model, whose runs have a seed each; a row for each activity, and for the whole."""
    figures = {name: [_figures(summary) for summary in runs] for name, runs in summaries.items()}
    rows, records, best = [], [], set()
    for row, key in enumerate(dict.fromkeys(key for runs in figures.values() for run in runs for key in run)):
        entries, means = [], []
        for name, runs in figures.items():
            known = {seed: run[key] for seed, run in zip(seeds, runs, strict=True) if key in run}
            records += [
                {"model": name, "seed": seed, "activity": key[0], "metric": key[1], "mean": mean, "std": std}
                for seed, (mean, std) in known.items()
            ]
            values = [mean for mean, _ in known.values()]
            spread = stdev(values) if len(values) > 1 else next((std for _, std in known.values()), None)
            means.append(fmean(values) if values else -1)
            entries.append(
                f"{percent(means[-1])}{f' ± {percent(spread)}' if spread else ''}" if values else MISSING
            )
        rows.append([key[0] or f"All: {key[1]}", *entries])
        best.add((row, 1 + means.index(max(means))))
    over = f"{len(seeds)} seeds" if len(seeds) > 1 else "trials"
    caption = f"On the test trials (%): mean ± standard deviation over {over}."
    simulated = any(run["dataset"]["simulated"] for runs in summaries.values() for run in runs)
    return Table("IoU by activity", caption, simulated, ["Activity", *summaries], rows, records, best)


def _figures(summary: Document) -> dict[tuple[str, str], tuple[float, float | None]]:
    """Mean and spread over trials, by activity and metric."""
    own = {(name, "IoU"): (iou["mean"], iou["std"]) for name, iou in summary["iou"].items()}
    names = {"miou": "mean IoU", "accuracy": "accuracy", "edit": "edit score"}
    whole = {("", name): (summary["metrics"][key], None) for key, name in names.items()}
    return {key: pair for key, pair in (own | whole).items() if pair[0] is not None}


def comparison_page(root: str, runs: Mapping[str, Sequence[str]], seeds: Sequence[int], table: Table) -> str:
    panels = []
    for seed, uris in zip(seeds, zip(*runs.values(), strict=True), strict=True):
        drawn = (
            map(pictures.draw_timeline, stream_timelines(storage.join(uri, PREDICTIONS), TRIALS))
            for uri in uris
        )
        legend = {"task": "activity", "classes": read_summary(uris[0])["classes"]}
        panels.append({"seed": seed, "legend": legend, "trials": list(zip(*drawn, strict=True))})
    return render_table("comparison.html", root, table, models=list(runs), panels=panels)
