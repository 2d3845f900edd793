"""Filtering a trial as it happens, in constant memory."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from orray.temporal.hsmm.chain import forward
from orray.temporal.hsmm.dynamics import Dynamics, Impossible, log


class OnlineFilter:
    def __init__(self, dynamics: Dynamics, evidence: Callable[[np.ndarray], np.ndarray]) -> None:
        self._evidence, self._tables = evidence, dynamics.tables(logs=True)
        self._chain = log(dynamics.first_chain())

    def update(self, observation: ArrayLike) -> np.ndarray:
        """Take one step's observables (F,), and return P(activity now | all steps so far) as (K,)."""
        evidence = self._evidence(np.reshape(observation, (1, -1)))
        kept = np.empty((1, 3, evidence.shape[1]))
        if forward(evidence, self._chain, *self._tables, kept, True) == -np.inf:
            raise Impossible
        return kept[0, 0]
