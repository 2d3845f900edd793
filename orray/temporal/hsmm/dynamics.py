"""Which activity comes when and for how long, and inference on one trial's evidence.

Evidence (T, K) is the log-probability of each step's observation under each activity.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from orray.errors import OrrayError
from orray.temporal.hsmm.chain import TINY, Logs, backward, forward
from orray.temporal.hsmm.decode import best_path


class Impossible(OrrayError):
    """No segmentation of a trial has a probability above zero."""

    def __init__(self, trial: int | None = None) -> None:
        self.trial, name = trial, "the trial" if trial is None else f"trial {trial}"
        super().__init__(
            f"No sequence of activities that the model allows fits the labels and data of {name}."
        )


class Events(NamedTuple):
    """How often each activity came first (K,), led to another (K, K), and tossed stay or move (K, 2)."""

    starts: np.ndarray
    transitions: np.ndarray
    tosses: np.ndarray


def log(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(values)


def shares(counts: np.ndarray) -> np.ndarray:
    """Each row over its sum. A row of zeros stays so."""
    total = counts.sum(-1, keepdims=True)
    return counts / np.where(total > 0, total, 1)


@dataclass(frozen=True)
class Dynamics:
    """P(duration = 1 + n) = C(n + r - 1, n) p^n (1 - p)^r, for r in `shapes` (K,) and p in `stay` (K,).

    `transitions` (K, K) has a zero diagonal. An activity that leads nowhere has p = 1, and never ends.
    """

    start: np.ndarray
    transitions: np.ndarray
    shapes: np.ndarray
    stay: np.ndarray

    @classmethod
    def maximising(cls, events: Events, shapes: np.ndarray) -> Dynamics:
        stay = np.where(events.transitions.any(1), shares(events.tosses)[:, 0], 1)
        return cls(shares(events.starts), shares(events.transitions), shapes, stay)

    @property
    def coin(self) -> np.ndarray:
        return np.stack([self.stay, 1 - self.stay], 1)

    def log_density(self, events: Events) -> float:
        pairs = zip(events, (self.start, self.transitions, self.coin), strict=True)
        return sum(xlogy(counts, probabilities).sum() for counts, probabilities in pairs)

    def first_chain(self) -> np.ndarray:
        return np.pad(self.start[:, None], [(0, 0), (0, self.shapes.max() - 1)])

    def tables(self, logs: Logs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if logs:
            return log(self.transitions), self.shapes, log(self.coin)
        return self.transitions, self.shapes, self.coin

    def _forward(self, evidence: np.ndarray, rows: int) -> tuple[float, np.ndarray, np.ndarray, Logs]:
        """On probabilities, unless that could lose a path to underflow."""
        kept, chain = np.empty((rows, 3, len(self.start))), self.first_chain()
        rarest = self.transitions * (self.stay * (1 - self.stay) ** self.shapes)[:, None]
        if (rarest[self.transitions > 0] > TINY).all():
            likelihood = forward(evidence, chain, *self.tables(None), kept, None)
            if not np.isnan(likelihood):
                return likelihood, kept, chain, None
        chain = log(self.first_chain())
        return forward(evidence, chain, *self.tables(True), kept, True), kept, np.exp(chain), True

    def likelihood(self, evidence: np.ndarray) -> float:
        return self._forward(evidence, 1)[0]

    def filter(self, evidence: np.ndarray) -> np.ndarray:
        """P(activity at t | steps up to t): (T, K)."""
        likelihood, kept, _, _ = self._forward(evidence, len(evidence))
        if likelihood == -np.inf:
            raise Impossible
        return kept[:, 0].copy()

    def expect(self, evidence: np.ndarray) -> tuple[float, np.ndarray, Events]:
        """The log-likelihood, P(activity at t | all steps) as (T, K), and the expected events."""
        likelihood, kept, chain, logs = self._forward(evidence, len(evidence))
        if likelihood == -np.inf:
            raise Impossible
        posteriors, transitions = backward(kept, *self.tables(logs), logs)
        # Tosses count up to those after the last step, whose outcome `chain` holds.
        ended = transitions.sum(1) + (np.exp(kept[-1, 1]) if logs else kept[-1, 1])
        stays = (np.ones(len(evidence)) @ posteriors - ended).clip(0)
        moves = ended * self.shapes + chain @ np.arange(chain.shape[1])
        return likelihood, posteriors, Events(posteriors[0], transitions, np.stack([stays, moves], 1))

    def decode(self, evidence: np.ndarray) -> tuple[float, np.ndarray]:
        """The best segmentation's log-probability, and its activities (T,)."""
        score, path = best_path(evidence, log(self.start), log(self.transitions), self.shapes, self.stay)
        if score == -np.inf:
            raise Impossible
        return score, path

    def sample(self, steps: int, random: np.random.Generator) -> np.ndarray:
        path, done, choices = np.empty(steps, np.int64), 0, self.start
        while done < steps:
            k = random.choice(len(choices), p=choices)
            stays = random.negative_binomial(self.shapes[k], 1 - self.stay[k]) if self.stay[k] < 1 else steps
            path[done : done + 1 + stays] = k
            done, choices = done + 1 + stays, self.transitions[k]
        return path
