"""`orray finetune` for activities, end to end, on cases whose frames and sensors show their label."""

import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from orray.config import read_recipe
from orray.data.dataset import Case, Dataset, Interval, Recording
from orray.data.regimes import labelled_subset
from orray.data.shards import Rows
from orray.data.writer import Draft, ShardJob, write_dataset
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.activity import stream_timelines
from orray.pipelines.finetune import finetune, prepare, run_finetune
from orray.pipelines.finetuning import activity, encoder_stage, features
from orray.pipelines.finetuning.config import Assignment, FinetuneConfig
from orray.pipelines.sources import run_weights

SPLITS = {"a": "train", "b": "train", "c": "train", "d": "train", "v": "val", "x": "test", "y": "test"}
CLASSES = ("cut", "rest", "sew")
SECONDS, GAP = 24, (10, 12)  # Nothing is labelled in the gap.
TINY = {
    "engine": "local",
    "device": "cpu",
    "inputs": "intensity,depth,sensors",
    "views": {"size": 16, "frames": 4},
    "train": {"steps": 4, "batch_size": 4, "checkpoint_every": 2},
    "temporal": {"steps": 6, "batch_size": 4, "checkpoint_every": 3, "window": 12, "hidden": 16, "hop": 2},
}


def class_at(case, time):
    return (np.asarray(time) // 4 + ord(case)).astype(int) % len(CLASSES)


def rows_of(recording, shard, altered):
    """Stripes, or a raised channel, by class. From `altered[case]` seconds on there is only noise."""
    rate, start = {"near": (2, 0), "far": (2, 3.25), "": (10, 0.05)}[recording.camera]
    time = start + np.array(recording.shard_span(shard)) / rate
    shown, random = class_at(recording.case, time), np.random.default_rng([ord(recording.case), shard])
    late = time > altered.get(recording.case, np.inf)
    if recording.kind == "sensors":
        values = np.c_[np.eye(3)[shown], np.ones(len(time))] + random.normal(0, 0.2, (len(time), 4))
        values[random.random(values.shape) < 0.1] = np.nan
        values[late] = random.normal(9, 5, (late.sum(), 4))
        return Rows(time, {"sensors": values.astype(np.float32)})
    y, x = np.indices((16, 16))
    images = 100 + 100 * np.stack([y // 2 % 2, x // 2 % 2, (x // 4 + y // 4) % 2])[shown]
    images += random.integers(0, 30, images.shape)
    images[late] = random.integers(1, 255, (late.sum(), 16, 16))
    colour = np.repeat(images[..., None], 3, axis=-1).astype(np.uint8)
    planes = list(images.astype(np.uint16))
    return Rows(time, {"intensity": planes, "depth": planes, "video": list(colour)})


def write_cases(out, altered=None, renamed=(), splits=SPLITS, label_offset=0):
    """Two cameras and a sensor table a case, of unequal rate, start and length. Case y lacks a camera."""
    jobs, labels = [], []
    for case in splits:
        camera = partial(Recording, case=case, streams=("intensity", "depth", "video"), chunk_rows=1)
        table = {"kind": "sensors", "details": {"channels": ["arm_x", "arm_y", "arm_z", "room"]}}
        recordings = [
            camera(camera="near", rows=2 * SECONDS),
            Recording(case=case, streams=("sensors",), rows=10 * SECONDS - 10, chunk_rows=4, **table),
            *([] if case == "y" else [camera(camera="far", rows=20)]),
        ]
        for recording in recordings:
            load = partial(rows_of, recording, altered=altered or {})
            jobs += [
                ShardJob(recording, shard, "", partial(load, shard)) for shard in range(recording.shards)
            ]
        for start in set(range(0, SECONDS, 2)) - {GAP[0]}:
            name = "argue" if case in renamed else CLASSES[class_at(case, start)]
            labels.append(Interval(case, "", "", start + label_offset, start + label_offset + 2, name))
    cases = {case: Case(split=split, group=str(ord(case) % 2)) for case, split in splits.items()}
    return write_dataset(Draft(cases, labels, jobs), str(out)).uri


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("activity") / "data")


@pytest.fixture(scope="module")
def reference(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("reference")
    run(data, out)
    return out


def configure(data, out, **settings):
    return FinetuneConfig.parse(read_recipe("activity-small"), TINY, settings, {"data": data, "out": out})


def run(data, out, store=None, report=None, **settings):
    return run_finetune(configure(data, out, **settings), str(store or out / "features"), report)


def assert_same_weights(first, second):
    for stage in ("encoder", ""):
        ours, theirs = (Run(str(out / stage)).chosen()["method"] for out in (first, second))
        assert ours.pop("_extra_state") == theirs.pop("_extra_state")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"inputs": "sensors", "temporal.members": 2, "temporal.stride": 2, "temporal.convolutions": 1},
        {"inputs": "intensity,depth", "train.steps": 30},
        {"inputs": "video", "encoder": "small", "views.frames": 1, "frozen": True, "temporal.causal": True},
    ],
    ids=["sensors", "clips", "frozen colour frames"],
)
def test_it_learns(data, tmp_path, settings):
    longer = {"temporal.steps": 60, "temporal.checkpoint_every": 60, "temporal.hop": 1, "temporal.jitter": 0}
    summary = run(data, tmp_path, **longer | settings)
    assert summary["metrics"]["accuracy"] > 0.8
    assert summary["metrics"]["map"] > 0.9


def test_each_test_instant_is_scored_once(reference):
    timelines, summary = (
        list(stream_timelines(str(reference / "predictions.parquet"))),
        Run(str(reference)).summary(),
    )
    assert [timeline.case for timeline in timelines] == ["x", "y"]
    time = np.arange(SECONDS)
    for timeline in timelines:
        truth = np.where((time >= GAP[0]) & (time < GAP[1]), -1, class_at(timeline.case, time))
        assert timeline.time.tolist() == time.tolist()
        assert timeline.truth.tolist() == truth.tolist()
    assert np.sum(summary["confusion"]) == 2 * (SECONDS - 2)


def test_cross_validation_tests_every_case_once(data, tmp_path):
    summary = run(data, tmp_path, inputs="sensors", cross_validate="group")
    assert sorted(
        each.case for each in list(stream_timelines(str(tmp_path / "predictions.parquet")))
    ) == list(SPLITS)
    assert np.sum(summary["confusion"]) == len(SPLITS) * (SECONDS - 4)  # Sensors cover 0.05 to 22.95 s.
    assert summary["validation"] is None  # Too few cases to spare one.


def test_no_test_case_reaches_training(reference, tmp_path):
    other = write_cases(tmp_path / "data", altered={"x": -1, "y": -1}, renamed="xy")
    summary = run(other, tmp_path / "run")
    assert_same_weights(reference, tmp_path / "run")
    assert summary["validation"] == Run(str(reference)).summary()["validation"]
    # A class that only test cases have is scored, as a miss.
    assert summary["classes"] == ["argue", *CLASSES]
    assert summary["metrics"]["accuracy"] == 0


def test_both_stages_use_only_the_labelled_subset(data, tmp_path):
    half, quarter = (set(labelled_subset("abcd", share, seed=0)) for share in (0.5, 0.25))
    assert quarter < half
    unused = set("abcd") - half
    other = write_cases(tmp_path / "data", altered=dict.fromkeys(unused, -1), renamed=unused)
    summaries = [run(source, tmp_path / name, labels=0.5) for name, source in (("1", data), ("2", other))]
    assert_same_weights(tmp_path / "1", tmp_path / "2")
    assert summaries[0]["labelled_cases"] == 2
    # Nor are features made of the others: two cameras each of these two, v and x, and one of y.
    assert len(list((tmp_path / "1").rglob("*.npz"))) == 9


@pytest.mark.parametrize("causal", [True, False])
def test_only_a_causal_model_ignores_the_future(data, tmp_path, causal):
    other = write_cases(tmp_path / "data", altered={"x": 9})
    settings = {"temporal": {"causal": causal, "per_case": True, "convolutions": 2, "stride": 2}}
    probabilities = []
    for name, source in (("1", data), ("2", other)):
        config, dataset = configure(source, tmp_path / name, **settings), Dataset.open(source)
        (fold,), start = prepare(config, dataset)
        work = Assignment(config, dataset, replace(fold, train=("a",), test=("x",)), Run(config.out), "")
        probabilities.append(activity.fit(work, start).timelines[0].probabilities)
    changed = (probabilities[0] != probabilities[1]).any(1)
    assert changed[10:].all()
    assert not changed[:10].any() if causal else changed[:10].all()


@pytest.mark.parametrize(("stage", "step"), [("encoder", 4), ("", 6)])
def test_an_interrupted_run_resumes_to_the_same_result(data, reference, tmp_path, monkeypatch, stage, step):
    save = Run.save

    def failing(self, done, *rest):
        if (Path(self.uri), done) == (tmp_path / stage, step):
            raise OrrayError("The disk is full.")
        save(self, done, *rest)

    with monkeypatch.context() as patch, pytest.raises(OrrayError, match="full"):
        patch.setattr(Run, "save", failing)
        run(data, tmp_path)
    assert Run(str(tmp_path / stage)).step() == step // 2
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
    assert run(data, tmp_path) == Run(str(reference)).summary()
    assert_same_weights(reference, tmp_path)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


def test_the_checkpoint_is_chosen_on_validation_and_describes_itself(data, tmp_path):
    heard = []
    settings = {"inputs": "sensors", "temporal.channels": "arm_*", "temporal.checkpoint_every": 1}
    summary = run(data, tmp_path, report=lambda *pair: heard.append(pair), **settings)
    steps, scores = zip(*heard, strict=True)
    state = Run(str(tmp_path)).chosen()
    logged = [row["validation"] for row in Run(str(tmp_path)).metrics()]
    assert (steps, list(scores)) == ((1, 2, 3, 4, 5), logged[:5])  # After the last there is nothing to stop.
    assert summary["validation"] == max(logged) == logged[state["step"] - 1]
    legend = {"classes": CLASSES, "channels": ("arm_x", "arm_y", "arm_z"), "widths": [3]}
    assert state["method"]["_extra_state"] == legend
    assert state["method"]["scaler.mean"].tolist() == pytest.approx([1 / 3] * 3, abs=0.05)


def test_frozen_features_are_computed_once(data, tmp_path, monkeypatch):
    config, dataset, shared = (
        configure(data, tmp_path / "1", frozen=True),
        Dataset.open(data),
        tmp_path / "all",
    )
    features.precompute(config, dataset, prepare(config, dataset)[1], str(shared))
    with monkeypatch.context() as patch:
        patch.setattr(features, "embed_clips", None)
        patch.setattr(encoder_stage, "train_stage", None)
        run(data, tmp_path / "1", shared, frozen=True, labels=0.25, temporal={"hidden": 8})
    assert len(list(shared.iterdir())) == 1

    def folder(weights="same", **settings):
        return features.FeatureStore.under("", configure(data, "out", **settings), dataset, weights).folder

    changes = [{"inputs": "depth"}, {"views.stride": 2}, {"temporal.rate": 2}, {"temporal.causal": True}]
    assert len({folder(), folder("other"), *(folder(**change) for change in changes)}) == 6


def test_features_do_not_depend_on_where_shards_end(data, tmp_path):
    config, dataset = configure(data, tmp_path, temporal={"rate": 3, "hop": 1}), Dataset.open(data)
    encoder, width = prepare(config, dataset)[1].encoder()
    store = features.FeatureStore.under(str(tmp_path), config, dataset, "")
    store.fill("y", lambda: (encoder, width))
    (video,) = store.videos("y")
    stream = store.read(video)
    assert video.shards == 2
    assert stream.instants.tolist() == list(range(77))  # The last frame, at 23.5 s, is held for 2 s.
    frames = np.concatenate([rows_of(video, shard, {}).streams["depth"] for shard in range(2)])
    for instant, rows in {0: [0, 0, 0, 1], 47: [29, 30, 31, 32], 48: [30, 31, 32, 33]}.items():
        clip = frames[None, rows]
        batch = {"intensity": clip, "depth": clip, "size": np.full((1, 4, 2), 16)}
        expected = features.embed_batch(config, encoder, torch.device("cpu"), batch)[0]
        np.testing.assert_allclose(stream.values[instant], expected, atol=1e-6)


def test_without_fusion_each_camera_has_a_timeline(data, tmp_path):
    run(data, tmp_path, inputs="depth", temporal={"fuse": False})
    timelines = stream_timelines(str(tmp_path / "predictions.parquet"))
    assert [(each.case, each.time[0], each.time[-1]) for each in timelines] == [
        ("x", 0, 23),
        ("x", 4, 12),
        ("y", 0, 23),
    ]


def test_a_run_never_resumes_from_other_weights(data, reference, tmp_path):
    weights = run_weights(Run(str(reference)))
    torch.save(weights, tmp_path / "start.pt")
    run(data, tmp_path / "out", init=tmp_path / "start.pt", frozen=True)
    weights["encoder.0.weight"] *= 2
    torch.save(weights, tmp_path / "start.pt")
    with pytest.raises(OrrayError, match="began from other weights"):
        run(data, tmp_path / "out", init=tmp_path / "start.pt", frozen=True)


def test_cameras_take_turns_and_count_only_while_they_run(data, tmp_path):
    config, dataset = configure(data, tmp_path, temporal={"causal": True, "max_gap": 0.5}), Dataset.open(data)
    store = features.FeatureStore.under(str(tmp_path), config, dataset, "")
    store.fill("x", prepare(config, dataset)[1].encoder)
    near, far = cameras = [store.read(video) for video in store.videos("x")]
    assert near.instants.tolist() == list(range(0, 25, 2))
    assert far.instants.tolist() == [4, 5, 7, 9, 11, 13]  # It runs from 3.25 to 12.75 s.
    fused = features.fused(config.temporal, cameras, np.array([-1, 3, 8, 15]))
    expected = [near.values[0] * np.nan, near.values[1], (near.values[4] + far.values[2]) / 2, near.values[7]]
    np.testing.assert_allclose(fused, expected)


@pytest.mark.parametrize(("causal", "frame"), [(True, 3), (False, 2)])
def test_a_worker_gets_clips_labelled_at_their_own_time(data, tmp_path, monkeypatch, causal, frame):
    jobs, train = [], encoder_stage.train_stage

    def as_on_a_worker(job, *rest):
        jobs.append(pickle.loads(pickle.dumps(job)))
        train(jobs[0], *rest)

    monkeypatch.setattr(encoder_stage, "train_stage", as_on_a_worker)
    run(data, tmp_path, labels=0.25, temporal={"causal": causal})
    (case,) = labelled_subset("abcd", 0.25, seed=0)
    windows = list(jobs[0].source.windows(range(20), range(4)))
    time, label = (np.concatenate([window[name] for window in windows]) for name in ("time", "label"))
    time = time[..., frame]
    assert label.tolist() == np.where((time >= GAP[0]) & (time < GAP[1]), -1, class_at(case, time)).tolist()
    assert set(label.flat) == {-1, 0, 1, 2}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temporal.channels": "arm_x,rom"}, "matches 'rom'. Did you mean 'room'"),
        ({"temporal.members": 5}, "5 networks cannot share a batch of 4"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(data, tmp_path, settings, message):
    with pytest.raises(OrrayError, match=message):
        run(data, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_data_without_usable_labels_is_refused(pairs, tmp_path):
    with pytest.raises(OrrayError, match="has no activity labels"):
        run(pairs, tmp_path / "1")
    late = write_cases(tmp_path / "data", splits={"a": "train", "x": "test"}, label_offset=1000)
    with pytest.raises(OrrayError, match="seconds on one clock"):
        run(late, tmp_path / "2", inputs="sensors")


@pytest.mark.parametrize("recipe", ["activity", "activity-small", "sensor-activity", "video-activity"])
def test_recipes_fit_their_encoders(data, tmp_path, recipe):
    config = FinetuneConfig.parse(read_recipe(recipe), {"data": data, "out": tmp_path})
    assert prepare(config, Dataset.open(data))[0][0].test == ("x", "y")
    if pretraining := {"activity": "tof-video", "activity-small": "video-small"}.get(recipe):
        shared = ("encoder.name", "views.size", "views.frames", "views.stride")
        assert all(read_recipe(recipe)[name] == read_recipe(pretraining)[name] for name in shared)


def test_the_sensor_recipe_runs_on_any_table(data, tmp_path):
    summary = finetune(data, tmp_path, "sensor-activity", engine="local", temporal={"steps": 30})
    assert summary["metrics"]["accuracy"] > 0.8
