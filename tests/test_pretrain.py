"""`orray pretrain` and `orray embed` as a user meets them, on the local engine."""

import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orray
from orray.cli import main
from orray.data.shards import Rows
from orray.engine import lease
from orray.engine.run import Run
from tests.helpers import TINY, TINY_METHODS, flags, losses, ramps, write_pairs

LOCAL = TINY | {"engine": "local"}


@pytest.fixture(scope="module")
def run(pairs, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    orray.pretrain(pairs, out, **LOCAL)
    return out


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_run_directory_describes_the_run(run):
    summary = json.loads((run / "summary.json").read_text())
    assert summary["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert summary["metrics"]["loss"] == pytest.approx(np.mean(losses(run)))
    assert Run(str(run)).settings()["method.prototypes"] == 12
    assert Run(str(run)).origin()["cases"] == ["case 0", "case 1", "case 2"]
    assert Run(str(run)).checkpoints() == [14, 20]
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert {"prototype_use", "effective_rank", "data_wait"} <= set(board.Tags()["scalars"])
    assert [event.value for event in board.Scalars("loss")] == pytest.approx(losses(run))


def test_the_papers_method_learns_to_match_the_modalities(pairs, tmp_path, capsys):
    settings = {"batch_size": 32, "views.size": 16, "method.prototypes": 8, "steps": 80, "engine": "local"}
    metrics = orray.pretrain(pairs, tmp_path, method="crossmodal", **settings)["metrics"]
    assert metrics["loss"] < 0.6 * 2 * np.log(8)
    assert metrics["prototype_use"] > 0.8
    assert "step 80/80  loss" in capsys.readouterr().err


def test_clips_of_a_room_do_not_collapse_onto_their_modality(rooms, tmp_path):
    settings = {"views.size": 16, "views.frames": 4, "steps": 100, "method.queue": 0, "engine": "local"}
    orray.pretrain(rooms, tmp_path, "video-small", method="crossmodal", **settings)
    assert Run(str(tmp_path)).metrics()[-1]["code_entropy"] < 0.9


def test_a_finished_run_is_left_alone_and_a_changed_one_refused(run, pairs, tmp_path):
    before = contents(run)
    assert (
        orray.pretrain(pairs, run, **LOCAL | {"workers": 3, "log_every": 1, "keep_checkpoints": 5})["steps"]
        == 20
    )
    with pytest.raises(orray.OrrayError, match=r"started with seed 0 \(now 1\)"):
        orray.pretrain(pairs, run, **LOCAL, seed=1)
    with pytest.raises(orray.OrrayError, match="trained on other data"):
        orray.pretrain(write_pairs(tmp_path, (9, 2)).uri, run, **LOCAL)
    assert contents(run) == before


def test_someone_elses_run_json_is_not_taken_for_ours(pairs, tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(orray.OrrayError, match=r"run\.json"):
        orray.pretrain(pairs, tmp_path, **LOCAL)
    assert contents(tmp_path) == {tmp_path / "run.json": b"{}"}


def test_a_directory_in_use_is_refused_and_an_abandoned_one_taken_over(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.2)
    with lease.holding(str(tmp_path)), pytest.raises(orray.OrrayError, match="in use by process"):
        orray.pretrain(pairs, tmp_path, **LOCAL)
    (tmp_path / lease.NAME).write_text(json.dumps({"host": "a lost node", "pid": 1, "time": 0}))
    assert orray.pretrain(pairs, tmp_path, **LOCAL)["steps"] == 20
    assert not (tmp_path / lease.NAME).exists()


def test_test_cases_do_not_reach_the_weights(run, tmp_path):
    data = write_pairs(
        tmp_path / "data", make=lambda number, rows: ramps(99 if number == 3 else number, rows)
    )
    orray.pretrain(data.uri, tmp_path / "run", **LOCAL)
    assert losses(tmp_path / "run") == losses(run)


def test_divergence_stops_the_run_before_a_checkpoint_holds_it(pairs, tmp_path):
    with pytest.raises(orray.OrrayError, match=r"diverged.*--optimizer\.lr"):
        orray.pretrain(pairs, tmp_path, **LOCAL | {"optimizer.lr": 1e30, "checkpoint_every": 1})
    stopped = Run(str(tmp_path))
    assert stopped.summary() is None
    assert all(weight.isfinite().all() for weight in stopped.chosen()["method"].values())


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        (TINY | {"method.queue": 0}, "epsilon"),
        (TINY_METHODS["contrast"] | {"batch_size": 64}, "optimizer.lr"),
    ],
)
def test_collapse_stops_the_run(tmp_path, settings, advice):
    def blank(number, rows):
        images = [np.full((16, 16), 900, np.uint16) for _ in rows]
        return Rows(np.array(rows, float), {"intensity": images, "depth": images})

    data, more = (
        write_pairs(tmp_path / "data", make=blank),
        {"method.collapse_patience": 10, "engine": "local"},
    )
    with pytest.raises(orray.OrrayError, match=f"collapsed.*{advice}"):
        orray.pretrain(data.uri, tmp_path / "run", **settings | more)


def test_embed_writes_each_frame_once_as_the_model_sees_it(run, pairs, tmp_path):
    main(["embed", *flags({"model": run, "data": pairs, "out": tmp_path / "e.parquet", "engine": "local"})])
    table = pq.read_table(tmp_path / "e.parquet").to_pandas()
    assert list(table) == ["case", "camera", "time", "embedding"]
    assert len(table.drop_duplicates(["case", "time"])) == len(table) == 100
    expected = orray.load(run).embed(*map(np.stack, ramps(1, range(37)).streams.values()))
    np.testing.assert_allclose(np.stack(table[table["case"] == "case 1"]["embedding"]), expected, atol=1e-5)


def test_embed_does_not_overwrite_another_file(run, pairs):
    with pytest.raises(orray.OrrayError, match="not a file of embeddings"):
        orray.embed(run, pairs, f"{pairs}/labels.parquet", engine="local")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--steps 0", "steps cannot be '0'"),
        ("--stepz 3", "Did you mean '--steps'"),
        ("--method swavv", "no method 'swavv'. Did you mean 'swav'"),
        ("--method pace", "learns from clips, not frames. Use --recipe video-small"),
        ("--method mae --encoder small", "needs a plain ViT"),
        ("--method mae --method.queue 5", "method.queue is a setting of --method .*swav, not of mae"),
        ("--method sela --method.prototypes 9000000", "takes at most 14 samples, not 90"),
        ("--method swav --encoder smallvit", "--method.small-crops 0"),
        ("--method crossmodal --batch-size 3", "two samples for each of 2 workers"),
        ("--init absent", "neither a run nor a file"),
        ("--encoder resnet5O", "Did you mean 'resnet50"),
        ("--encoder i3d", "--views.frames"),
        ("--workers 200", "200 workers cannot share a batch of 128"),
        ("--recipe activity", "is for `orray finetune`"),
        ("--recipe tof", "one of .*tof-frames"),
        ("--recipe typo.yaml", "no setting 'method.prototyps'. Did you mean 'method.prototypes'"),
        ("--recipe twice.yaml", "line 2 sets 'steps' a second time"),
        ("--recipe broken.yaml", "not valid YAML"),
        ("--data absent", "absent does not exist"),
        ("--data .", "is not a dataset"),
        ("--data gs://bucket/data", "neither a local path nor an s3"),
        ("--out .", "holds other files"),
        ("--out typo.yaml", "Not a directory"),
        ("--out runtime_resources/working_dir_files/_ray_pkg_1/run", "would vanish with the job"),
    ],
)
def test_a_mistake_gets_one_message_before_any_cluster(pairs, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("orray.pipelines.placement.cluster", lambda _: pytest.fail("a cluster was started"))
    (tmp_path / "typo.yaml").write_text("method:\n  prototyps: 5\n")
    (tmp_path / "twice.yaml").write_text("steps: 5\nsteps: 6\n")
    (tmp_path / "broken.yaml").write_text("steps: [5\n")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=message) as stop:
        main(["pretrain", "--data", pairs, "--out", "run", *arguments.split()])
    assert "\n" not in str(stop.value)
    assert contents(tmp_path) == before


def test_the_local_engine_needs_no_ray_and_readers_no_torch(pairs, tmp_path):
    program = f"""
import sys
sys.modules["ray"] = None
import orray, orray.cli, orray.data.reader, orray.pipelines.ingest
assert "torch" not in sys.modules
orray.pretrain({pairs!r}, {str(tmp_path)!r}, **{LOCAL})
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(losses(tmp_path)) == 20
