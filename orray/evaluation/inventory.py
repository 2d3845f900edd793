"""A dataset's figures: time by case and split, the balance of classes, and the state of each source."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np

from orray.data.dataset import Dataset, Interval, Split
from orray.data.groups import by_case, grouped
from orray.data.survey import Survey
from orray.evaluation.documents import Document

SPLITS = get_args(Split)


def covered(spans: Iterable[Sequence[float]]) -> float:
    """The seconds that any of the spans covers."""
    total, reached = 0.0, -np.inf
    for start, end in sorted(map(tuple, spans)):
        total, reached = total + max(0, end - max(start, reached)), max(reached, end)
    return float(total)


def take_inventory(dataset: Dataset, labels: list[Interval], surveys: list[Survey]) -> Document:
    labelled = by_case(labels)
    timed = grouped(surveys, lambda each: each.recording.case)
    cases = {name: _case(dataset, name, own, labelled.get(name, [])) for name, own in timed.items()}
    sources = grouped(surveys, lambda each: (each.recording.streams, each.recording.camera))
    return {
        "dataset": dataset.uri,
        "simulated": dataset.simulated,
        "sampled": {
            "cases": (len(cases), len(dataset.index.cases)),
            "rows": (sum(each.rows for each in surveys), sum(each.rows for each in dataset.index.recordings)),
        },
        "splits": {
            split: _split(dataset, names, cases, set(labelled))
            for split in SPLITS
            if (names := [name for name, case in dataset.index.cases.items() if case.split == split])
        },
        "classes": _classes(dataset, labels),
        "mask_classes": _mask_classes(surveys),
        "sources": [_source(sources[key]) for key in sorted(sources)],
        "cases": cases,
    }


def _case(dataset: Dataset, name: str, surveys: list[Survey], labels: list[Interval]) -> Document:
    """Recordings that run side by side count once."""
    recorded, marked = [span for each in surveys for span in each.spans], [label[3:5] for label in labels]
    seconds, either = covered(recorded), covered(recorded + marked)
    start, end = min(each.start for each in surveys), max(each.end for each in surveys)
    return dataset.index.cases[name].model_dump() | {
        "start": start,
        "end": end,
        "seconds": seconds,
        "labelled": seconds + covered(marked) - either,
        "overhang": covered([(start, end), *marked]) - (end - start),
        "gaps": sum(len(each.gaps) for each in surveys),
    }


def _split(dataset: Dataset, names: list[str], cases: Document, labelled: set[str]) -> Document:
    timed = [cases[name] for name in names if name in cases]
    seconds = sum(case["seconds"] for case in timed)
    return {
        "cases": len(names),
        "labelled_cases": len(labelled.intersection(names)),
        "groups": sorted({dataset.index.cases[name].group for name in names} - {""}),
        "hours": seconds / 3600 * len(names) / len(timed),
        "labelled": sum(case["labelled"] for case in timed) / seconds,
        "estimated": len(timed) < len(names),
    }


def _classes(dataset: Dataset, labels: list[Interval]) -> Document:
    """Seconds by split. Cameras that repeat a label count once, and people each for themselves."""
    classes: Document = {
        name: {"seconds": dict.fromkeys(SPLITS, 0.0), "cases": len({label.case for label in own})}
        for name, own in sorted(grouped(labels, lambda label: label.label).items())
    }
    for (name, case, _), own in grouped(labels, lambda it: (it.label, it.case, it.person)).items():
        classes[name]["seconds"][dataset.index.cases[case].split] += covered(label[3:5] for label in own)
    total = sum(sum(each["seconds"].values()) for each in classes.values())
    return {name: each | {"share": sum(each["seconds"].values()) / total} for name, each in classes.items()}


def _mask_classes(surveys: list[Survey]) -> dict[str, float]:
    pixels = sum((each.mask_pixels for each in surveys), Counter[int]())
    names = {n: it for each in surveys for n, it in enumerate(each.recording.details.get("mask_classes", ()))}
    return {names.get(number, str(number)): pixels[number] / pixels.total() for number in sorted(pixels)}


def _source(surveys: list[Survey]) -> Document:
    periods = [each.period for each in surveys if each.period]
    gaps, values = np.concatenate([each.gaps for each in surveys]), sum(each.values for each in surveys)
    return {
        "streams": surveys[0].recording.streams,
        "camera": surveys[0].recording.camera,
        "recordings": len(surveys),
        "rows": sum(each.recording.rows for each in surveys),
        "rate": 1 / float(np.median(periods)) if periods else None,
        "sizes": sorted({size for each in surveys for size in each.sizes}),
        "gaps": len(gaps),
        "missing": float(np.diff(gaps).sum()) / sum(each.end - each.start for each in surveys),
        "invalid": sum(each.invalid for each in surveys) / values if values else None,
    }
