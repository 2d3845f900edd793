"""Which cases train, validate and test, and which of the training labels a run may use."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from orray.data.dataset import Dataset, digest
from orray.errors import OrrayError

VAL_SHARE = 0.1


@dataclass(frozen=True)
class Fold:
    """Disjoint annotated cases. `name` is the held-out group, or empty for the stored split."""

    name: str
    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...]


def subset_size(count: int, fraction: float) -> int:
    return max(1, math.floor(fraction * count + 0.5))


def labelled_subset(cases: Collection[str], fraction: float, seed: int) -> tuple[str, ...]:
    """The head of one seeded order: subsets are nested, and the same for every method and stage."""
    order = sorted(cases, key=lambda case: digest("labels", seed, case))
    return tuple(sorted(order[: subset_size(len(order), fraction)]))


def subset_by_class(classes: Mapping[str, str], fraction: float, seed: int) -> tuple[str, ...]:
    """For cases of one class each: nested like `labelled_subset`, in proportion, and with every class."""
    sizes, dealt, places = Counter(classes.values()), Counter[str](), {}
    for case in sorted(classes, key=lambda case: digest("labels", seed, case)):
        places[case] = dealt[classes[case]] / sizes[classes[case]]
        dealt[classes[case]] += 1
    order = sorted(places, key=places.__getitem__)
    return tuple(sorted(order[: max(len(sizes), subset_size(len(order), fraction))]))


def stored_fold(dataset: Dataset, annotated: Collection[str], borrow: float = VAL_SHARE) -> Fold:
    train, val, test = (
        [case for case in sorted(annotated) if dataset.index.cases[case].split == split]
        for split in ("train", "val", "test")
    )
    if not train or not test:
        lacking = "test" if train else "train"
        raise OrrayError(
            f"{dataset.uri} has no annotated case in its {lacking} split. "
            "Give the manifest such cases, or use --cross-validate group."
        )
    return _fold("", train, val, test, borrow)


def group_folds(dataset: Dataset, annotated: Collection[str], borrow: float = VAL_SHARE) -> list[Fold]:
    """Each group in turn is the test set, whatever the stored splits."""
    groups = {case: dataset.index.cases[case].group for case in sorted(annotated)}
    if loose := [case for case, group in groups.items() if not group]:
        raise OrrayError(f"Case {loose[0]!r} has no group, so groups cannot be held out in turn.")
    if len(set(groups.values())) < 2:
        raise OrrayError(f"{dataset.uri} has annotated cases of one group only; holding one out takes two.")
    return [
        _fold(
            held,
            [c for c in groups if groups[c] != held],
            [],
            [c for c in groups if groups[c] == held],
            borrow,
        )
        for held in sorted(set(groups.values()))
    ]


def _fold(name: str, train: list[str], val: list[str], test: list[str], borrow: float) -> Fold:
    """Where there are no validation cases, `borrow` a share from training: the same ones for every seed."""
    if not val:
        val = sorted(train, key=lambda case: digest("val", name, case))[: round(borrow * len(train))]
    return Fold(name, tuple(case for case in train if case not in val), tuple(sorted(val)), tuple(test))
