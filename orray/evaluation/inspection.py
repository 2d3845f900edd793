"""A dataset's inventory as tables, for the terminal and for its page."""

from collections.abc import Iterator

import numpy as np

from orray.data.activities import Track
from orray.data.dataset import Interval
from orray.data.groups import by_case, grouped
from orray.evaluation.documents import Document
from orray.evaluation.pictures import strip
from orray.evaluation.rendering import render
from orray.evaluation.table import Table
from orray.evaluation.text import MISSING, brief, duration, one_line, percent, width

CASES, STRIP_COLUMNS = 200, 400  # On the page.


def printed(inventory: Document) -> str:
    blocks = [f"{inventory['dataset']}{' (simulated data)' if inventory['simulated'] else ''}"]
    for table in _tables(inventory):
        rows = [[one_line(cell) for cell in row] for row in (table.header, *table.rows)]
        first, *others = (max(map(width, column)) for column in zip(*rows, strict=True))
        lines = (
            name + " " * (first - width(name)) + "".join(map(_padded, cells, others, strict=True))
            for name, *cells in rows
        )
        blocks.append("\n".join(lines))
    notes = [*(f"- {one_line(finding)}" for finding in inventory["findings"]), *_sampling(inventory)]
    return "\n\n".join([*blocks, "\n".join(notes)]).rstrip()


def _padded(cell: str, size: int) -> str:
    return " " * (2 + size - width(cell)) + cell


def page(inventory: Document, labels: list[Interval], sheet: list[Document]) -> str:
    labelled, classes = by_case(labels), list(inventory["classes"])
    cases = [
        case | {"name": name, "strips": _strips(case, labelled[name], classes)}
        for name, case in list(inventory["cases"].items())[:CASES]
    ]
    return render(
        "inspection.html",
        inventory["dataset"],
        "Dataset",
        inventory["simulated"],
        inventory=inventory,
        tables=list(_tables(inventory)),
        sampling=list(_sampling(inventory)),
        cases=cases,
        sheet=sheet,
    )


def _strips(case: Document, labels: list[Interval], classes: list[str]) -> dict[str, str]:
    """The labels along the case, for each person."""
    times = case["start"] + (np.arange(STRIP_COLUMNS) + 0.5) / STRIP_COLUMNS * (case["end"] - case["start"])
    people = grouped(labels, lambda label: label.person)
    return {person: strip(Track.of(own, classes).at(times)) for person, own in people.items()}


def _sampling(inventory: Document) -> Iterator[str]:
    (timed, cases), (read, rows) = inventory["sampled"]["cases"], inventory["sampled"]["rows"]
    if timed < cases:
        yield f"Sampled: sources and gaps are of {timed:,} of {cases:,} cases, from which ~ is estimated."
    if read < rows:
        yield f"Sampled: values were checked in {read:,} of {rows:,} rows. --sample 0 reads everything."


def _tables(inventory: Document) -> Iterator[Table]:
    def table(title: str, caption: str, header: list[str], rows: list[list[str]]) -> Table:
        return Table(title, caption, inventory["simulated"], header, rows, [])

    splits = inventory["splits"]
    yield table(
        "Splits",
        "Recordings that run side by side count once, and gaps not at all.",
        ["Split", "Cases", "With labels", "Groups", "Hours", "Labelled %"],
        [
            [name, f"{it['cases']:,}", f"{it['labelled_cases']:,}", f"{len(it['groups']):,}"]
            + ["~" * it["estimated"] + cell for cell in (f"{it['hours']:,.2f}", percent(it["labelled"]))]
            for name, it in splits.items()
        ],
    )
    yield table(
        "Sources",
        "Invalid is the share of depth pixels, sensor values or joint values without a reading.",
        ["Source", "Recordings", "Rows", "Hz", "Size", "Gaps", "In gaps %", "Invalid %"],
        [_source(each) for each in inventory["sources"]],
    )
    if inventory["classes"]:
        rows = [
            [name, f"{it['cases']:,}"]
            + [duration(it["seconds"][split]) if it["seconds"][split] else MISSING for split in splits]
            + [percent(it["share"])]
            for name, it in inventory["classes"].items()
        ]
        yield table("Classes", "Labelled time in each split.", ["Class", "Cases", *splits, "Share %"], rows)
    if inventory["mask_classes"]:
        rows = [[name, percent(share)] for name, share in inventory["mask_classes"].items()]
        yield table("Masks", "255 marks pixels to ignore.", ["Mask class", "Pixels %"], rows)


def _source(source: Document) -> list[str]:
    sizes = [f"{across}x{down}" for down, across in source["sizes"]]
    return [
        (f"{source['camera']}: " if source["camera"] else "") + ", ".join(source["streams"]),
        f"{source['recordings']:,}",
        f"{source['rows']:,}",
        brief(source["rate"]),
        ", ".join(sizes) or MISSING if len(sizes) < 3 else f"{len(sizes)} sizes",
        f"{source['gaps']:,}",
        percent(source["missing"]),
        percent(source["invalid"]),
    ]
