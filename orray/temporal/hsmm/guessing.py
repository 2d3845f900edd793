"""Labels for EM to start from, where there are none."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.sparse import csc_array, vstack

from orray.temporal.hsmm.dynamics import Dynamics
from orray.temporal.hsmm.em import Trial

WINDOW = 5  # Steps. Single symbols would cluster by themselves, not by the activity behind them.
POINTS, RESTARTS = 500, 5


def guess_labels(trials: Sequence[Trial], dynamics: Dynamics, random: np.random.Generator) -> list[Trial]:
    """A walk through the graph if that tells the activities apart, and otherwise clusters of the data."""
    count = len(dynamics.start)
    if np.count_nonzero(dynamics.transitions) < count * (count - 1):
        return [trial._replace(labels=dynamics.sample(len(trial.labels), random)) for trial in trials]
    values = np.ma.masked_invalid(np.concatenate([trial.values for trial in trials]))
    values = ((values - values.mean(0)) / values.std(0)).filled(0)
    windows = np.arange(len(values)) // WINDOW
    summing = csc_array((np.ones(len(values)), windows, np.arange(len(values) + 1)))
    points = np.hstack([(summing @ vstack([trial.symbols for trial in trials])).toarray(), summing @ values])
    centres, _ = kmeans(random.choice(points, POINTS), count, RESTARTS, 1e-2, rng=random)
    labels = np.split(
        vq(points, centres)[0][windows], np.cumsum([len(trial.labels) for trial in trials])[:-1]
    )
    return [trial._replace(labels=own) for trial, own in zip(trials, labels, strict=True)]
