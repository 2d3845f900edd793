"""The priors, and the parameters that EM starts from: the MAP estimate on the labelled steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orray.temporal.hsmm.categorical import Categorical
from orray.temporal.hsmm.dynamics import Dynamics, Events, shares
from orray.temporal.hsmm.em import Parameters, Statistics, Trial
from orray.temporal.hsmm.gaussian import Gaussian, Moments
from orray.temporal.hsmm.graph import TaskGraph
from orray.temporal.hsmm.guessing import guess_labels
from orray.temporal.hsmm.settings import Settings
from orray.temporal.hsmm.tempering import independence

# Until labels say otherwise, durations vary as with this r. The belief counts for as many segments.
USUAL_SHAPE = 2
LARGEST_ESTIMATE = 10  # Of r: a few like segments do not show that durations never vary.
SHORTEST = 1.1  # Mean steps. At 1, no segment could ever be longer.
UNSEEN_SEGMENTS = 5  # For each activity in a trial, where neither labels nor graph tell of durations.


def marked_segments(labels: np.ndarray) -> np.ndarray:
    """The label, length and end (3, S) of each labelled run. A lone label tells nothing of durations."""
    starts = np.r_[0, np.flatnonzero(np.diff(labels)) + 1]
    marks, stops = labels[starts], np.r_[starts[1:], len(labels)]
    lone = (stops - starts == 1) & ((np.r_[0, marks[:-1]] < 0) | (np.r_[marks[1:], 0] < 0))
    return np.stack([marks, stops - starts, stops])[:, (marks >= 0) & ~lone]


def duration_beliefs(
    graph: TaskGraph, trials: Sequence[Trial], rate: float, shape: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each activity's mean steps (K,) and r (K,): the graph's, or else by moments from the labels."""
    labels, lengths, _ = np.hstack([marked_segments(trial.labels) for trial in trials])
    unseen = np.mean([len(trial.labels) for trial in trials]) / len(graph.names) / UNSEEN_SEGMENTS
    usual, means, shapes = lengths.mean() if len(lengths) else unseen, [], []
    for k, activity in enumerate(graph.activities):
        own = lengths[labels == k] if k in labels else np.array([usual])
        # Variance over squared mean is about 1 / r.
        spread = (np.square(own / own.mean() - 1).sum() + 1) / (len(own) - 1 + USUAL_SHAPE)
        means.append(max(activity.seconds * rate if activity.seconds else own.mean(), SHORTEST))
        shapes.append(activity.shape or shape or np.clip(round(1 / spread), 1, LARGEST_ESTIMATE))
    return np.array(means), np.array(shapes, np.int64)


def event_prior(graph: TaskGraph, means: np.ndarray, shapes: np.ndarray) -> Events:
    transitions = shares(graph.transitions())
    tosses = np.stack([means - 1, shapes * transitions.any(1)], 1)
    return Events(*(graph.strength * counts for counts in (shares(graph.start()), transitions, tosses)))


def labelled_events(labels: np.ndarray, shapes: np.ndarray, prior: Events) -> Events:
    """What labels show directly. What the graph forbids is left for the E-step to refuse."""
    starts, transitions, tosses = (np.zeros_like(counts) for counts in prior)
    starts[labels[0]] += labels[0] >= 0
    known = (labels[:-1] >= 0) & (labels[1:] >= 0) & (labels[:-1] != labels[1:])
    np.add.at(transitions, (labels[:-1][known], labels[1:][known]), 1.0)
    marks, lengths, stops = marked_segments(labels)
    np.add.at(tosses, marks, np.stack([lengths - 1, shapes[marks] * (stops < len(labels))], 1))
    return Events(
        *(
            np.where(belief > 0, seen, 0)
            for belief, seen in zip(prior, (starts, transitions, tosses), strict=True)
        )
    )


def emission_prior(
    trials: Sequence[Trial], count: int, levels: np.ndarray, settings: Settings, steps: float
) -> tuple[np.ndarray, Moments]:
    """Each activity is believed to look like the data at large. `steps` is the amount of real data."""
    seen = np.sum([trial.symbols.sum(0) for trial in trials], 0) + 1  # No symbol is impossible.
    symbols = np.tile(settings.concentration * Categorical.maximising(seen[None], levels).table, (count, 1))
    values = np.ma.masked_invalid(np.concatenate([trial.values for trial in trials]), copy=False)
    mean, variance = (np.ma.filled(moment(values, 0), 0) for moment in (np.ma.mean, np.ma.var))
    variance = np.where(variance > 1e-12 * mean**2, variance, 1)
    if settings.same_units and variance.size:
        variance[:] = variance.mean()
    groups = 1 if settings.covariance_type == "tied" else count
    freedom = np.full(groups, 1 + settings.shrinkage * steps / groups)
    noise = freedom[:, None, None] * np.diag(variance)
    # One imagined step of each activity lies at the mean.
    products = noise + count / groups * np.outer(mean, mean)
    return symbols, Moments(np.ones(count), np.tile(mean, (count, 1)), products, freedom)


def begin(
    graph: TaskGraph,
    levels: np.ndarray,
    trials: Sequence[Trial],
    settings: Settings,
    rate: float,
    random: np.random.Generator,
) -> tuple[Parameters, Statistics]:
    """The first parameters, and the prior for EM. Without any label, guesses stand in."""
    count, diagonal = len(graph.names), settings.covariance_type == "diag"
    means, shapes = duration_beliefs(graph, trials, rate, settings.shape)
    events = event_prior(graph, means, shapes)

    def prior(steps: float) -> Statistics:
        return Statistics(events, *emission_prior(trials, count, levels, settings, steps))

    dynamics = Dynamics.maximising(events, shapes)
    labelled = [trial for trial in trials if trial.labels.max() >= 0] or guess_labels(
        trials, dynamics, random
    )
    total = prior(sum(int((trial.labels >= 0).sum()) for trial in labelled))
    categorical = Categorical.maximising(total.symbols, levels)
    blank = Parameters(dynamics, categorical, Gaussian.maximising(total.moments, diagonal))
    for trial in labelled:
        marks = (trial.labels[:, None] == np.arange(count)).astype(float)
        total += blank.count(trial, marks, labelled_events(trial.labels, shapes, events))
    first = blank.maximise(total, diagonal)
    temper = independence(first, labelled) if settings.temper == "auto" else settings.temper
    return replace(first, temper=temper), prior(sum(trial.weight * len(trial.labels) for trial in trials))
