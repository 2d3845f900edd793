"""orray.HSMM against hmmlearn on the equivalent Markov model, and against the usual decoder."""

from functools import partial

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from numba import njit
from scipy.linalg import block_diag
from scipy.stats import nbinom

from benchmarks.common import timed
from benchmarks.rows import agree, race, row
from orray import HSMM
from orray.temporal.hsmm.dynamics import log

ACTIVITIES, SHAPE, SYMBOLS = 10, 8, 20
STEPS = (1000, 100_000)
MEAN_STEPS = (50, 500)  # Of the shortest and the longest activity: 25 s and 4 minutes at 2 steps a second.


def planted(mean_steps=MEAN_STEPS):
    random, means = np.random.default_rng(0), np.linspace(*mean_steps, ACTIVITIES)
    transitions = random.random((ACTIVITIES, ACTIVITIES)) * (1 - np.eye(ACTIVITIES))
    return HSMM.from_parameters(
        np.full(ACTIVITIES, 1 / ACTIVITIES),
        transitions / transitions.sum(1, keepdims=True),
        np.full(ACTIVITIES, SHAPE),
        (means - 1) / (means - 1 + SHAPE),
        [random.dirichlet(np.ones(SYMBOLS), ACTIVITIES)],
    )


def expand(model, hmm):
    """Give `hmm` a state for each sub-state. Returns the activity of each."""
    owner, first = np.repeat(np.arange(len(model.stay_)), model.shapes_), np.cumsum([0, *model.shapes_[:-1]])
    within, leaving = [], []
    for r, p in zip(model.shapes_, model.stay_, strict=True):
        moves = np.arange(r) - np.arange(r)[:, None]
        within.append(np.triu(p * (1 - p) ** abs(moves)))
        leaving.append((1 - p) ** np.arange(r, 0, -1))
    hmm.startprob_, hmm.transmat_ = np.zeros(len(owner)), block_diag(*within)
    hmm.startprob_[first] = model.startprob_
    hmm.transmat_[:, first] += np.concatenate(leaving)[:, None] * model.transmat_[owner]
    return owner


@njit(cache=True)
def capped_viterbi(evidence, start, transitions, log_pmf, log_survival, caps):
    """The textbook recursion, on running sums so that each (step, activity, duration) costs one addition."""
    steps, count = evidence.shape
    worth, running, entering = np.empty((count, steps)), np.zeros(count), start.copy()
    length, before, ends = (
        np.empty((steps, count), np.int32),
        np.empty((steps, count), np.int32),
        np.empty(count),
    )
    for t in range(steps):
        durations = log_survival if t == steps - 1 else log_pmf
        for k in range(count):
            worth[k, t] = entering[k] - running[k]
            running[k] += evidence[t, k]
            best, best_stays = -np.inf, 0
            for stays in range(min(caps[k], t + 1)):
                score = worth[k, np.uint64(t - stays)] + durations[k, stays]
                if score > best:
                    best, best_stays = score, stays
            ends[k], length[t, k] = best + running[k], best_stays + 1
        for k in range(count):
            entering[k] = -np.inf
            for i in range(count):
                if ends[i] + transitions[i, k] > entering[k]:
                    entering[k], before[t, k] = ends[i] + transitions[i, k], i
    path, stop, k = np.empty(steps, np.int64), steps, ends.argmax()
    while stop:
        begin = stop - length[stop - 1, k]
        path[begin:stop] = k
        stop, k = begin, before[begin - 1, k]
    return path


def capped_decode(model, symbols):
    law = nbinom(model.shapes_[:, None], 1 - model.stay_[:, None])
    caps = law.ppf(0.999)[:, 0].astype(int) + 1
    stays, evidence = np.arange(caps.max()), log(model.emissionprob_[0].T)[symbols[:, 0]]
    durations = law.logpmf(stays), law.logsf(stays - 1)
    return capped_viterbi(evidence, log(model.startprob_), log(model.transmat_), *durations, caps)


def suite(bench):
    for steps in bench.sizes(*STEPS):
        yield from inference(steps)
        yield from decoding(steps)
    yield from scaling(bench.sizes(*STEPS)[-1])


def inference(steps):
    """An EM step is a whole `fit` of one iteration on either side; ours also makes its own start."""
    model = planted()
    symbols, _ = model.sample(steps)
    hmm = CategoricalHMM(
        ACTIVITIES * SHAPE, n_features=SYMBOLS, n_iter=1, init_params="", implementation="scaling"
    )
    hmm.emissionprob_ = model.emissionprob_[0][expand(model, hmm)]
    learner = HSMM(ACTIVITIES, shape=SHAPE, n_iter=1)
    for name, sides, check in (
        ("likelihood", (model.score, hmm.score), np.testing.assert_allclose),
        ("posteriors", (model.predict_proba, hmm.predict_proba), None),
        ("EM step", (learner.fit, hmm.fit), None),
    ):
        calls = (partial(side, symbols) for side in sides)
        yield race(f"HSMM {name}, {steps:,} steps, against hmmlearn", *calls, "ms", 3, 1, check)


def decoding(steps):
    for short, long in (MEAN_STEPS, (10, 100)):
        model = planted((short, long))
        symbols, _ = model.sample(steps)
        name = f"HSMM decoding, {steps:,} steps, activities of {short} to {long}, against a capped recursion"
        calls = partial(model.predict, symbols), partial(capped_decode, model, symbols)
        yield race(name, *calls, "ms", 3, 1, partial(agree, share=0.99))


def scaling(steps):
    """A ratio of 1 is linear."""
    model = planted()
    symbols, _ = model.sample(10 * steps)
    for name, method in (("posteriors", model.predict_proba), ("decoding", model.predict)):
        long, short = (np.array(timed(partial(method, part))[1]) for part in (symbols, symbols[:steps]))
        yield row(
            f"HSMM {name}, {10 * steps:,} steps, against ten times {steps:,}", 1e3 * long, 1e4 * short, "ms"
        )
