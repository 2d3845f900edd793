"""The paper's equations, against a plain float64 version of them and against lightly."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from lightly.loss import SwaVLoss
from lightly.loss.swav_loss import sinkhorn as lightly_sinkhorn

import orray
from orray.data.transforms import ViewConfig
from orray.methods.base import Setting
from orray.methods.crossmodal import CrossModalConfig
from orray.models.encoders import EncoderConfig
from orray.ops.larc import Larc
from orray.ops.sinkhorn import leading_codes

BATCH, PROTOTYPES, WIDTH = 6, 10, 8


def unit(*shape, seed=0):
    return F.normalize(torch.randn(*shape, generator=torch.Generator().manual_seed(seed)), dim=-1)


def reference_codes(scores, epsilon, iterations=3):
    """Equations 4 and 5 in the log domain: scale to equal prototypes, then to equal samples."""
    logs = np.asarray(scores, np.float64) / epsilon
    for _ in range(iterations):
        logs -= np.logaddexp.reduce(logs, axis=0, keepdims=True)
        logs -= np.logaddexp.reduce(logs, axis=1, keepdims=True)
    return np.exp(logs)


def reference_objective(z, past, prototypes, epsilon, tau):
    """Equations 1 and 2, and their gradients derived by hand."""
    loss, to_z, to_prototypes = 0, np.zeros_like(z), np.zeros_like(prototypes)
    for view, other in ((0, 1), (1, 0)):
        codes = reference_codes(np.concatenate([z[other], past[other]]) @ prototypes.T, epsilon)[:BATCH]
        p = np.exp(z[view] @ prototypes.T / tau)
        p /= p.sum(1, keepdims=True)
        loss -= (codes * np.log(p)).sum() / BATCH
        to_z[view] = (p - codes) @ prototypes / (tau * BATCH)
        to_prototypes += (p - codes).T @ z[view] / (tau * BATCH)
    return loss, to_z, to_prototypes


def build(**settings):
    config = CrossModalConfig(prototypes=PROTOTYPES, projection=WIDTH, hidden=16, **settings)
    return config.build(
        EncoderConfig(name="small"), ViewConfig(size=16), Setting(BATCH, range(BATCH), 100, 4)
    )


@pytest.mark.parametrize(("epsilon", "iterations"), [(0.05, 3), (0.03, 1), (0.03, 200), (0.004, 3), (1.0, 5)])
@pytest.mark.parametrize("shape", [(64, 10), (5, 3000), (1, 4)])
def test_codes_equal_float64(shape, epsilon, iterations):
    scores = unit(shape[0], 3) @ unit(shape[1], 3, seed=1).T  # In three dimensions they span -1 to 1.
    codes = orray.sinkhorn(scores, epsilon=epsilon, iterations=iterations)
    np.testing.assert_allclose(codes, reference_codes(scores, epsilon, iterations), atol=2e-5)
    np.testing.assert_allclose(codes.sum(1), 1, atol=1e-5)
    leading = leading_codes(unit(shape[0], 3), unit(shape[1], 3, seed=1), 3, epsilon, iterations, shape[0])
    np.testing.assert_allclose(leading, reference_codes(scores, epsilon, iterations)[:3], atol=2e-5)


def test_codes_equal_lightlys_and_converge_to_an_equal_partition():
    scores = unit(40, 16) @ unit(8, 16, seed=1).T
    torch.testing.assert_close(orray.sinkhorn(scores), lightly_sinkhorn(scores))
    np.testing.assert_allclose(orray.sinkhorn(scores, iterations=500).sum(0), 40 / 8, rtol=1e-4)


def test_codes_are_computed_in_full_precision_under_autocast():
    scores = (unit(40, 16) @ unit(8, 16, seed=1).T).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        codes = orray.sinkhorn(scores)
    np.testing.assert_allclose(codes, reference_codes(scores.float(), 0.05), atol=1e-5)


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"iterations": 0}])
def test_sinkhorn_refuses_settings_that_give_no_codes(options):
    with pytest.raises(orray.OrrayError, match="Sinkhorn needs"):
        orray.sinkhorn(torch.zeros(3, 3), **options)


def test_loss_and_gradients_equal_both_oracles_as_the_queue_fills_and_wraps():
    method, history = build(queue=2 * BATCH + 1), []
    for step in range(5):
        z = unit(2, BATCH, WIDTH, seed=step).requires_grad_()
        past = torch.cat(history[-2:], dim=1) if step >= 2 else torch.zeros(2, 0, WIDTH)
        loss = method.objective(z, step)["loss"]
        ours = [loss.detach(), *torch.autograd.grad(loss, [z, method.prototypes])]

        arrays = (tensor.detach().double().numpy() for tensor in (z, past, method.prototypes))
        for got, expected in zip(ours, reference_objective(*arrays, 0.05, 0.1), strict=True):
            np.testing.assert_allclose(got, expected, atol=2e-5)

        # lightly takes the mean over the two views, and equation 1 the sum.
        theirs = 2 * SwaVLoss()(list(z @ method.prototypes.T), [], list(past @ method.prototypes.T)).sum()
        expected = [theirs.detach(), *torch.autograd.grad(theirs, [z, method.prototypes])]
        torch.testing.assert_close(ours, expected, atol=2e-5, rtol=0)
        history.append(z.detach())


def test_prototypes_are_unit_length_and_frozen_for_the_first_epoch():
    method = build()
    method.prototypes.data *= 3
    method.objective(unit(2, BATCH, WIDTH), 0)
    np.testing.assert_allclose(method.prototypes.detach().norm(dim=1), 1, atol=1e-6)
    assert [len(method.frozen(step)) for step in range(6)] == [1, 1, 1, 1, 0, 0]


def test_health_figures_count_the_prototypes_and_directions_in_use():
    method = build()
    method.prototypes.data[:WIDTH] = torch.eye(WIDTH)
    z = torch.eye(WIDTH)[:3].repeat(2, 2, 1)
    figures = method.review(method.objective(z, 0), steps=1)
    assert figures["prototype_use"] == pytest.approx(3 / PROTOTYPES)
    assert figures["effective_rank"] == pytest.approx(3, abs=0.01)


def test_larc_follows_its_definition_for_a_tensor_that_thaws_late():
    weights = [torch.nn.Parameter(unit(4, 3, seed=seed)) for seed in (0, 1)] + [
        torch.nn.Parameter(torch.zeros(4, 3))
    ]
    expected = [weight.detach().double().numpy() for weight in weights]
    velocities = [0, 0, 0]
    optimizer = Larc(weights, lr=2, momentum=0.9, weight_decay=0.1)
    for step in range(4):
        for index in (0, 2) if step < 2 else (0, 1, 2):
            weights[index].grad = unit(4, 3, seed=10 * step + index + 2)
            gradient, size = weights[index].grad.double().numpy(), np.linalg.norm(expected[index])
            rate = 0.001 * size / (np.linalg.norm(gradient) + 0.1 * size) if size else 1
            velocities[index] = 0.9 * velocities[index] + rate * (gradient + 0.1 * expected[index])
            expected[index] = expected[index] - 2 * velocities[index]
        optimizer.step()
    np.testing.assert_allclose(torch.stack(weights).detach(), expected, atol=1e-5)
