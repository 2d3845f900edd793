"""Accumulation, fp16 and the sum of gradients leave the training as it is."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import orray
from orray.engine.run import Run
from orray.ops.pieces import in_pieces
from tests.helpers import TINY, TINY_METHODS, losses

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
