"""A hidden semi-Markov model with negative-binomial durations."""

from orray.temporal.hsmm.graph import TaskGraph
from orray.temporal.hsmm.model import HSMM

__all__ = ["HSMM", "TaskGraph"]
