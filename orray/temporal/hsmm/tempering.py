"""The model takes steps for independent given the activity. Real sensors repeat themselves."""

from collections.abc import Sequence

import numpy as np

from orray.temporal.hsmm.dynamics import shares
from orray.temporal.hsmm.em import Parameters, Trial


def independence(parameters: Parameters, trials: Sequence[Trial]) -> float:
    """How many independent steps a labelled step is worth: one over the autocorrelation time of its noise.

    The noise is what is left of the evidence between activities, once the true activity is accounted for.
    """
    labels = np.concatenate([trial.labels for trial in trials])
    unmarked = (
        trial._replace(labels=np.full_like(trial.labels, -1), closing=0 * parameters.dynamics.start)
        for trial in trials
    )
    evidence = np.concatenate([*map(parameters.evidence, unmarked)])[labels >= 0]
    marks = np.eye(evidence.shape[1])[labels[labels >= 0]]
    evidence -= evidence.mean(1, keepdims=True)
    noise = evidence - marks @ (shares(marks.T) @ evidence)
    power = np.square(abs(np.fft.rfft(noise, 2 * len(noise), axis=0))).sum(1)
    covariance = np.fft.irfft(power)[: len(noise) + 1]
    if covariance[0] < 1e-9 * len(noise):
        return 1
    return float(
        covariance[0]
        / (2 * covariance[: np.argmax(covariance <= 1e-9 * covariance[0])].sum() - covariance[0])
    )
