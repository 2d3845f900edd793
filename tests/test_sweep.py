"""Sweeps: the ledger and its searches, and whole sweeps on the local engine."""

import json
import subprocess

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orray
from orray.config import read_recipe
from orray.evaluation.table import build_table
from orray.pipelines import sweep as pipeline
from orray.pipelines.finetuning import features
from orray.pipelines.sweeping.config import Dimension, SweepConfig
from orray.pipelines.sweeping.ledger import Ledger, Trial
from orray.pipelines.sweeping.search import Referee, Stopped, ask_optuna, cutoffs
from orray.pipelines.sweeping.trials import Order, Trials
from tests.helpers import ORRAY, SWEEP, flags, wait_for, write_recipe

RANGE = [{"setting": "temporal.optimizer.lr", "low": 1e-4, "high": 1.0, "log": True}]


def ledger_of(out, **settings):
    return Ledger(
        SweepConfig.parse({"data": "data", "out": out, "finetune": "activity"}, settings),
        "activity",
        "map",
        False,
        {},
    )


def finish(ledger, trial, score):
    ledger.record(trial, {"status": "done", "history": [score], "validation": score, "metrics": {"map": 0.5}})


def test_a_rung_passes_the_best_third():
    bars = cutoffs([[0.1], [0.2, 0.5, 0.6], [0.4], [0.3, 0.1, 0.9, 0.9]])
    assert bars == pytest.approx({1: 0.3, 3: 0.8})
    referee = Referee(bars, every=10)
    referee(10, 0.31)
    referee(20, 0.0)
    with pytest.raises(Stopped):
        referee(30, 0.79)


def test_asha_compares_trials_of_one_regime_only(tmp_path):
    search = [{"setting": "temporal.hidden", "values": [8, 16]}]
    ledger = ledger_of(tmp_path, labels=[0.1, 1], search=search, asha=True, concurrent=1)
    few, many = ledger.take(), ledger.take()
    assert (few.labels, many.labels, ledger.take()) == (0.1, 1, None)
    finish(ledger, many, 0.9)
    finish(ledger, few, 0.2)
    assert [ledger.take().cutoffs for _ in range(2)] == [{1: 0.2}, {1: 0.9}]


def test_optuna_homes_in_whatever_the_order_of_finishing_and_across_a_restart(tmp_path):
    def rates(out, pick, restart):
        settings = {"search": RANGE, "searcher": "optuna", "samples": 24, "concurrent": 3, "asha": True}
        ledger, running = ledger_of(out, **settings), []
        for count in range(24):
            if count == restart:
                ledger, running = ledger_of(out, **settings), []
            running += iter(ledger.take, None)
            trial = running.pop(pick)
            finish(ledger, trial, -abs(trial.settings["temporal.optimizer.lr"] ** 0.25 - 0.01**0.25))
        return [(trial.settings["temporal.optimizer.lr"], trial.cutoffs) for trial in ledger.trials]

    in_order = rates(tmp_path / "a", 0, None)
    assert in_order == rates(tmp_path / "b", -1, 10)
    assert sum(0.002 < rate < 0.05 for rate, _ in in_order[12:]) >= 7  # Chance gives four.


@pytest.fixture(scope="module")
def swept(rooms, tmp_path_factory):
    folder, extracted = tmp_path_factory.mktemp("sweep"), []
    extract = features._extract
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(features, "_extract", lambda *given: extracted.append(given[-1]) or extract(*given))
        document = orray.sweep(rooms, folder / "out", write_recipe(folder, SWEEP), engine="local")
    return folder / "out", document, extracted


def test_a_sweep_pretrains_searches_and_reports(swept):
    out, document, _ = swept
    statuses = [trial["status"] for trial in document["trials"]]
    assert statuses.count("done") >= 4
    assert set(statuses) == {"done", "stopped"}
    table = (out / "report/table.md").read_text()
    assert "simulated" in table
    best = max(
        (trial for trial in document["trials"][:3] if trial["status"] == "done"),
        key=lambda t: t["validation"],
    )
    assert f"{100 * best['metrics']['map']:.1f}" in next(
        line for line in table.splitlines() if "| scratch" in line
    )
    board = EventAccumulator(str(out / best["run"] / "tensorboard")).Reload()
    assert {"loss", "validation", "test/map"} <= set(board.Tags()["scalars"])
    assert b"temporal.optimizer.lr" in board.PluginTagToContent("hparams")["_hparams_/session_start_info"]


def test_frozen_features_are_computed_once_for_each_encoder(swept):
    videos = [(video.case, video.camera) for video, _, _ in swept[2]]
    assert {videos.count(video) for video in videos} == {2}


def test_a_killed_sweep_resumes_to_the_same_table_without_repeating_a_trial(
    swept, rooms, tmp_path, monkeypatch
):
    recipe, out = write_recipe(tmp_path, SWEEP), tmp_path / "out"

    def ended():
        trials = (
            json.loads((out / "sweep.json").read_text())["trials"] if (out / "sweep.json").exists() else []
        )
        return {trial["run"] for trial in trials if trial["status"] != "pending"}

    settings = {"recipe": recipe, "data": rooms, "out": out, "engine": "local"}
    with subprocess.Popen([*ORRAY, "sweep", *flags(settings)]) as process:
        try:
            wait_for(lambda: len(ended()) >= 5)
        finally:
            process.kill()
    before, repeated, run = ended(), [], Order.run
    monkeypatch.setattr(Order, "run", lambda self: repeated.append(self.trial.run) or run(self))
    assert orray.sweep(rooms, out, recipe, engine="local") == swept[1]
    assert 0 < len(repeated) == 12 - len(before)
    assert (out / "report/table.csv").read_text() == (swept[0] / "report/table.csv").read_text()


def test_a_sweep_grows_by_seeds_but_refuses_any_other_change(rooms, tmp_path):
    recipe, out = (
        SWEEP | {"rows": [{"name": "a"}], "pretrain": [], "search": [], "labels": [1]},
        tmp_path / "out",
    )
    (first,) = orray.sweep(rooms, out, write_recipe(tmp_path, recipe), engine="local")["trials"]
    kept, added = orray.sweep(rooms, out, tmp_path / "recipe.yaml", seeds="0,1", engine="local")["trials"]
    assert (kept, added["seed"], added["status"]) == (first, 1, "done")
    assert f"Labelled training cases: {first['labelled_cases']}," in (out / "report/table.md").read_text()
    for checkpoint in out.rglob("*.pt"):
        checkpoint.unlink()
    shorter = {name: value for name, value in SWEEP["settings"].items() if name != "frozen"}
    with pytest.raises(orray.OrrayError, match=r"settings.frozen True \(now None\)"):
        orray.sweep(rooms, out, write_recipe(tmp_path, recipe | {"settings": shorter}), engine="local")


def test_a_range_is_of_the_settings_own_kind():
    ranges = [Dimension(setting=f"temporal.{name}", low=1, high=3) for name in ("jitter", "hidden")]
    jitter, hidden = ask_optuna(ranges, [], 0).values()
    assert jitter != round(jitter)
    assert isinstance(hidden, int)


def test_the_table_names_a_stand_in_and_counts_failures(tmp_path):
    search = [{"setting": "temporal.hidden", "values": [8, 16]}]
    ledger = ledger_of(tmp_path, rows=[{"name": "Kinetics", "init": "kinetics"}], search=search)
    finish(ledger, ledger.take(), 0.5)
    ledger.trials[0].init = "inflated ImageNet"
    ledger.record(ledger.take(), {"status": "failed", "error": "No memory."})
    assert build_table(ledger.document()).rows == [
        ["Kinetics (inflated ImageNet)", "50.0 (1 of 2 trials failed)"]
    ]


def test_a_failed_trial_is_a_failed_cell(rooms, tmp_path):
    rows = [{"name": "sound"}, {"name": "wild", "temporal.optimizer.lr": 1e30}]
    recipe = write_recipe(tmp_path, SWEEP | {"rows": rows, "pretrain": [], "search": [], "labels": [1]})
    sound, wild = orray.sweep(rooms, tmp_path / "out", recipe, engine="local")["trials"]
    assert (sound["status"], wild["status"]) == ("done", "failed")
    assert "diverged" in wild["error"]
    assert "failed" in (tmp_path / "out/report/table.md").read_text().splitlines()[-1]


def test_a_failed_pretraining_fails_its_own_trials_only(rooms, tmp_path):
    wild = [SWEEP["pretrain"][0] | {"optimizer.lr": 1e30}]
    recipe = write_recipe(tmp_path, SWEEP | {"pretrain": wild, "search": [], "labels": [1]})
    scratch, pretrained = orray.sweep(rooms, tmp_path / "out", recipe, engine="local")["trials"]
    assert (scratch["status"], pretrained["status"]) == ("done", "failed")
    assert pretrained["error"].startswith("Its pretraining failed: Training diverged")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0.5, 5]}, "labels.1 cannot be 5"),
        ({"seeds": [1, 1]}, "1 is listed twice"),
        ({"search": RANGE}, "a grid needs values"),
        ({"search": [{"setting": "temporal.hiden", "values": [8]}]}, "Did you mean 'temporal.hidden'"),
        ({"search": [{"setting": "temporal.hidden", "values": [8, -1]}]}, "temporal.hidden cannot be -1"),
        ({"search": [{"setting": "seed", "values": [1]}]}, "the sweep sets 'seed'"),
        ({"rows": [{"name": "a", "init": "nowhere"}]}, "neither a run nor a file"),
        ({"pretrain": [{"name": "pretrained", "recipe": "frames-small"}]}, "needs its pretraining's encoder"),
        ({"rows": [{"name": "scratch"}, {"name": "imagenet"}]}, "are the same"),
        ({"rows": ["scratch"]}, "write each entry as"),
        ({"search": {"temporal.hidden": [8]}}, "write a line"),
        ({"search": [{"setting": "temporal.choose_by", "values": ["f1"]}]}, "cannot be searched"),
        ({"rows": [{"name": "a", "cross_validate": "group"}]}, "under cross-validation"),
        ({"metric": "miou"}, "one of map"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(rooms, tmp_path, change, message):
    with pytest.raises(orray.OrrayError, match=message):
        orray.sweep(rooms, tmp_path / "out", write_recipe(tmp_path, SWEEP | change))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", [f"table{number}{size}" for number in "1234" for size in ("", "-small")])
def test_every_packaged_sweep_starts_its_rows_from_encoders_that_fit(name):
    config = SweepConfig.parse(read_recipe(name), {"data": "data", "out": "out"})
    pretraining = pipeline._pretraining(config)
    trials = Trials(
        config, read_recipe(config.finetune), {name: run.out for name, run in pretraining.items()}
    )
    pretraining = {run.out: run for run in pretraining.values()}
    rows = [trials.config(Trial(run="run", row=row.name, labels=1, seed=0)) for row in config.rows]
    assert {row.init for row in rows} - {"scratch", "kinetics"} == set(pretraining)
    for row in rows:
        if source := pretraining.get(row.init):
            assert (source.encoder, source.views.frames) == (row.encoder, row.views.frames)


def test_only_some_rows_can_run_and_the_others_keep_what_they_have(tmp_path):
    rows = [{"name": "a"}, {"name": "b c", "frozen": True}]
    ledger = ledger_of(tmp_path, rows=rows)
    finish(ledger, ledger.take(), 0.5)
    grown = ledger_of(tmp_path, rows=rows, seeds="0,1", only=" b c")
    found = [(trial.row, trial.seed, trial.status) for trial in grown.trials]
    assert found == [("a", 0, "done"), ("b c", 0, "pending"), ("b c", 1, "pending")]
    with pytest.raises(orray.OrrayError, match="no row 'd'; the rows are a, b c"):
        ledger_of(tmp_path, rows=rows, only="d")


def test_a_row_whose_first_weights_have_changed_is_refused(tmp_path):
    config = ledger_of(tmp_path).config
    Ledger(config, "activity", "map", False, {"scratch": "these"})
    Ledger(config, "activity", "map", False, {})
    with pytest.raises(orray.OrrayError, match="'scratch' began from other weights"):
        Ledger(config, "activity", "map", False, {"scratch": "those"})


def test_a_search_gets_the_pretraining_that_it_names_and_rows_left_out_are_not_looked_at(rooms, tmp_path):
    settings = SWEEP | {"labels": [1], "asha": False, "only": ["searched"]}
    settings["rows"] = [{"name": "searched"}, {"name": "left out", "encoder": "absent"}]
    settings["search"] = [{"setting": "init", "values": ["scratch", "pretrained"]}]
    sweep = orray.sweep(rooms, tmp_path / "sweep", write_recipe(tmp_path, settings), engine="local")
    assert [trial["init"] for trial in sweep["trials"]] == ["scratch", "pretrained"]
    (run,) = (tmp_path / "sweep/pretrained").iterdir()
    with pytest.raises(orray.OrrayError, match=r"run of crossmodal, but .* is one of contrast"):
        orray.sweep(rooms, tmp_path / "other", "table2", init=run, engine="local")
