"""Categorical observables, independent given the activity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from orray.temporal.hsmm.dynamics import log, shares


def indicators(symbols: np.ndarray, levels: np.ndarray) -> csr_array:
    """Symbols (T, C) as (T, sum of levels), with a 1 for each. Any other than 0 to levels - 1 is missing."""
    known = (symbols >= 0) & (symbols < levels)
    columns = (symbols + (levels.cumsum() - levels))[known].astype(np.int64)
    rows = np.r_[0, known.sum(1).cumsum()]
    return csr_array((np.ones(len(columns)), columns, rows), shape=(len(symbols), levels.sum()))


def by_observable(table: np.ndarray, levels: np.ndarray) -> list[np.ndarray]:
    return np.split(table, levels.cumsum(), axis=-1)[:-1]


@dataclass(frozen=True)
class Categorical:
    """`table` (K, sum of `levels`) holds the observables' probabilities side by side."""

    table: np.ndarray
    levels: np.ndarray

    @classmethod
    def maximising(cls, counts: np.ndarray, levels: np.ndarray) -> Categorical:
        return cls(np.hstack([counts[:, :0], *map(shares, by_observable(counts, levels))]), levels)

    @cached_property
    def _logs(self) -> np.ndarray:
        return np.ascontiguousarray(log(self.table).T)

    def evidence(self, symbols: csr_array) -> np.ndarray:
        return symbols @ self._logs

    def log_density(self, counts: np.ndarray) -> float:
        return xlogy(counts, self.table).sum()

    def sample(self, path: np.ndarray, random: np.random.Generator) -> np.ndarray:
        symbols = np.empty((len(path), len(self.levels)), np.int64)
        for column, table in enumerate(by_observable(self.table, self.levels)):
            symbols[:, column] = (random.random((len(path), 1)) >= table.cumsum(1)[path, :-1]).sum(1)
        return symbols
