"""A GPU computes what the CPU does, and the host does not wait for it. These need no Ray."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import orray
from orray.engine import hardware
from orray.engine.run import Run
from orray.ops import graphs
from tests import test_activity, test_segmentation
from tests.helpers import TINY, TINY_METHODS, TINY_MIXER, TINY_PROGRESS, losses
from tests.test_workers import train_on

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = "cuda"
METHODS = {"crossmodal": TINY} | TINY_METHODS
every_method = pytest.mark.parametrize("settings", METHODS.values(), ids=METHODS)


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    """Convolutions in true float32, here and in workers."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")


def pretrain(data, out, settings, **changes):
    orray.pretrain(data, out, **settings | {"engine": "local", "device": GPU} | changes)
    return losses(out)


@every_method
def test_a_gpu_follows_the_cpu_and_resumes(pairs, tmp_path, settings):
    expected = pretrain(pairs, tmp_path / "cpu", settings, device="cpu")
    np.testing.assert_allclose(pretrain(pairs, tmp_path / "gpu", settings)[:7], expected[:7], atol=1e-3)

    out = shutil.copytree(tmp_path / "cpu", tmp_path / "moved")
    (out / "summary.json").unlink()
    (out / "checkpoints/step-00000020.pt").unlink()
    np.testing.assert_allclose(pretrain(pairs, out, settings), expected, atol=1e-3)


@every_method
@pytest.mark.parametrize("optimizer", ["larc", "muon"])
def test_no_step_waits_for_the_gpu(pairs, tmp_path, monkeypatch, settings, optimizer):
    seed, steps = hardware.seed, iter(range(120))

    def begin_step(device, value):
        # From after cuDNN's search until before the first clustering of the whole dataset.
        torch.cuda.set_sync_debug_mode("error" if 2 <= next(steps) < 11 else "default")
        seed(device, value)

    monkeypatch.setattr(hardware, "seed", begin_step)
    changes = {"steps": 120, "checkpoint_every": 120, "precision": "auto", "encoder.norm": "batch"}
    changes |= {"optimizer.name": optimizer, "optimizer.lr": 0.01}
    monkeypatch.setattr(graphs, "WARM_UP", 120)  # Recording a graph waits, once.
    changes |= {"method.relabellings": 2} if settings["method"] == "sela" else {}
    try:
        assert np.isfinite(pretrain(pairs, tmp_path, settings, **changes)).all()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.fixture
def replays(monkeypatch):
    """Grows by one for each launch of a graph."""
    launched, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: launched.append(replay(graph)))
    return launched


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"coclr"}))
def test_replayed_steps_equal_launched_ones(pairs, tmp_path, monkeypatch, replays, method):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    settings = METHODS[method] | {"steps": 200, "checkpoint_every": 75, "encoder.norm": "batch"}
    settings |= {"optimizer.lr": 0.002} | ({"method.dropout": 0.5} if method == "order" else {})
    launched = pretrain(pairs, tmp_path / "launched", settings, graphs=False)
    assert not replays
    np.testing.assert_allclose(pretrain(pairs, tmp_path / "replayed", settings), launched, atol=1e-3)
    assert len(replays) >= 20


def test_muon_replays_its_arithmetic(pairs, tmp_path, replays):
    settings = TINY | {"optimizer.name": "muon", "optimizer.lr": 1e-4, "steps": 8, "method.queue": 0}
    expected = pretrain(pairs, tmp_path / "cpu", settings, device="cpu")
    np.testing.assert_allclose(pretrain(pairs, tmp_path / "gpu", settings), expected, atol=5e-3)
    assert len(replays) == 2 * (8 - graphs.WARM_UP)


@pytest.mark.parametrize("change", [{"compile": True}, {"accumulate": 2}, {"precision": "fp16"}], ids=str)
def test_ways_to_run_a_step_agree(pairs, tmp_path, change):
    settings = TINY_METHODS["contrast"] | {"optimizer.lr": 0.002}
    expected = pretrain(pairs, tmp_path / "plain", settings)
    tolerance = 0.1 if "precision" in change else 1e-3
    np.testing.assert_allclose(pretrain(pairs, tmp_path / "run", settings | change), expected, atol=tolerance)


@pytest.mark.parametrize("method", ["crossmodal", "contrast"])
@pytest.mark.parametrize("backend", ["gloo", "cpu:gloo,cuda:nccl"])
def test_workers_share_their_batch_norms(pairs, tmp_path, method, backend):
    """All are on one GPU. With NCCL, the later steps' collectives are inside graphs."""
    settings = METHODS[method] | {"encoder.norm": "batch", "steps": 10, "optimizer.lr": 0.02}
    for workers in (1, 3):
        (group := tmp_path / str(workers)).mkdir()
        train_on(group, workers, pairs, group / "run", settings, torch.device(GPU, 0), backend)
    np.testing.assert_allclose(losses(tmp_path / "3/run"), losses(tmp_path / "1/run"), atol=2e-3)


def test_embeddings_do_not_depend_on_the_device(pairs, tmp_path):
    pretrain(pairs, tmp_path / "run", TINY)
    tables = []
    for device in ("cpu", GPU):
        orray.embed(tmp_path / "run", pairs, tmp_path / f"{device}.parquet", engine="local", device=device)
        tables.append(pq.read_table(tmp_path / f"{device}.parquet")["embedding"].to_pylist())
    np.testing.assert_allclose(*tables, atol=1e-3)


@pytest.mark.parametrize("causal", [False, True])
def test_activities_follow_the_cpu(tmp_path, causal):
    data = test_activity.write_cases(tmp_path / "data")
    temporal = {"precision": "fp32", "causal": causal, "dropout": 0, "input_dropout": 0, "jitter": 0}
    for device in ("cpu", GPU):
        test_activity.run(data, tmp_path / device, device=device, frozen=True, temporal=temporal)
    np.testing.assert_allclose(losses(tmp_path / GPU), losses(tmp_path / "cpu"), atol=1e-3)


def test_activities_are_learnt_in_the_default_precision(tmp_path):
    data = test_activity.write_cases(tmp_path / "data")
    settings = {"inputs": "intensity,depth", "train.steps": 30, "temporal.steps": 100}
    assert test_activity.run(data, tmp_path / "run", device=GPU, **settings)["metrics"]["accuracy"] > 0.7


def test_masks_are_learnt_in_the_default_precision(tmp_path):
    dataset, settings = test_segmentation.make_dataset(tmp_path / "data"), {"train.steps": 150}
    summary = test_segmentation.run(dataset, tmp_path / "run", device=GPU, **settings)
    assert summary["metrics"]["miou"] > 0.7
    assert Run(str(tmp_path / "run")).step() == 150


@pytest.mark.parametrize("cell", ["gru", "lstm", "none"])
def test_progress_follows_the_cpu(videos, tmp_path, cell):
    settings = TINY_PROGRESS | {"method.cell": cell}
    expected = pretrain(videos, tmp_path / "cpu", settings, device="cpu")
    np.testing.assert_allclose(pretrain(videos, tmp_path / "gpu", settings), expected, atol=1e-3)
    assert np.isfinite(pretrain(videos, tmp_path / "auto", settings, precision="auto")).all()


def test_observables_do_not_depend_on_the_device(progress_run, videos, tmp_path):
    found = [
        orray.changepoints(progress_run, videos, tmp_path / device, changes=3, engine="local", device=device)
        for device in ("cpu", GPU)
    ]
    np.testing.assert_equal(*(each.series for each in found))


@pytest.mark.parametrize("recipe", ["mesh-paper", "mesh-action"])
def test_actions_follow_the_cpu(tmp_path, recipe):
    data = orray.simulate("mesh", tmp_path / "data", cases=4, seconds=20, fps=10, engine="local").uri
    for device in ("cpu", GPU):
        settings = TINY_MIXER | {"recipe": recipe, "device": device, "train.steps": 8}
        orray.finetune(data, tmp_path / device, **settings, engine="local")
    np.testing.assert_allclose(losses(tmp_path / GPU), losses(tmp_path / "cpu"), atol=1e-3)
