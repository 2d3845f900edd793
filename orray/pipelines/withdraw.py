"""`orray withdraw`: remove cases from a dataset for good, and find what was made from them."""

import csv
import json
import posixpath
from collections.abc import Collection, Iterator
from typing import Annotated, Any

import pyarrow.parquet as pq
from pydantic import BeforeValidator

from orray import storage
from orray.config import Config, Listed, Uri
from orray.data.dataset import INDEX, Dataset
from orray.data.withdrawal import Withdrawn, withdraw_cases
from orray.errors import OrrayError
from orray.evaluation.documents import CARD, ORIGIN
from orray.evaluation.predictions import MASKS, PROGRESS
from orray.evaluation.text import for_spreadsheet
from orray.pipelines.ingest import revising
from orray.pipelines.progress import say


class WithdrawConfig(Config):
    dataset: Uri
    """The dataset."""
    case: Annotated[
        tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
    ]
    """The case to remove, or several separated by commas."""
    runs: Annotated[tuple[Uri, ...], Listed] | None = None
    """Folders to search for runs, bundles and predictions, with commas between. None is changed."""


def withdraw(dataset: storage.Location, case: str | list[str], **settings: Any) -> dict[str, list[str]]:
    """Returns what each folder under `runs` still holds of the cases. Repeat it to search others."""
    config = WithdrawConfig.parse(settings, {"dataset": dataset, "case": case})
    before = Dataset.open(config.dataset)
    for folder in config.runs or ():
        if not storage.exists(folder):
            raise OrrayError(f"{folder} does not exist. Check --runs.")
    known = lambda name: name in before.index.cases or name in Withdrawn(before.index.ledger)  # noqa: E731
    names = {
        name for text in config.case for name in ([text] if known(text) else map(str.strip, text.split(",")))
    }
    with revising(before):
        after = withdraw_cases(before, names)
    say(f"Withdrawn: {', '.join(sorted(names))}. The source's own files are untouched.\n{after}")
    held = {each for name in names for each in Withdrawn(after.index.ledger).fingerprints(name)}
    files = sorted({uri for folder in config.runs or () for uri in storage.walk(folder)})
    found: dict[str, list[str]] = {}
    for place, remnant in _remnants(files, names, held):
        found.setdefault(place, []).append(remnant)
    for place, remnants in found.items():
        print(f"{place}: {'; '.join(remnants)}")
    if not config.runs:
        say("To list the runs, bundles and predictions that used it, repeat this with --runs FOLDER.")
    elif not found:
        say(f"Nothing under {', '.join(config.runs)} was made from it.")
    return found


def _remnants(
    files: list[str], names: Collection[str], fingerprints: Collection[str]
) -> Iterator[tuple[str, str]]:
    """A run, a bundle, a file outside runs or another dataset, and something of the cases that it holds."""
    runs = [posixpath.dirname(uri) for uri in files if posixpath.basename(uri) == ORIGIN]
    for uri in files:
        folder, name = posixpath.split(uri)
        try:
            if name == ORIGIN:
                origin = json.loads(storage.read(uri))
                if set(origin["cases"]) & set(names):
                    yield folder, "its model learnt from the case, or started from one that did"
                elif origin["dataset"] in fingerprints:
                    yield folder, "it read the dataset, so its features, scores and pages may show the case"
            elif name == CARD:
                if json.loads(storage.read(uri))["provenance"]["dataset"] in fingerprints:
                    yield folder, "this bundle's run read the dataset, so it may have learnt from the case"
                else:
                    yield folder, "a bundle names no cases, so check the run that it was exported from"
            elif name == INDEX and json.loads(storage.read(uri)).get("cases", {}).keys() & set(names):
                yield folder, "this dataset has the case too"
            elif (name.endswith(".parquet") or name in (MASKS, PROGRESS)) and _has_rows(uri, names):
                run = max((run for run in runs if uri.startswith(f"{run}/")), key=len, default=folder)
                yield run, f"{posixpath.relpath(uri, run)} has rows of the case"
        except OrrayError, ValueError, KeyError, TypeError, AttributeError, csv.Error:
            yield folder, f"{name} cannot be read, so it may hold the case"


def _has_rows(uri: str, names: Collection[str]) -> bool:
    if uri.endswith(".csv"):
        rows = csv.DictReader(storage.read(uri).decode("utf-8-sig").splitlines())
        return not {row["case"] for row in rows}.isdisjoint(map(for_spreadsheet, names))
    with storage.reading(uri) as file:
        table = pq.ParquetFile(file)
        if "case" not in table.schema_arrow.names:
            return False
        return any(case in names for case in table.read(["case"])["case"].unique().to_pylist())
