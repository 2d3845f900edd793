"""orray.HSMM against enumeration, the plain recursion and hmmlearn; and what EM promises."""

from itertools import groupby, pairwise, product

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, nbinom
from sklearn.metrics import adjusted_rand_score

from benchmarks.hsmm import expand
from orray import HSMM, OrrayError
from orray.temporal.hsmm import TaskGraph
from orray.temporal.hsmm.dynamics import log

CHAIN = TaskGraph.parse(
    {
        "activities": [
            {"name": "a", "start": 1, "next": ["b"]},
            {"name": "b", "next": ["a", "c"]},
            {"name": "c", "next": [], "end": True},
        ]
    }
)


def random_model(seed, count=3, levels=(3, 2), width=0, groups=1, stay=(0.2, 0.9), shapes=None):
    """Odd seeds forbid a transition and a start, and every fourth has an activity that never ends."""
    random = np.random.default_rng(seed)
    start, transitions = random.random(count), random.random((count, count)) * (1 - np.eye(count))
    start[1], transitions[0, 1] = (0, 0) if seed % 2 else (start[1], transitions[0, 1])
    roots, stays = random.normal(size=(groups, width, width)), random.uniform(*stay, count)
    stays[-1] = 1 if seed % 4 == 3 else stays[-1]
    return HSMM.from_parameters(
        start / start.sum(),
        transitions / transitions.sum(1, keepdims=True),
        random.integers(1, 6, count) if shapes is None else shapes,
        stays,
        [random.dirichlet(np.ones(each), count) for each in levels],
        random.normal(0, 2, (count, width)),
        roots @ roots.mT + 0.3 * np.eye(width),
    )


def emissions(model, table):
    """(T, K), one step at a time."""
    logs, split = np.zeros((len(table), len(model.stay_))), len(model.emissionprob_)
    for (t, row), k in product(enumerate(table), range(logs.shape[1])):
        for symbol, probabilities in zip(row, model.emissionprob_, strict=False):
            logs[t, k] += 0 if np.isnan(symbol) else np.log(probabilities[k, int(symbol)])
        if (known := ~np.isnan(row[split:])).any():
            covariance = model.covars_[k % len(model.covars_)][np.ix_(known, known)]
            logs[t, k] += multivariate_normal.logpdf(row[split:][known], model.means_[k, known], covariance)
    return logs


def duration_logs(model, steps):
    """log P(duration = 1 + n) and log P(duration >= 1 + n), each (K, steps)."""
    endless = model.stay_[:, None] == 1
    law, stays = (
        nbinom(model.shapes_[:, None], np.where(endless, 0.5, 1 - model.stay_[:, None])),
        np.arange(steps),
    )
    return np.where(endless, -np.inf, law.logpmf(stays)), np.where(endless, 0, law.logsf(stays - 1))


def enumerate_paths(model, logs):
    paths = np.array(list(product(range(logs.shape[1]), repeat=len(logs))))
    scores = logs[np.arange(len(logs)), paths].sum(1) + log(model.startprob_)[paths[:, 0]]
    (ended, lasted), moves = duration_logs(model, len(logs)), log(model.transmat_)
    for number, path in enumerate(paths):
        runs = [(k, len(list(run)) - 1) for k, run in groupby(path)]
        scores[number] += lasted[runs[-1]]
        scores[number] += sum(ended[run] + moves[run[0], k] for run, (k, _) in pairwise(runs))
    return paths, scores


def marginals(paths, scores):
    return np.einsum("p,ptk->tk", np.exp(scores - logsumexp(scores)), np.eye(paths.max() + 1)[paths])


@pytest.mark.parametrize("seed", range(12))
def test_inference_equals_enumeration(seed):
    model, random = random_model(seed, width=2, groups=3 if seed % 3 else 1), np.random.default_rng(seed)
    table, path = model.sample(1 + seed % 6, seed)
    table[random.random(table.shape) < 0.25] = np.nan
    if seed > 7:  # Evidence far beyond the range of floats.
        table[:, 2:] *= 40
    labels = np.where(random.random(len(path)) < 0.3, path, -1)
    logs = emissions(model, table)
    for given, allowed in ((None, True), (labels, (labels[:, None] < 0) | (labels[:, None] == np.arange(3)))):
        paths, scores = enumerate_paths(model, np.where(allowed, logs, -np.inf))
        assert model.score(table, labels=given) == pytest.approx(logsumexp(scores))
        posteriors, expected = model.predict_proba(table, labels=given), marginals(paths, scores)
        np.testing.assert_allclose(posteriors, expected, atol=1e-9)
        assert not posteriors[~np.broadcast_to(allowed, logs.shape)].any()
        best, found = model.decode(table, labels=given)
        assert best == pytest.approx(scores.max())
        assert found.tolist() == paths[scores.argmax()].tolist()
    filtered = [marginals(*enumerate_paths(model, logs[: t + 1]))[-1] for t in range(len(logs))]
    np.testing.assert_allclose(model.filter(table), filtered, atol=1e-9)
    np.testing.assert_allclose([*map(model.online().update, table)], filtered, atol=1e-9)


@pytest.mark.parametrize("seed", range(16))
def test_decoding_equals_the_recursion_over_every_duration(seed):
    """Weak evidence and long durations keep many starts in the running."""
    model, random = random_model(seed, stay=(0.85, 0.99)), np.random.default_rng(seed)
    logs = random.normal(size=(400, 3)) * [0.03, 0.2, 0.5, 1][seed // 4]
    logs[random.integers(50, 400, 2 * (seed % 3)), random.integers(0, 2, 2 * (seed % 3))] = -np.inf
    (ended, lasted), entering = duration_logs(model, len(logs)), np.empty_like(logs)
    entering[0] = log(model.startprob_)
    for t in range(1, len(logs) + 1):
        scores = entering[:t][::-1] + logs[:t][::-1].cumsum(0)
        if t % 50 == 0:
            assert model.dynamics.decode(logs[:t])[0] == pytest.approx(
                (scores + lasted.T[:t]).max(), rel=1e-10
            )
        entering[t : t + 1] = ((scores + ended.T[:t]).max(0)[:, None] + log(model.transmat_)).max(0)
    best, path = model.dynamics.decode(logs)
    alone = np.where(path[:, None] == np.arange(3), logs, -np.inf)
    assert model.dynamics.likelihood(alone) == pytest.approx(best)


def test_likelihood_and_posteriors_equal_hmmlearns_on_the_expanded_model():
    model, lengths = random_model(1, count=4, levels=[5]), [300, 1, 199]
    table, _ = model.sample(500)
    hmm = CategoricalHMM(model.shapes_.sum(), n_features=5)
    owner = expand(model, hmm)
    hmm.emissionprob_ = model.emissionprob_[0][owner]
    assert model.score(table, lengths) == pytest.approx(hmm.score(table, lengths))
    expected = hmm.predict_proba(table, lengths) @ np.eye(4)[owner]
    np.testing.assert_allclose(model.predict_proba(table, lengths), expected, atol=1e-10)


def test_with_geometric_durations_it_is_hmmlearns_hmm():
    model = random_model(0, levels=(), width=2, groups=3, shapes=[1, 1, 1])
    table, _ = model.sample(300)
    hmm = GaussianHMM(3, "full")
    expand(model, hmm)
    hmm.means_, hmm.covars_ = model.means_, model.covars_
    assert model.score(table) == pytest.approx(hmm.score(table))
    assert model.decode(table)[0] == pytest.approx(hmm.decode(table)[0])
    assert model.predict(table).tolist() == hmm.predict(table).tolist()


def trials(model, lengths, labelled=1, missing=0.1):
    table, path = map(
        np.concatenate, zip(*(model.sample(n, seed) for seed, n in enumerate(lengths)), strict=True)
    )
    table = np.where(np.random.default_rng(0).random(table.shape) < missing, np.nan, table)
    return table, np.where(np.arange(len(path)) < sum(lengths[:labelled]), path, -1)


@pytest.mark.parametrize("labelled", [0, 1])
@pytest.mark.parametrize(
    "settings",
    [
        {"covariance_type": "tied", "temper": 0.4, "unlabelled_weight": 0.3, "same_units": True},
        {"covariance_type": "full", "concentration": 9},
        {"covariance_type": "diag", "shrinkage": 0.5},
    ],
    ids=str,
)
def test_em_never_lowers_its_objective(settings, labelled):
    lengths = [40, 90, 7]
    table, labels = trials(random_model(2, width=2, groups=3), lengths, labelled)
    history = HSMM(3, [3, 2], n_iter=15, tol=0, **settings).fit(table, lengths, labels).history_
    assert np.diff(history).min() > -1e-9
    assert history[-1] > history[0] + 0.1


def test_em_recovers_planted_parameters_from_one_short_labelled_trial():
    truth, lengths = random_model(4, width=2, groups=3, stay=(0.6, 0.8), shapes=[3, 3, 3]), [100, 8000, 8000]
    table, labels = trials(truth, lengths)

    def errors(iterations):
        model = HSMM(3, [3, 2], shape=3, covariance_type="full", shrinkage=1e-6, n_iter=iterations, tol=1e-4)
        model.fit(table, lengths, labels)
        pairs = [
            (getattr(model, name), getattr(truth, name))
            for name in ("transmat_", "stay_", "means_", "covars_")
        ]
        pairs += zip(model.emissionprob_, truth.emissionprob_, strict=True)
        return np.array([abs(found - planted).max() / abs(planted).max() for found, planted in pairs])

    assert errors(30).max() < 0.07 < errors(0).mean()


@pytest.mark.parametrize(("levels", "width"), [((8, 8, 8), 0), ((), 2)])
@pytest.mark.parametrize("every", [0, 40])
def test_with_lone_labels_or_none_it_finds_the_activities(levels, width, every):
    truth = random_model(0, levels=levels, width=width, stay=(0.85, 0.9), shapes=[3, 3, 3])
    table, path = truth.sample(3000)
    labels = np.where(np.arange(3000) % every == 0, path, -1) if every else None
    found = HSMM(3).fit(table, labels=labels).predict(table)
    assert adjusted_rand_score(path, found) > adjusted_rand_score(path, truth.predict(table)) - 0.05


@pytest.mark.parametrize("repeats", [1, 5])
def test_automatic_tempering_counts_a_repeated_step_once(repeats):
    table, path = (np.repeat(each, repeats, 0) for each in random_model(0).sample(5000))
    model = HSMM(3, temper="auto", n_iter=0).fit(table, labels=path)
    assert model.temper_ == pytest.approx(1 / repeats, rel=0.1)


def test_the_start_is_the_dirichlet_map_estimate_on_the_labelled_trial():
    symbols, labels = [0, 0, 1, 2, 2, 2, 2, 1], [0, 0, 0, 1, 1, -1, -1, -1]
    model = HSMM(2, [4], n_iter=0, concentration=2).fit(symbols, [5, 3], labels)
    at_large = np.array([3, 3, 5, 1]) / 12
    expected = ([[2, 1, 0, 0], [0, 0, 2, 0]] + 2 * at_large) / [[5], [4]]
    np.testing.assert_allclose(model.emissionprob_[0], expected)


def test_what_the_graph_forbids_stays_forbidden_though_the_data_asks_for_it():
    table = np.repeat([0, 1, 0, 1, 2, 2, 0, 2, 1, 0], 20)
    model = HSMM(CHAIN).fit(table, [100, 100], np.where(np.arange(200) < 100, table, -1))
    assert (model.transmat_ > 0).tolist() == (CHAIN.transitions() > 0).tolist()
    for path in model.predict(table[100:]), model.smooth(np.eye(3)[table[100:]]), model.sample(900)[1]:
        order = [k for k, _ in groupby(path)]
        assert (order[0], order[-1]) == (0, 2)
        assert CHAIN.transitions()[order[:-1], order[1:]].all()
    assert model.predict_proba(table[100:])[0, 1:].tolist() == [0, 0]
    assert model.filter(table[:10])[-1].argmax() == 0  # A trial so far need not have reached its end.
    with pytest.raises(OrrayError, match="trial 1"):
        HSMM(CHAIN).fit(table[:6], [3, 3], [0, 1, 2, 0, 2, 2])


def test_a_path_that_falls_behind_by_more_than_floats_can_hold_still_wins():
    model = HSMM.from_parameters([1, 0], [[0, 1], [0, 0]], [2, 1], [0.9, 1], [[[0.99, 0.01], [0.01, 0.99]]])
    symbols = np.repeat([0, 1, 0], [5, 400, 1000])
    assert model.predict_proba(symbols)[:1400, 0] == pytest.approx(1)
    assert not model.predict(symbols).any()


def test_unseen_symbols_unvisited_activities_and_constant_columns_give_no_nan():
    table = np.column_stack([np.repeat([0, 1], 15), np.full(30, 7.1), np.full(30, np.nan)])
    model = HSMM(4, [3]).fit(table, labels=np.repeat([0, 1], 15))
    strange = np.array([[2, 7, 0], [99, 1e30, np.nan], [-1, np.nan, np.nan], [1, 7, 3]])
    assert np.isfinite([model.score(strange), model.decode(strange)[0]]).all()
    assert model.predict_proba(strange).sum(1) == pytest.approx(1)
    assert model.score([[99, 7, 0]]) == model.score([[np.nan, 7, 0]])


def test_a_million_steps_stay_finite_and_normalised():
    model = random_model(0, levels=[4], stay=(0.98, 0.99))
    table, path = model.sample(1_000_000)
    best, found = model.decode(table)
    assert model.score(table, labels=path) < best < model.score(table) < 0
    assert model.score(table, labels=found) == pytest.approx(best, rel=1e-9)
    assert abs(model.predict_proba(table).sum(1) - 1).max() < 1e-7


def test_smoothing_removes_a_classifiers_flicker():
    truth, random = np.repeat(np.arange(12) % 3, 30), np.random.default_rng(0)
    guesses = np.where(random.random(360) < 0.3, random.integers(0, 3, 360), truth)
    smoothed = HSMM(3).fit(None, labels=truth).smooth(0.1 + 0.7 * np.eye(3)[guesses], [180, 180])
    assert (guesses == truth).mean() < 0.85 < 0.97 < (smoothed == truth).mean()
    assert np.count_nonzero(np.diff(smoothed)) == 11


@pytest.mark.filterwarnings("error")
def test_hmmlearns_keyword_and_numpys_values_make_a_model_that_saves(tmp_path):
    labels = np.repeat([0, 1, 2], 5)
    for model in HSMM(n_components=3), HSMM(np.unique(labels), rate=np.int64(2)):
        model.fit(labels, labels=labels).save(tmp_path / "model.json")
        assert HSMM.load(tmp_path / "model.json").predict(labels).tolist() == labels.tolist()


def test_samples_differ_from_call_to_call_unless_they_are_seeded():
    model = random_model(0)
    assert not np.array_equal(model.sample(50)[0], model.sample(50)[0])
    assert np.array_equal(model.sample(50, 1)[0], model.sample(50, 1)[0])


def test_a_saved_model_answers_the_same(tmp_path):
    table, _ = trials(random_model(0, width=2), [60])
    model = HSMM(CHAIN, [3, 2], temper=0.5).fit(table)
    model.save(path := tmp_path / "model.json")
    np.testing.assert_array_equal(HSMM.load(path).predict_proba(table), model.predict_proba(table))
    for content, fault in (('{"format_version": 2}', "Upgrade"), (path.read_text()[:99], "damaged")):
        path.write_text(content)
        with pytest.raises(OrrayError, match=fault):
            HSMM.load(path)


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda: HSMM(2).predict([0]), "Call `fit`"),
        (lambda: setattr(HSMM(2), "transmat_", np.eye(2)), "from_parameters"),
        (lambda: setattr(HSMM(2), "n_iter", 3), "as a keyword"),
        (lambda: HSMM(2, n_itr=3), "n_iter"),
        (lambda: HSMM(2, n_components=3), "either"),
        (lambda: HSMM(2).fit([-40, -35, 3]), "as floats"),
        (lambda: HSMM(2).fit([[[0], [1]], [[0]]]), "end to end"),
        (lambda: HSMM(2).fit([0, 1, 0], [2, 2]), "add up"),
        (lambda: HSMM(2).fit([0, 1], labels=[0, 2]), "from 0 to 1"),
        (lambda: HSMM(2, [2]).fit([0.5, 1]), "whole numbers"),
        (lambda: HSMM(2).fit([0, np.inf]), "infinite"),
        (lambda: random_model(0).score([[0]]), "2 observable"),
        (lambda: random_model(0).smooth([[-1, 0, 2]]), "no logits"),
        (lambda: HSMM.from_parameters([1, 0], np.eye(2), [1, 1], [0.5, 0.5]), "follows itself"),
    ],
)
def test_bad_input_is_explained(call, fault):
    with pytest.raises(OrrayError, match=fault):
        call()


@pytest.mark.parametrize("covariance_type", ["tied", "full"])
def test_an_offset_of_the_values_moves_only_the_means(covariance_type):
    table, path = random_model(0, levels=(), width=2).sample(400)
    table[::7, 0], path[200:] = np.nan, -1
    near, far = (
        HSMM(3, covariance_type=covariance_type, n_iter=3).fit(table + offset, [200, 200], path)
        for offset in (0, 1e9)
    )
    np.testing.assert_allclose(far.means_ - 1e9, near.means_, atol=1e-5)
    np.testing.assert_allclose(far.covars_, near.covars_, atol=1e-5)
    np.testing.assert_array_equal(far.predict(table + 1e9), near.predict(table))
