"""Which cases teach the model, with labels or without, and which it segments."""

from collections.abc import Collection
from dataclasses import dataclass

from orray.data.dataset import Dataset
from orray.data.regimes import Fold, group_folds, labelled_subset, stored_fold
from orray.errors import OrrayError
from orray.pipelines.segmenting.config import HsmmConfig


@dataclass(frozen=True)
class Roles:
    """`name` is the held-out group, if any. Validation and test cases reach no part of fitting."""

    name: str
    labelled: tuple[str, ...]
    unlabelled: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...]
    annotated: int  # Training cases that have labels, used or not.

    @property
    def train(self) -> tuple[str, ...]:
        return self.labelled + self.unlabelled


def assign_roles(
    config: HsmmConfig, dataset: Dataset, usable: Collection[str], annotated: Collection[str]
) -> list[Roles]:
    cases, bare = dataset.index.cases, sorted(set(usable) - set(annotated))

    def having(split: str, names: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name in sorted(names) if cases[name].split == split)

    if config.cross_validate:
        folds = group_folds(dataset, annotated)
    elif having("test", annotated):
        folds = [stored_fold(dataset, annotated)]
    elif having("train", annotated):  # Nothing can be scored, but everything can be segmented.
        folds = [Fold("", having("train", annotated), having("val", annotated), ())]
    else:
        raise OrrayError(f"No training case of {dataset.uri} has both sensors and labels. Annotate one.")
    roles = []
    for fold in folds:
        extra, val, test = having("train", bare), having("val", bare), having("test", bare)
        if config.cross_validate:  # A case of no group may well be of the held-out one.
            extra = tuple(name for name in bare if cases[name].group not in ("", fold.name))
            val, test = (), tuple(name for name in bare if cases[name].group == fold.name)
        labelled = labelled_subset(fold.train, config.labels, config.seed)
        withheld = tuple(name for name in fold.train if name not in labelled)
        roles.append(
            Roles(fold.name, labelled, withheld + extra, fold.val + val, fold.test + test, len(fold.train))
        )
    return roles
