"""Gates, change points, the ranking of components, and the commands that turn them into observables."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import ruptures
import torch
from torch import nn

import orray
from orray.temporal.blends import blend, blended
from orray.temporal.events import Trial, distinct, onset_of, rank_layer
from orray.temporal.gates import recompute_gates
from orray.temporal.observables import Observables
from orray.temporal.pelt import Detector, thinned
from tests.helpers import MILESTONE, TINY_PROGRESS, VIDEO_LENGTHS, write_recipe, write_videos


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_recomputed_gates_give_the_networks_outputs_and_states(kind):
    torch.manual_seed(0)
    network, inputs = kind(5, 7, 3, batch_first=True), torch.randn(60, 5)
    first, (outputs, last) = recompute_gates(network, inputs[:25], {}), network(inputs)
    gates, name = recompute_gates(network, inputs[25:], first), kind.__name__.lower()
    torch.testing.assert_close(torch.cat([first[f"{name}3.output"], gates[f"{name}3.output"]]), outputs)
    for part, state in zip(("output", "cell"), last if kind is nn.LSTM else [last], strict=False):
        torch.testing.assert_close(torch.stack([gates[f"{name}{n}.{part}"][-1] for n in (1, 2, 3)]), state)


def test_changes_are_those_of_ruptures_own_pelt():
    signal, planted = ruptures.pw_constant(200, 6, 4, noise_std=2, seed=0)
    found = Detector.of(signal).changes(signal).tolist()
    assert found == ruptures.Pelt("rbf", min_size=2, jump=1).fit_predict(signal, pen=1)[:-1]
    assert set(planted[:-1]) <= set(found)
    assert not len(Detector.of(signal * 0).changes(signal * 0))


def test_a_long_signal_gives_the_changes_of_an_exact_search():
    signal, _ = ruptures.pw_constant(9000, 4, 20, noise_std=2, seed=0)
    detector = replace(Detector.of(signal), penalty=15)
    exact = ruptures.KernelCPD("rbf", params={"gamma": detector.gamma}).fit_predict(signal, pen=15)[:-1]
    assert len(exact) == 20
    np.testing.assert_allclose(detector.changes(signal), exact, atol=1)


@pytest.mark.parametrize(("steps", "units"), [(400, 3), (2500, 40)])
def test_the_penalty_is_searched_for_a_mean_count(steps, units):
    walks = np.random.default_rng(0).normal(size=(4, steps, units)).cumsum(1)
    samples = [thinned(walk) for walk in walks]
    detector = Detector.of(np.concatenate(samples)).tuned(samples, [steps] * 4, 10)
    assert np.mean([len(detector.changes(walk)) for walk in walks]) == pytest.approx(10, abs=0.75)


def planted(make, count=12):
    """Trials of unequal length, each with one event; `make` takes the steps, the event's, and a generator."""
    random = np.random.default_rng(0)
    lengths = random.integers(150, 400, count)
    events = (lengths * random.uniform(0.15, 0.7, count)).astype(int)
    values = [
        make(np.arange(n), at, random).astype(np.float32) for n, at in zip(lengths, events, strict=True)
    ]
    return [Trial(each, np.array([at])) for each, at in zip(values, events, strict=True)], lengths, events


def test_a_step_at_the_event_outranks_a_ramp_a_clock_a_blip_and_noise():
    def make(time, event, random):
        units = [time / len(time), time > 40, np.abs(time - event) < 4, time < event, 0 * time]
        return np.stack(units, 1) + random.normal(0, 0.05, (len(time), 5))

    trials, lengths, events = planted(make)
    ranked = rank_layer("gate", trials, lengths)
    best, *others = sorted(ranked, key=lambda each: -each.score)
    assert (best.component.unit, best.component.rises) == (3, False)
    assert best.score > 3 * others[0].score
    assert [onset_of(best.component.past(trial.values[:, 3])) for trial in trials] == events.tolist()


def test_an_onset_passes_over_an_early_flicker_and_a_later_lapse():
    past = np.array([[sign == "#" for sign in line] for line in ("..#.....###..###", "." * 16, "#" * 16)])
    assert onset_of(past.T).tolist() == [8, 16, 0]


def test_a_blend_finds_an_event_that_a_shared_disturbance_hides_in_every_unit():
    def make(time, event, random):
        shared = random.normal(0, 0.6, len(time))
        return np.stack([shared + (time >= event), shared], 1) + random.normal(0, 0.05, (len(time), 2))

    trials, lengths, events = planted(make)
    (seed,) = distinct(rank_layer("gate", trials, lengths), 1)
    (found,) = rank_layer("blend", blended(trials, blend(trials, lengths, [seed])), lengths)
    assert np.abs(seed.onsets * lengths - events).mean() > 1
    assert np.abs(found.onsets * lengths - events).mean() < 0.5


@pytest.fixture(scope="module")
def analysed(progress_run, videos, tmp_path_factory):
    orray.changepoints(
        progress_run, videos, out := tmp_path_factory.mktemp("marks"), changes=3, engine="local"
    )
    return out


@pytest.fixture
def marks(analysed, tmp_path):
    return shutil.copytree(analysed, tmp_path / "marks")


def test_the_automatic_choice_marks_the_milestone_in_a_test_case_too(analysed):
    observables = Observables.read(analysed)
    assert "trial 7" not in observables.cases
    for number, length in enumerate(VIDEO_LENGTHS):
        values = observables.series[f"trial {number}"].values[:, 0]
        assert values.tolist() == (np.arange(length) >= int(MILESTONE * length)).tolist()
    page = (analysed / "changepoints.html").read_text()
    assert all(part in page for part in ("gru1.update", "head2", "data:image/jpeg", "data:image/svg"))


def test_an_edited_choice_is_kept_and_applied_with_the_stored_checkpoint(marks, videos):
    entry = "name: <b>late</b>, layer: gru1.update, unit: 2, rises: true, threshold: -1, latch: false"
    choice = f"observables:\n- {{{entry}}}"
    (marks / "observables.yaml").write_text(choice)
    observables = orray.changepoints(marks / "model", videos, marks, changes=3, engine="local")
    assert observables.names == ("<b>late</b>",)
    assert observables.series["trial 0"].values.all()
    assert (marks / "observables.yaml").read_text() == choice
    assert "&lt;b&gt;late" in (marks / "changepoints.html").read_text()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("- {layer: gru1.updat, unit: 0}", "Did you mean 'gru1.update'"),
        ("- {layer: gru1.update, unit: 99}", "has units 0 to 7"),
        ("- {layer: head1, unit: 0}\n- {layer: head1, unit: 0}", "twice"),
        ("- {layer: head1}", "unit' is required"),
        ("", "lists no component"),
    ],
)
def test_a_faulty_choice_is_named(marks, progress_run, videos, lines, message):
    (marks / "observables.yaml").write_text(f"observables:\n{lines}")
    with pytest.raises(orray.OrrayError, match=rf"observables\.yaml.*{message}"):
        orray.changepoints(progress_run, videos, marks, changes=3, engine="local")


def test_the_chain_shows_what_video_adds_to_sensors_that_say_nothing(tmp_path):
    data = write_videos(tmp_path / "data", VIDEO_LENGTHS, sensors=True).uri
    settings = {"progress": str(write_recipe(tmp_path, TINY_PROGRESS)), "steps": 2, "engine": "local"}
    found = orray.chain(tmp_path / "out", data=data, **settings)
    (sensors,), (learned,) = found["SensorHSMM"], found["UpdateGateHSMM"]
    assert learned["metrics"]["miou"] > max(0.9, sensors["metrics"]["miou"])
    with (tmp_path / "out/report/table.csv").open() as file:
        table = {(row["model"], row["activity"]): float(row["mean"]) for row in csv.DictReader(file)}
    assert table["UpdateGateHSMM", "before"] == learned["iou"]["before"]["mean"]
    assert "trial 7" in (tmp_path / "out/report/report.html").read_text()


def test_the_chain_refuses_a_folder_that_holds_other_things(videos, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(orray.OrrayError, match=r"other files, such as notes\.txt"):
        orray.chain(tmp_path, data=videos, engine="local")


def test_observables_outlast_a_change_of_labels(progress_run, tmp_path):
    data, marks = write_videos(tmp_path / "data", VIDEO_LENGTHS[:2], sensors=True).uri, tmp_path / "marks"
    orray.changepoints(progress_run, data, marks, engine="local")
    (tmp_path / "new.csv").write_text("case,start,end,label\ntrial 0,0,5,before\ntrial 0,5,20,then")
    orray.relabel(data, tmp_path / "new.csv")
    assert orray.changepoints(progress_run, data, marks, engine="local").series.keys() == {
        "trial 0",
        "trial 1",
    }
