"""Predicting, stepping, exporting and suggesting. The oracles are the runs' own scores and predictions."""

import csv
import io
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image

import orray
from orray import OrrayError
from orray.cli import main
from orray.data.dataset import Dataset
from orray.evaluation.activity import stream_timelines
from orray.evaluation.masks import confusion
from orray.evaluation.people import read_people
from orray.evaluation.predictions import Prediction, write_intervals
from orray.pipelines.serving.masks import safe_name
from orray.pipelines.suggest import covering
from tests.helpers import TINY, VIDEO_LENGTHS, write_videos

LOCAL = {"engine": "local", "device": "cpu"}
GRU = {"steps": 30, "hidden": 8, "window": 16, "batch_size": 8, "checkpoint_every": 30, "max_gap": 1}
CASES = {"=op 1": "train", "../op2": "train", "op3": "train", "<b>op4</b>": "test"}
TESTED, LABELS = "<b>op4</b>", ("@rest", "<i>work</i>")
TIMES = [step / 2 for step in range(40) if not 20 <= step < 30]  # Nothing is recorded from 10 to 15 s.


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def write_table(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Raw files in raw/, and in data/ their dataset, at half their size. A square shows during work."""
    work, random, rows = tmp_path_factory.mktemp("serving"), np.random.default_rng(0), []
    (raw := work / "raw").mkdir()
    for number, (case, split) in enumerate(CASES.items()):
        for time in TIMES:
            mask = np.zeros((32, 48), np.uint8)
            mask[8:24, 8:32] = working = time >= 5 + number
            noise = random.integers(0, 300, (2, *mask.shape), np.uint16)
            images = {
                "intensity": 500 + noise[0] + 900 * mask.astype("u2"),
                "depth": 2000 + noise[1],
                "mask": mask,
            }
            paths = {stream: f"{number}-{time}-{stream}.png" for stream in images}
            for stream, pixels in images.items():
                Image.fromarray(pixels).save(raw / paths[stream])
            rows.append({"case": case, "split": split, "time": time, "label": LABELS[working]} | paths)
        readings = [
            {"time": time + late, "force": random.normal(time >= 5 + number), "pedal": int(time) % 2 or ""}
            for time in TIMES
            for late in (0, 0.2)
        ]
        rows.append({"case": case, "sensors": write_table(raw / f"{number}.csv", readings).name})
    write_table(raw / "manifest.csv", rows)
    orray.ingest(raw, work / "data", size=16, engine="local")
    clips = {"views": {"size": 16, "frames": 3, "stride": 2}, "train": {"steps": 2, "batch_size": 4}} | LOCAL
    orray.finetune(work / "data", work / "tuned", temporal=GRU | {"hop": 1, "convolutions": 1}, **clips)
    causal = GRU | {"causal": True, "rate": 2, "hop": 2, "convolutions": 2, "stride": 3, "members": 2}
    orray.finetune(
        work / "data",
        work / "causal",
        inputs="intensity,depth,sensors",
        frozen=True,
        temporal=causal,
        **clips,
    )
    masks = {"views": {"size": 16}, "train": {"steps": 10}}
    orray.finetune(work / "data", work / "masks", "segmentation-small", **masks, **LOCAL)
    orray.hsmm(work / "data", work / "hsmm", engine="local", sensors={"on_change": False})
    orray.hsmm(work / "data", work / "smooth", engine="local", smooth=work / "tuned")
    return work


@pytest.fixture(scope="module")
def learned(progress_run, tmp_path_factory):
    work = tmp_path_factory.mktemp("learned")
    data = write_videos(work / "data", VIDEO_LENGTHS, sensors=True).uri
    orray.changepoints(progress_run, data, work / "marks", changes=2, **LOCAL)
    orray.hsmm(data, work / "hsmm", engine="local", observables=work / "marks", rate=2)
    return work


def assert_as_in_training(predictions, run):
    slack = 0.01 if run.name == "smooth" else 1e-4  # In a gap, its run counts what the network guessed.
    (expected,) = stream_timelines(str(run / "predictions.parquet"))
    (found,) = (each for each in predictions if each.case == expected.case)
    seen = found.labels >= 0
    np.testing.assert_array_equal(found.time, expected.time)
    np.testing.assert_array_equal(found.labels[seen], expected.prediction[seen])
    np.testing.assert_allclose(found.confidence[seen], expected.probabilities.max(1)[seen], atol=slack)
    return found


@pytest.mark.parametrize("name", ["tuned", "causal", "hsmm", "smooth"])
def test_datasets_and_raw_files_give_the_runs_own_predictions(work, name):
    model = orray.load(work / name)
    for source in ("data", "raw"):
        found = assert_as_in_training(model.predict(work / source), work / name)
        unseen = found.time[found.labels < 0]
        assert 10 <= unseen.min() <= 12.5 and 14 <= unseen.max() < 15


def test_an_hsmm_brings_its_learned_observables_along(learned, tmp_path):
    bundle = orray.export(learned / "hsmm", tmp_path / "bundle")
    assert_as_in_training(orray.load(bundle).predict(learned / "data"), learned / "hsmm")
    assert not any(b"trial " in path.read_bytes() for path in Path(bundle).rglob("*.*"))
    (learned / "marks/observables.yaml").write_text(
        "observables: [{layer: projection, unit: 0, latch: false, threshold: 99}]"
    )
    with pytest.raises(OrrayError, match="edited after the HSMM was trained"):
        orray.load(learned / "hsmm")


def test_intervals_keep_names_as_text_and_go_back_in_as_labels(work, tmp_path):
    main(
        [
            "predict",
            "--model",
            str(work / "tuned"),
            "--data",
            str(work / "raw"),
            "--out",
            str(tmp_path / "out"),
        ]
    )
    rows, page = table(tmp_path / "out/intervals.csv"), (tmp_path / "out/timeline.html").read_text()
    assert list(rows[0]) == ["case", "camera", "person", "start", "end", "label", "confidence"]
    assert "'=op 1" in {row["case"] for row in rows} and "'@rest" in {row["label"] for row in rows}
    assert "&lt;b&gt;op4" in page and "<b>op4" not in page and "<i>work" not in page
    assert page.count("data:image/jpeg") == 8 * len(CASES) and "no data" in page
    intervals = json.loads((tmp_path / "out/intervals.json").read_text())["intervals"]
    assert [(each["start"], each["end"]) for each in intervals if not each["label"]] == [(11, 15)] * len(
        CASES
    )

    expected = sorted(tuple(each.values())[:6] for each in intervals if each["label"])
    orray.relabel(shutil.copytree(work / "data", tmp_path / "data"), labels=tmp_path / "out/intervals.csv")
    assert sorted(Dataset.open(tmp_path / "data").labels()) == expected
    again = orray.ingest(
        work / "raw", tmp_path / "new", labels=tmp_path / "out/intervals.json", engine="local"
    )
    assert sorted(again.labels()) == expected

    summary = orray.predict(work / "tuned", work / "raw", tmp_path / "out")
    assert {sum(each["seconds"].values()) + each["no_data"] for each in summary["timelines"]} == {20}
    with pytest.raises(OrrayError, match="another model or other data"):
        orray.predict(work / "causal", work / "raw", tmp_path / "out")


def test_masks_give_the_runs_own_confusion_and_stay_in_their_folder(work, tmp_path):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("orray.pipelines.predict.prediction_page", None)
        orray.predict(work / "masks", work / "raw", tmp_path)
    next(tmp_path.glob("masks/*")).rename(tmp_path / "masks/of-other-data")
    orray.predict(work / "masks", work / "raw", tmp_path)
    rows, counts = table(tmp_path / "masks.csv"), 0
    assert {tmp_path / row["mask"] for row in rows} == set(tmp_path.glob("masks/*/*.png"))
    for row in (row for row in rows if row["case"] == TESTED):
        truth = np.asarray(Image.open(work / f"raw/3-{row['time']}-mask.png"))[1::2, 1::2]
        counts += confusion(truth, np.asarray(Image.open(tmp_path / row["mask"])), 2)
    assert counts.tolist() == json.loads((work / "masks/summary.json").read_text())["confusion"]
    names = ["a", "A", "a/", "a.", "..", "nul", "é", "x" * 300]
    assert len({safe_name(name).lower() for name in names} - {"..", "nul"}) == len(names)


def test_progress_gives_the_runs_own_error_whole_or_frame_by_frame(progress_run, videos, tmp_path):
    orray.predict(progress_run, videos, tmp_path / "out")
    rows = [row for row in table(tmp_path / "out/progress.csv") if row["case"] == "trial 7"]
    error = np.abs([float(row["remaining"]) for row in rows] - np.linspace(1, 0, len(rows))).mean()
    summary = json.loads(Path(progress_run, "summary.json").read_text())
    assert error == pytest.approx(summary["metrics"]["mae"], abs=1e-5)

    with av.open(tmp_path / "op.mkv", "w") as file:
        stream = file.add_stream("ffv1", 4, width=16, height=16, pix_fmt="bgr0")
        for pixels in (frames := np.random.default_rng(0).integers(0, 256, (21, 16, 16, 3), np.uint8)):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())
    model = orray.load(orray.export(progress_run, tmp_path / "bundle", onnx=False))
    (found,), live = model.predict(tmp_path / "op.mkv"), model.live()
    assert found.case == "op"
    np.testing.assert_allclose([live.step(frame) for frame in frames[::2]], found.remaining, atol=1e-5)


def test_a_causal_model_steps_to_the_offline_result_in_constant_memory(work):
    model = orray.load(work / "causal")
    (expected,) = (each for each in model.predict(work / "data") if each.case == TESTED)
    live, moments, sizes = model.live(), [], set()
    for row in table(work / "raw/3.csv"):
        time = float(row.pop("time"))
        files = {name: work / f"raw/3-{time}-{name}.png" for name in ("intensity", "depth") if time in TIMES}
        images = {name: np.asarray(Image.open(path)) for name, path in files.items()}
        moments += live.step(time, {name: float(value) for name, value in row.items() if value}, **images)
        sizes |= {len(live._camera[0].frames), *(len(past) for past in live._members[0].pasts)}
    assert [each.time for each in moments] == expected.time.tolist() and max(sizes) == 5
    np.testing.assert_allclose([each.probabilities for each in moments], expected.probabilities, atol=1e-4)
    assert [each.label for each in moments] == [[*model.classes, None][label] for label in expected.labels]
    for fault, message in [
        ({"time": 3}, "not after"),
        ({"video": 0}, "not video"),
        ({"sensors": {"forc": 1}}, "force"),
    ]:
        with pytest.raises(OrrayError, match=message):
            live.step(**fault)
    with pytest.raises(OrrayError, match="looks ahead"):
        orray.load(work / "tuned").live()


def test_only_frames_that_are_looked_at_are_decoded_and_a_bad_one_is_named(work, tmp_path):
    raw, model = (
        shutil.copytree(work / "raw", tmp_path / "raw"),
        pickle.loads(pickle.dumps(orray.load(work / "tuned"))),
    )
    (raw / "3-3.5-depth.png").write_bytes(b"broken")
    assert_as_in_training(model.predict(raw), work / "tuned")
    (raw / "3-3.0-depth.png").write_bytes(b"broken")
    with pytest.raises(OrrayError, match=r"3-3\.0-depth\.png"):
        model.predict(raw)


def test_a_lone_table_and_a_pattern_need_no_manifest(work):
    model = orray.load(work / "hsmm")
    expected = assert_as_in_training(model.predict(work / "data"), work / "hsmm")
    (lone,) = model.predict(work / "raw/3.csv")
    np.testing.assert_array_equal(lone.labels, expected.labels)
    found = orray.load(work / "tuned").predict(work / "raw", pattern="{case}-{time}-{stream}.png")[3]
    expected = assert_as_in_training(orray.load(work / "tuned").predict(work / "data"), work / "tuned")
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)


def test_a_faster_camera_gives_clips_of_the_same_length(work):
    rows = [row for row in table(work / "raw/manifest.csv") if row["case"] == TESTED and row["time"]]
    faster = [row | {"time": float(row["time"]) + late} for row in rows[:20] for late in (0, 0.25)]
    model = orray.load(work / "tuned")
    (expected,) = model.predict(write_table(work / "raw/slow.csv", rows[:20]))
    (found,) = model.predict(write_table(work / "raw/fast.csv", faster))
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)


def test_clips_that_cannot_last_as_long_as_in_training_get_a_warning(work, capsys):
    rows = [row for row in table(work / "raw/manifest.csv") if row["case"] == TESTED and row["time"]]
    for every, warned in [(1, False), (2, True)]:
        orray.load(work / "tuned").predict(write_table(work / "raw/thinned.csv", rows[:20:every]))
        assert ("and training had 2," in capsys.readouterr().err) == warned
    model, frame = orray.load(work / "causal"), np.full((16, 24), 2000, np.uint16)
    for fps, warnings in [(10, 0), (None, 1)]:
        live = model.live(fps)
        for number in range(12):
            live.step(number / 10, intensity=frame, depth=frame)
        assert capsys.readouterr().err.count("has 10 frames a second") == warnings


def test_an_unfinished_run_says_that_it_lacks_its_ingest_flags(progress_run, videos, tmp_path, capsys):
    (run := shutil.copytree(progress_run, tmp_path / "run")).joinpath("summary.json").unlink()
    orray.load(run).open(str(videos), {})
    assert "unfinished" in capsys.readouterr().err


def test_a_csv_with_other_letters_is_marked_as_utf8(tmp_path):
    found = Prediction("op", "", np.zeros(1), 1, labels=np.zeros(1, int), confidence=np.ones(1))
    write_intervals(str(tmp_path), [found], ["Präparation"])
    content = (tmp_path / "intervals.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfcase,") and "Präparation".encode() in content


def test_a_folder_with_someones_own_summary_is_refused(work, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(OrrayError, match="holds other files"):
        orray.predict(work / "hsmm", work / "data", tmp_path)
    assert (tmp_path / "summary.json").read_text() == "mine"


def test_an_action_bundle_repeats_its_run(tmp_path):
    data = orray.simulate("mesh", tmp_path / "data", cases=3, seconds=20, fps=5, engine="local").uri
    tiny = {"network": {"width": 8, "depth": 1}, "train": {"steps": 2}, "body": {"frames": 8, "poses": "arm"}}
    orray.finetune(data, tmp_path / "run", "mesh-action", **tiny, **LOCAL)
    found = orray.load(orray.export(tmp_path / "run", tmp_path / "bundle")).predict(data)
    labels = {(each.case, each.person): each.labels.tolist() for each in found}
    expected = list(read_people(str(tmp_path / "run/timelines.parquet")))
    assert (
        [labels[it.case, it.person] for it in expected] == [it.prediction.tolist() for it in expected] != []
    )


def test_what_cannot_be_predicted_is_refused_before_anything_is_written(work, videos, pairs, tmp_path):
    folds = shutil.copytree(work / "hsmm", tmp_path / "folds") / "config.yaml"
    folds.write_text(folds.read_text().replace("cross_validate: null", "cross_validate: group"))
    for model, data, flags, message in [
        (folds.parent, work / "data", {}, "a model for each fold"),
        (work / "data", work / "data", {}, "not a run directory or a bundle"),
        (work / "tuned", videos, {}, "no recording with intensity and depth"),
        (work / "causal", pairs, {}, "no sensor channel such as 'force'"),
        (work / "tuned", work / "data", {"fps": 2}, "--fps is for raw files"),
        (work / "tuned", tmp_path / "nothing", {}, "does not exist"),
    ]:
        with pytest.raises(OrrayError, match=message):
            orray.predict(model, data, tmp_path / "out", **flags)
    assert not (tmp_path / "out").exists()


def test_a_bundle_stands_alone_without_ray_and_holds_no_names(work, tmp_path):
    run, bundle = shutil.copytree(work / "causal", tmp_path / "run"), tmp_path / "bundle"
    assert orray.export(run, bundle) == orray.export(run, bundle, onnx=False)
    shutil.rmtree(run)
    content = b"".join(path.read_bytes() for path in bundle.iterdir())
    assert not any(
        text.encode() in content for text in (*list(CASES)[::3], str(work.parent), orray.__path__[0])
    )
    script = (
        "import sys; sys.modules['ray'] = None; import orray, pickle;"
        "pickle.dump(orray.load(sys.argv[1]).predict(sys.argv[2]), sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, bundle, work / "raw"], capture_output=True, check=True
    )
    assert_as_in_training(pickle.load(io.BytesIO(done.stdout)), work / "causal")

    for out, message in [(bundle, "another model"), (work / "raw", "other files")]:
        with pytest.raises(OrrayError, match=message):
            orray.export(work / "hsmm", out)
    (bundle / "weights.safetensors").write_bytes((bundle / "weights.safetensors").read_bytes()[:-1] + b"?")
    with pytest.raises(OrrayError, match="damaged"):
        orray.load(bundle)


def test_onnx_matches_at_lengths_that_the_export_never_tried(work, tmp_path):
    for name in ("tuned", "masks"):
        orray.export(work / name, tmp_path / name)
    assert (tmp_path / "masks/segmentation.onnx").exists()
    timeline = orray.load(work / "tuned").timeline
    session = onnxruntime.InferenceSession(
        tmp_path / "tuned/timeline.onnx", providers=["CPUExecutionProvider"]
    )
    for length in (3, 17, 3000):
        case = timeline.scaler.mean + timeline.scaler.spread * torch.randn(length, 512)
        np.testing.assert_allclose(
            session.run(None, {"inputs": case.numpy()})[0], timeline.predict(case), atol=1e-4
        )


def test_a_graph_that_fixes_its_length_is_refused(work, tmp_path, monkeypatch):
    scale = lambda self, case: case.nan_to_num() * 0 + int(case.shape[0]) % 5  # noqa: E731
    monkeypatch.setattr("orray.models.temporal.Scaler.forward", scale)
    with pytest.raises(OrrayError, match=r"timeline\.onnx: it would differ"):
        orray.export(work / "tuned", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_timm_loads_an_exported_encoder_and_suggestions_avoid_test_cases(pairs, tmp_path):
    settings = TINY | {"encoder": "test_resnet", "encoder.norm": "batch", "steps": 2}
    orray.pretrain(pairs, tmp_path / "run", **settings, engine="local")
    bundle, views = orray.export(tmp_path / "run", tmp_path / "bundle", onnx=False), torch.randn(2, 1, 16, 16)
    theirs = timm.create_model(f"local-dir:{bundle}/encoder", pretrained=True).eval()
    torch.testing.assert_close(theirs(views), orray.load(tmp_path / "run").encoder(views))
    assert all(name.startswith("encoder.") for name in orray.load(bundle).bundle.weights)
    assert sorted(orray.suggest(bundle, pairs, count=9)) == ["case 0", "case 1", "case 2"]
    with pytest.raises(OrrayError, match="only pretrained"):
        orray.predict(bundle, pairs, tmp_path / "out")


def test_suggestions_cover_the_common_kinds_that_have_no_label():
    random, kinds = np.random.default_rng(0), [0, 0, 0, 1, 2, 2, 2, 3, 3]
    centres = random.normal(size=(4, 32))
    cases = [centres[kind] + 0.05 * random.normal(size=(6, 32)) for kind in kinds]
    picks, left = zip(*covering(cases, [True] + [False] * 8, 3), strict=True)
    assert [kinds[pick] for pick in picks] == [2, 3, 1] and left[0] > left[1] > left[2]
