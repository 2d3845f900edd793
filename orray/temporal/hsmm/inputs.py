"""Arrays as hmmlearn takes them, checked and cut into trials."""

import numpy as np
from numpy.typing import ArrayLike

from orray.errors import OrrayError
from orray.temporal.hsmm.categorical import indicators
from orray.temporal.hsmm.em import Trial


def as_table(observations: ArrayLike) -> np.ndarray:
    try:
        table = np.asarray(observations)
    except ValueError:
        raise OrrayError("Put the trials end to end in one array, and give their `lengths`.") from None
    if table.ndim not in (1, 2) or not len(table) or table.dtype.kind not in "biuf":
        raise OrrayError(
            f"Observations must be numbers (steps, observables), not {table.dtype} {table.shape}."
        )
    if table.dtype.kind == "f" and np.isinf(table).any():
        raise OrrayError("The observations hold an infinite value. Use NaN for a missing one.")
    return table[:, None] if table.ndim == 1 else table


def spans(steps: int, lengths: ArrayLike | None) -> list[slice]:
    sizes = np.atleast_1d(steps if lengths is None else lengths)
    if sizes.ndim > 1 or sizes.dtype.kind not in "iu" or sizes.sum() != steps or sizes.min() < 1:
        raise OrrayError(f"The lengths must be positive integers that add up to the {steps} steps.")
    return [slice(stop - size, stop) for stop, size in zip(sizes.cumsum(), sizes, strict=True)]


def as_trials(
    table: np.ndarray,
    lengths: ArrayLike | None,
    labels: ArrayLike | None,
    levels: np.ndarray,
    closing: np.ndarray,
) -> list[Trial]:
    """The first columns of `table` are categorical, one for each of `levels`."""
    marks, count = np.full(len(table), -1) if labels is None else np.asarray(labels), len(closing)
    if (
        marks.shape != (len(table),)
        or marks.dtype.kind not in "iu"
        or not -1 <= marks.min() <= marks.max() < count
    ):
        raise OrrayError(f"The labels must be {len(table)} integers from 0 to {count - 1}, or -1 for none.")
    if table.shape[1] < len(levels):
        raise OrrayError(
            f"There are levels for {len(levels)} observables, but only {table.shape[1]} columns."
        )
    symbols, values = table[:, : len(levels)], table[:, len(levels) :].astype(float)
    if symbols.dtype.kind == "f" and (symbols % 1 > 0).any():
        raise OrrayError(f"The first {len(levels)} column(s) are categorical, and must hold whole numbers.")
    marks = marks.astype(np.int64)
    return [
        Trial(indicators(symbols[span], levels), values[span], marks[span], closing)
        for span in spans(len(table), lengths)
    ]


def centred(trials: list[Trial]) -> tuple[list[Trial], np.ndarray]:
    """Less the mean (D,) of their Gaussian values. EM sums squares, in which an offset drowns the spread."""
    counts = np.sum([np.isfinite(trial.values).sum(0) for trial in trials], 0)
    centre = np.sum([np.nansum(trial.values, 0) for trial in trials], 0) / counts.clip(1)
    return [trial._replace(values=trial.values - centre) for trial in trials], centre
