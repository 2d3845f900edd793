"""Takes cases out of a dataset for good."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from orray import storage
from orray.data.dataset import Dataset, digest, read_labels
from orray.data.ledger import Entry, Ledger
from orray.data.writer import commit, labels_parquet, sweep
from orray.errors import OrrayError, suggestion


@dataclass(frozen=True)
class Withdrawn:
    """The cases that a dataset no longer takes. It keeps no name, as a name may identify the patient."""

    ledger: Ledger

    def __contains__(self, case: object) -> bool:
        return _mark(str(case)) in self.ledger.withdrawn

    def fingerprints(self, case: str) -> list[str]:
        """Of the revisions that held the case."""
        return self.ledger.withdrawn[_mark(case)]


def withdraw_cases(dataset: Dataset, names: Collection[str]) -> Dataset:
    """Delete the cases' shards, and their labels in every revision. A repeat finishes an interrupted call."""
    index, ledger = dataset.index, dataset.index.ledger
    for name in names:
        if name not in index.cases and name not in Withdrawn(ledger):
            raise OrrayError(f"{dataset.uri} has no case {name!r}.{suggestion(name, index.cases)}")
    held = {
        _mark(name): [*index.history[ledger.entries.get(name, Entry()).since : -1], index.fingerprint]
        for name in names
        if name in index.cases
    }
    entries = {name: entry for name, entry in ledger.entries.items() if name not in names}
    settings = {
        flag: {key: own for key, own in value.items() if key.rpartition("/")[0] not in names}
        if isinstance(value, dict)  # By CASE/CAMERA.
        else value
        for flag, value in ledger.settings.items()
    }
    changes = {"entries": entries, "settings": settings, "withdrawn": ledger.withdrawn | held}
    dataset = commit(
        dataset,
        [label for label in dataset.labels() if label.case not in names],
        cases={name: case for name, case in index.cases.items() if name not in names},
        recordings=[each for each in index.recordings if each.case not in names],
        ledger=ledger.model_copy(update=changes),
    )
    erase_withdrawn(dataset)
    return dataset


def erase_withdrawn(dataset: Dataset) -> None:
    sweep(dataset)
    gone, folder = Withdrawn(dataset.index.ledger), storage.join(dataset.uri, "labels")
    for name in storage.listing(folder) if gone.ledger.withdrawn else ():
        if name.removesuffix(".parquet").isdecimal():
            labels = read_labels(uri := storage.join(folder, name))
            if cases := set(filter(gone.__contains__, {label.case for label in labels})):
                storage.write(uri, labels_parquet(label for label in labels if label.case not in cases))


def _mark(case: str) -> str:
    return digest(unicodedata.normalize("NFKC", case).casefold())
