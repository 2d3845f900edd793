"""Accumulation, fp16 and replaying leave the training as it is."""

import copy
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import orray
from orray.engine import step
from orray.engine.run import Run
from orray.ops.pieces import in_pieces
from tests import test_activity, test_segmentation
from tests.helpers import TINY, TINY_METHODS, TINY_MIXER, losses

METHODS = {"crossmodal": TINY} | {name: TINY_METHODS[name] for name in ("contrast", "coclr", "mae")}


def pretrain(data, out, settings, **changes):
    orray.pretrain(data, out, **settings | {"engine": "local", "steps": 6} | changes)
    return losses(out)


@pytest.mark.parametrize("settings", METHODS.values(), ids=METHODS)
def test_accumulation_gives_the_whole_batchs_losses(pairs, tmp_path, settings):
    whole, split = (pretrain(pairs, tmp_path / str(count), settings, accumulate=count) for count in (1, 3))
    np.testing.assert_allclose(split, whole, atol=1e-4)


def test_pieces_hold_one_pieces_activations_and_count_once_in_a_batch_norm():
    ours = nn.Sequential(nn.Linear(3, 500), nn.BatchNorm1d(500), nn.Tanh(), nn.Linear(500, 2))
    plain, inputs, kept = copy.deepcopy(ours), torch.randn(40, 3), []
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: kept.append(saved) or saved, lambda it: it):
        outputs = in_pieces(ours, ours.forward, 4, inputs)
    assert sum(len(saved) for saved in kept if saved.shape == (10, 500)) <= 3 * 10
    outputs.square().sum().backward()

    for first in range(4):
        expected = plain(inputs[first::4])
        torch.testing.assert_close(outputs[first::4], expected)
        expected.square().sum().backward()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    gradients = ([weight.grad for weight in model.parameters()] for model in (ours, plain))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("optimizer", ["larc", "muon"])
def test_fp16_skips_steps_that_overflow_and_keeps_its_scale(pairs, tmp_path, optimizer):
    settings = TINY | {"precision": "fp16", "optimizer.name": optimizer, "optimizer.lr": 0.01, "steps": 8}
    found = pretrain(pairs, tmp_path / "fp16", settings, steps=8)
    expected = pretrain(pairs, tmp_path / "fp32", settings, precision="fp32", steps=1)
    assert found[0] == pytest.approx(expected[0], abs=0.05)
    run = Run(str(tmp_path / "fp16"))
    assert run.load(8)["optimizer"]["scaler"]["scale"] < 2**16

    for name in ("summary.json", "checkpoints/step-00000008.pt"):
        (tmp_path / "fp16" / name).unlink()
    scale = run.load(7)["optimizer"]["scaler"]["scale"]
    np.testing.assert_array_equal(pretrain(pairs, tmp_path / "fp16", settings, steps=8), found)
    assert run.load(8)["optimizer"]["scaler"]["scale"] <= scale


class Launches(TorchDispatchMode):
    """What a graph would record: each operator with its shapes and constants."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        given = tree_map_only(torch.Tensor, lambda it: (it.shape, it.storage_offset()), (arguments, options))
        self.calls.append(f"{operator} {given}")
        return operator(*arguments, **options or {})


@pytest.fixture
def replayable(monkeypatch):
    """Checks, once the test has trained, that steps of one phase launch alike and never read a value."""
    traces = defaultdict(list)

    def watch(function, inputs, phase):
        with Launches() as launches:
            outputs = function(inputs)
        if phase is not None:
            traces[phase, *(each.shape for each in inputs.values())].append(launches.calls)
        return outputs

    monkeypatch.setattr(step, "Replay", lambda: watch)
    monkeypatch.setattr(step, "choose_cpu_kernels", lambda method: None)
    yield
    assert max(map(len, traces.values())) > 1
    for first, *others in traces.values():
        assert not [call for call in first if call.startswith(("aten._local_scalar", "aten.nonzero"))]
        for other in others:
            assert other == first


@pytest.mark.parametrize("method", sorted({"crossmodal", *TINY_METHODS} - {"coclr"}))
def test_pretraining_steps_can_be_replayed(pairs, tmp_path, replayable, method):
    steps = 21 if method == "deepcluster" else 7  # It clusters after each tenth of a run.
    assert len(pretrain(pairs, tmp_path, TINY_METHODS.get(method, TINY), steps=steps)) == steps


def test_fine_tuning_steps_can_be_replayed(tmp_path, replayable):
    cases, masks = test_activity.write_cases(tmp_path / "a"), test_segmentation.make_dataset(tmp_path / "b")
    tracks = orray.simulate("mesh", tmp_path / "c", cases=4, seconds=20, fps=10, engine="local").uri
    settings = {"train.steps": 3, "engine": "local"}
    test_activity.run(cases, tmp_path / "activity", **settings, inputs="depth", temporal={"steps": 3})
    test_segmentation.run(masks, tmp_path / "masks", **settings)
    orray.finetune(tracks, tmp_path / "actions", **TINY_MIXER | settings | {"recipe": "mesh-action"})
    assert [len(losses(tmp_path / name)) for name in ("activity", "masks", "actions")] == [3] * 3


@pytest.mark.parametrize("optimizer", ["larc", "adamw"])
def test_fp16_moves_the_weights_as_far_as_fp32(pairs, tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=64))  # No overflow.
    settings, moved = TINY | {"optimizer.name": optimizer, "optimizer.lr": 0.01, "checkpoint_every": 1}, []
    for precision in ("fp16", "fp32"):
        pretrain(pairs, tmp_path / precision, settings, precision=precision, steps=2)
        before, after = (Run(str(tmp_path / precision)).load(n)["method"]["encoder.0.weight"] for n in (1, 2))
        moved.append((after - before).norm().item())
    assert moved[0] == pytest.approx(moved[1], rel=0.2)
