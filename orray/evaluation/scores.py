"""What every task's scores share: ratios that may be undefined, and their plain JSON form."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from orray.errors import OrrayError

Figures = dict[str, float | None]


def ratio(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    """`part / whole`, and NaN where the whole is 0."""
    return np.divide(part, np.where(np.equal(whole, 0), np.nan, whole))


def defined_mean(values: ArrayLike) -> np.ndarray:
    """The mean of the values that are not NaN, or NaN if there are none."""
    values = np.asarray(values)
    return ratio(np.nansum(values), np.count_nonzero(~np.isnan(values)))


def plain(figures: Mapping[str, np.ndarray]) -> Figures:
    """Scalars as JSON can hold them: None in place of NaN."""
    return {name: None if np.isnan(value) else float(value) for name, value in figures.items()}


def per_class(classes: Sequence[str], figures: Mapping[str, np.ndarray]) -> dict[str, Figures]:
    """{metric: (C,)} as {class: {metric: value}}."""
    if len(set(classes)) != len(classes):
        raise OrrayError(f"The classes to score must have distinct names, not {list(classes)}.")
    return {
        name: plain({metric: values[index] for metric, values in figures.items()})
        for index, name in enumerate(classes)
    }


def count_pairs(truth: np.ndarray, prediction: np.ndarray, classes: int) -> np.ndarray:
    """(N,) and (N,) class indices to (C, C) counts, whose rows are the truth."""
    pairs = truth.astype(np.int64) * classes + prediction.astype(np.int64)
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def precision_and_recall(confusion: np.ndarray) -> dict[str, np.ndarray]:
    right = confusion.diagonal()
    return {"precision": ratio(right, confusion.sum(0)), "recall": ratio(right, confusion.sum(1))}


def iou(confusion: np.ndarray) -> np.ndarray:
    """Each class's intersection over union (C,), which is NaN for one that is neither true nor predicted."""
    right = confusion.diagonal()
    return ratio(right, confusion.sum(0) + confusion.sum(1) - right)


def widen(probabilities: np.ndarray, known: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """A class that training never met has probability 0, and so counts against the model."""
    wide = np.zeros((len(probabilities), len(classes)), np.float32)
    wide[:, [classes.index(name) for name in known]] = probabilities
    return wide
