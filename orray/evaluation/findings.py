"""What in a dataset deserves a look before it is trained on."""

from collections.abc import Iterator

from orray.data.activities import TICK
from orray.data.dataset import Interval
from orray.data.groups import grouped
from orray.data.survey import Survey
from orray.errors import first_few
from orray.evaluation.documents import Document
from orray.evaluation.inventory import covered
from orray.evaluation.text import duration, who

MOSTLY_INVALID = 0.8  # Wide-angle depth cameras lack some 60% as a matter of course.
OVERHANG = 0.05  # Of a case's length.


def findings(inventory: Document, labels: list[Interval], surveys: list[Survey]) -> list[str]:
    found = [*_of_splits(inventory), *_of_labels(inventory, labels), *_of_recordings(surveys)]
    return [f"{what}: {first_few(names)}." for what, names in found if names]


def _of_splits(inventory: Document) -> Iterator[tuple[str, list[str]]]:
    splits, classes = inventory["splits"], inventory["classes"]
    scored = [name for name in ("train", "test") if splits.get(name, {}).get("labelled_cases")]
    if classes:
        yield "Splits without labels", [name for name in ("train", "test") if name not in scored]
    for split in scored:
        absent = [name for name, each in classes.items() if not each["seconds"][split]]
        yield f"Classes that no {split} case has", absent
    train, test = (set(splits.get(name, {}).get("groups", ())) for name in ("train", "test"))
    yield "Groups in both train and test", sorted(train & test)


def _of_labels(inventory: Document, labels: list[Interval]) -> Iterator[tuple[str, list[str]]]:
    cases = inventory["cases"].items()
    beyond = [name for name, case in cases if case["overhang"] > OVERHANG * (case["end"] - case["start"])]
    yield "Labels that run well past the recordings", beyond
    overlapping = []
    for (case, *_), own in grouped(labels, lambda label: label[:3]).items():
        classes = grouped(own, lambda label: label.label).values()
        together, *apart = (covered(label[3:5] for label in some) for some in (own, *classes))
        if sum(apart) > together + TICK:
            overlapping.append(case)
    yield "Labels that overlap, of which the later counts", list(dict.fromkeys(overlapping))


def _of_recordings(surveys: list[Survey]) -> Iterator[tuple[str, list[str]]]:
    named = [(who(each.recording.model_dump()), each) for each in surveys]
    gaps = sorted((start - end, start, name) for name, each in named for start, end in each.gaps.tolist())
    yield "Gaps, longest first", [f"{name} ({-less:.1f} s at {duration(at)})" for less, at, name in gaps]
    invalid = [(name, each) for name, each in named if each.invalid > MOSTLY_INVALID * each.values]
    yield "Mostly without readings", [f"{name} ({each.invalid / each.values:.0%})" for name, each in invalid]
    yield "Blank frames", [f"{name} ({each.blank} of {each.rows} read)" for name, each in named if each.blank]
    silent = [
        f"{channel} of {name}"
        for name, each in named
        if each.recording.kind == "sensors" and each.rows == each.recording.rows
        for channel in each.recording.details["channels"]
        if channel not in each.live_channels
    ]
    yield "Channels without a reading", silent
