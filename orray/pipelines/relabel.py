"""`orray relabel`: correct the labels of a dataset, without its source."""

from typing import Any

from orray import storage
from orray.config import Config, Uri
from orray.data.corrections import check_spelt_alike, corrected, read_corrections
from orray.data.dataset import Dataset
from orray.data.groups import by_case
from orray.data.label_format import LabelFormat
from orray.data.spellings import Spellings
from orray.data.writer import commit
from orray.errors import some
from orray.pipelines.ingest import revising
from orray.pipelines.progress import say


class RelabelConfig(Config):
    dataset: Uri
    """The dataset."""
    labels: Uri
    """A table with the columns case, start, end and label. It replaces the labels of the cases in it."""
    label: LabelFormat = LabelFormat()


def relabel(dataset: storage.Location, labels: storage.Location, **settings: Any) -> Dataset:
    """Give the cases in a table its labels. Pixels, splits and the other cases' labels stay as they are."""
    config = RelabelConfig.parse(settings, {"dataset": dataset, "labels": labels})
    before = Dataset.open(config.dataset)
    table = by_case(read_corrections(config.labels, before, {}, Spellings(), config.label))
    stored, recordings = by_case(before.labels()), by_case(before.index.recordings)
    new = {case: corrected(stored[case], own, recordings[case]) for case, own in table.items()}
    changed = [case for case, own in new.items() if own != sorted(stored[case])]
    kept = [label for label in before.labels() if label.case not in changed]
    intervals = kept + [label for case in changed for label in new[case]]
    check_spelt_alike("label", (each.label for each in intervals))
    with revising(before):
        after = commit(before, intervals)
    news = f"New labels for {some(changed)}. The old ones stay in {before.index.labels_file}."
    say(news if changed else f"{before.uri} has these labels already.")
    return after
