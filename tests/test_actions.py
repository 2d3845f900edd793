"""The mesh track from end to end: fine-tuning, pretraining, studies, prediction and reports."""

import csv
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import orray
from benchmarks.mesh import clip_by_clip
from orray.config import read_recipe
from orray.data.bodies.track import Track, track_jobs
from orray.data.dataset import Case, Dataset, Interval
from orray.data.writer import Draft, write_dataset
from orray.engine.loop import train
from orray.engine.run import Run
from orray.evaluation.people import NO_DATA, read_people
from orray.pipelines.finetuning import action
from orray.pipelines.predict import predict
from orray.pipelines.sweeping.checks import check_sweep
from orray.pipelines.sweeping.config import SweepConfig
from orray.pipelines.sweeping.trials import Trials
from tests.helpers import losses
from tests.test_workers import CPU, on_workers

SMALL = {"body.frames": 8, "network.width": 20, "network.depth": 2, "network.members": 1, "engine": "local"}
TINY = SMALL | {"train.steps": 6, "train.batch_size": 7, "train.checkpoint_every": 3}
TAUGHT = SMALL | {"train.steps": 40, "train.batch_size": 16, "train.optimizer.lr": 0.02}
AXES = {"<across>": 0, "up": 1, "=forth": 2}
STUDIES = [
    "positions",
    "poses",
    "tool-joints",
    "attention-joints",
    "frame-rate",
    "depth",
    "learning-rate",
    "optimiser",
]


def waving(random, labels):
    """Five unnamed joints in millimetres, of which the last swings along the axis of each frame's label."""
    joints = np.vstack([np.zeros(3), np.eye(3), np.ones(3)]) + random.normal(0, 0.01, (len(labels), 5, 3))
    joints[:, 4] += (
        np.eye(3)[[AXES[label] for label in labels]] * np.sin(np.arange(len(labels)) * 0.7)[:, None]
    )
    return 500 * (joints + random.normal(size=3))


def plain(times, joints, **more):
    return Track(times=times, fps=10, skeleton="unnamed", frame="room", up="", joints=joints, **more)


def write_gestures(out, test_seed=1):
    """Cut clips of three people, of whom the last is for testing."""
    cases, labels, jobs = {}, [], []
    for person in range(3):
        random = np.random.default_rng([person, test_seed * (person == 2)])
        for number, label in enumerate([*AXES] * 3):
            case, frames = f"{person}-{number}", int(random.integers(15, 25))
            cases[case] = Case(split="test" if person == 2 else "train", group=str(person))
            labels.append(Interval(case, "", "", 0, frames / 10, label))
            jobs += track_jobs(plain(np.arange(frames) / 10, waving(random, [label] * frames)), case)
    return write_dataset(Draft(cases, labels, jobs), str(out)).uri


@pytest.fixture(scope="module")
def gestures(tmp_path_factory):
    return write_gestures(tmp_path_factory.mktemp("gestures"))


@pytest.fixture(scope="module")
def staff(tmp_path_factory):
    return orray.simulate(
        "mesh", tmp_path_factory.mktemp("staff"), cases=4, seconds=20, fps=5, engine="local"
    ).uri


@pytest.fixture(scope="module")
def taught(gestures, tmp_path_factory):
    orray.finetune(gestures, out := tmp_path_factory.mktemp("taught"), "mesh-action", **TAUGHT)
    return str(out)


def test_cut_clips_of_any_skeleton_are_learned_and_scored_one_for_each_case(taught):
    summary, clips = Run(taught).summary(), pq.read_table(f"{taught}/clips.parquet").to_pydict()
    assert summary["metrics"] == dict.fromkeys(["accuracy", "precision", "recall", "f1", "auprc"], 1)
    assert (clips["case"], clips["prediction"]) == ([f"2-{n}" for n in range(9)], [*AXES] * 3)
    assert summary["labelled_cases"] == 18


def test_a_model_of_cut_clips_follows_new_people_through_an_uncut_recording(taught, tmp_path):
    labels, seen = np.repeat([*AXES], 100), np.r_[0:140, 180:300]
    root = np.arange(300)[:, None] * [0.1, 0, -0.2]
    track = plain(seen / 10, waving(np.random.default_rng(0), labels)[seen], root=root[seen])
    glimpse = plain(np.array([3.01]), track.joints[:1])
    jobs = track_jobs(track, "new", person="<ann>") + track_jobs(glimpse, "new", person="bob")
    data = write_dataset(Draft({"new": Case(split="train")}, [], jobs), str(tmp_path / "data")).uri
    summary = predict(taught, data, tmp_path / "out", engine="local")

    ann, bob = read_people(str(tmp_path / "out/timelines.parquet"))
    known = ann.prediction != NO_DATA
    np.testing.assert_array_equal(known, (ann.time < 14) | (ann.time >= 18))
    assert np.mean(np.array(summary["classes"])[ann.prediction] == labels[::2], where=known) > 0.9
    np.testing.assert_allclose(ann.place[known], ann.time[known, None] * [1, 2], atol=1e-4)
    assert np.isnan(ann.place[~known]).all() and np.isnan(bob.place).all()
    np.testing.assert_array_equal(next(clip_by_clip(taught, data, [ann, bob])), ann.prediction[known])
    assert summary["people"][0]["no_data"] == 4
    assert summary["people"][0]["seconds"] == pytest.approx({"<across>": 10, "up": 6, "=forth": 10}, abs=1)

    with open(orray.report(tmp_path / "out")) as file:
        page = file.read()
    assert "&lt;ann&gt;" in page and "<across>" not in page and page.count("<path ") == 3
    assert predict(taught, data, tmp_path / "out", engine="local") == summary
    with pytest.raises(orray.OrrayError, match="holds other files"):
        predict(taught, data, data, engine="local")


def test_uncut_recordings_give_a_timeline_for_each_person_and_frame_accuracy(staff, tmp_path):
    summary = orray.finetune(staff, tmp_path, "mesh-paper", **TINY, body={"poses": "arm"})
    rows = (
        pq.read_table(tmp_path / "timelines.parquet").select(["truth", "prediction"]).drop_null().to_pydict()
    )
    assert summary["metrics"]["frame_accuracy"] == np.mean(np.equal(rows["truth"], rows["prediction"]))
    assert [each["person"] for each in summary["people"]] == [f"person-{n}" for n in range(4)]
    with open(orray.report(tmp_path)) as file:
        page = file.read()
    assert page.count("<svg ") == 4 and "Simulated data" in page and "F1@50" not in page


def test_a_model_that_turns_the_pelvis_can_be_exported(staff, tmp_path):
    orray.finetune(staff, tmp_path / "run", "mesh-action", **TINY, body={"poses": "pelvic"})
    orray.export(tmp_path / "run", tmp_path / "bundle")  # Which compares the graph's answers with torch's.
    assert (tmp_path / "bundle/actions.onnx").exists()


def test_test_cases_do_not_touch_the_weights(gestures, tmp_path):
    for name, data in {"one": gestures, "other": write_gestures(tmp_path / "data", test_seed=2)}.items():
        orray.pretrain(data, tmp_path / f"{name}-start", "mesh-pretrain", **SMALL, steps=3, batch_size=4)
        summary = orray.finetune(
            data, tmp_path / name, "mesh-action", **TINY, init=tmp_path / f"{name}-start"
        )
    assert summary["init"] == "pretrained"
    assert losses(tmp_path / "one") == losses(tmp_path / "other")


def test_pretraining_learns_and_fine_tuning_starts_from_it(gestures, tmp_path):
    start = tmp_path / "start"
    orray.pretrain(gestures, start, "mesh-pretrain", **SMALL, steps=40, batch_size=16, optimizer={"lr": 0.02})
    assert np.mean(losses(start)[-5:]) < 0.85 * np.mean(losses(start)[:5])
    still = TINY | {"train.optimizer.lr": 1e-9, "init": start, "labels": 0.01}
    assert orray.finetune(gestures, tmp_path / "next", "mesh-action", **still)["labelled_cases"] == 3
    first, second = (Run(str(run)).chosen()["method"] for run in (start, tmp_path / "next"))
    for name in ("encoder.members.0.stem.weight", "encoder.embedding.gain"):
        torch.testing.assert_close(first[name], second[name])
    for settings, message in [
        ({"network.width": 24}, "use --network.width 20"),
        ({"cross_validate": "group"}, "was trained on 18 test case"),
        ({"init": "imagenet"}, "not a run on tracked people"),
    ]:
        with pytest.raises(orray.OrrayError, match=message):
            orray.finetune(gestures, tmp_path / "refused", "mesh-action", **still | settings)
    with pytest.raises(orray.OrrayError, match="Once fine-tuned"):
        predict(start, gestures, tmp_path / "refused")
    with pytest.raises(orray.OrrayError, match="gives no embeddings"):
        orray.load(start)


def test_a_frozen_network_keeps_its_weights(gestures, taught, tmp_path):
    orray.finetune(gestures, tmp_path, "mesh-action", **TINY, init=taught, frozen=True)
    first, second = (Run(str(run)).chosen()["method"] for run in (taught, tmp_path))
    assert torch.equal(first["encoder.members.0.stem.weight"], second["encoder.members.0.stem.weight"])


def test_an_untaught_class_and_divided_clips_are_pointed_out(tmp_path, capsys):
    cases, labels, jobs = {}, [], []
    for case, label, split in [("a", "up", "train"), ("b", "<across>", "train"), ("c", "=forth", "test")]:
        cases[case] = Case(split=split)
        labels.append(Interval(case, "", "", 0, 9.5, label))
        jobs += track_jobs(plain(np.arange(95) / 10, waving(np.random.default_rng(0), [label] * 95)), case)
    data = write_dataset(Draft(cases, labels, jobs), str(tmp_path / "data")).uri
    assert orray.finetune(data, tmp_path / "run", "mesh-paper", **TINY)["metrics"]["accuracy"] == 0
    said = capsys.readouterr().err
    assert "No training clip shows '=forth'" in said and "give --body.whole 10." in said
    orray.finetune(data, tmp_path / "whole", "mesh-action", **TINY)
    assert "are cut" not in (said := capsys.readouterr().err) and "on 2 clips" in said


def test_cross_validation_tests_every_case_once(gestures, tmp_path):
    summary = orray.finetune(gestures, tmp_path, "mesh-paper", **TINY, cross_validate="group")
    assert np.sum(summary["confusion"]) == len(summary["by_case"]) == 27
    with pytest.raises(orray.OrrayError, match="a model for each fold"):
        predict(tmp_path, gestures, tmp_path / "out")


def train_all(jobs):
    for job in jobs:
        train(job, CPU)


def test_two_workers_and_a_resumed_run_give_one_workers_losses(staff, tmp_path):
    jobs = {}
    for recipe in ("mesh-paper", "mesh-action"):
        alone, resumed = tmp_path / recipe, tmp_path / f"{recipe}-resumed"
        settings = TINY | {"body.poses": "pelvic", "network.members": 2}
        with mock.patch.object(action, "train_stage", wraps=action.train_stage) as stage:
            summary = orray.finetune(staff, alone, recipe, **settings)
        shutil.copytree(alone, resumed, ignore=shutil.ignore_patterns("summary.json", "step-*6.pt"))
        assert orray.finetune(staff, resumed, recipe, **settings) == summary
        assert losses(resumed) == losses(alone)
        jobs[alone] = replace(stage.call_args.args[0], run=Run(str(tmp_path / f"{recipe}-shared")))
    on_workers(tmp_path, 2, train_all, [*jobs.values()])
    for alone, job in jobs.items():
        np.testing.assert_allclose(losses(job.run.uri), losses(alone), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"body.poses": "all"}, r"has no poses \(joint rotations\), only joint positions"),
        ({"body.joints": "arm"}, "no joint or group 'arm'"),
        ({"body.joints": "none"}, "cannot both be none"),
        ({"body.without": "all"}, "leaves nothing"),
        ({"inputs": "sensors"}, "chosen by --body.joints"),
    ],
)
def test_what_the_data_lacks_is_refused_before_anything_is_written(gestures, tmp_path, settings, message):
    with pytest.raises(orray.OrrayError, match=message):
        orray.finetune(gestures, tmp_path / "out", "mesh-action", **TINY | settings)
    assert not (tmp_path / "out").exists()


def test_other_data_than_the_models_is_refused(taught, staff, pairs, tmp_path):
    with pytest.raises(orray.OrrayError, match="lacks the joint '0'"):
        predict(taught, staff, tmp_path)
    jobs = track_jobs(plain(np.arange(3.0), np.ones((3, 6, 3))), "new")
    larger = write_dataset(Draft({"new": Case(split="test")}, [], jobs), str(tmp_path / "larger")).uri
    with pytest.raises(orray.OrrayError, match="has 6 unnamed joints, not 5"):
        predict(taught, larger, tmp_path / "out")
    with pytest.raises(orray.OrrayError, match="has no tracked people"):
        orray.finetune(pairs, tmp_path, "mesh-action")


@pytest.mark.parametrize("study", STUDIES)
def test_every_row_of_a_study_can_run_on_the_simulated_data(staff, study):
    config = SweepConfig.parse(read_recipe(f"mesh-{study}"), {"data": staff, "out": "out"})
    checked = check_sweep(Trials(config, read_recipe(config.finetune), {}), Dataset.open(staff), {})
    assert (checked.task, checked.metric) == ("action", "f1") and len(checked.starts) > 3


def test_a_study_is_one_table_with_scores_by_class(staff, tmp_path):
    settings = {name: value for name, value in TINY.items() if name != "engine"}
    sweep = orray.sweep(
        staff, tmp_path, "mesh-positions", engine="local", only="pelvic,and arm", settings=settings
    )
    with (tmp_path / "report/table.csv").open() as file:
        table = {(row["row"], row["metric"], row["class"]): row["mean"] for row in csv.DictReader(file)}
    for trial in sweep["trials"]:
        summary = Run(str(tmp_path / trial["run"])).summary()
        assert float(table[trial["row"], "recall", ""]) == summary["metrics"]["recall"]
        assert float(table[trial["row"], "f1", "observing"]) == summary["by_class"]["observing"]["f1"]
    assert "F1, hand-tool" in (tmp_path / "report/table.md").read_text()
