"""Scores, Sinkhorn and the loss with their gradients, and `orray.sinkhorn` alone, against lightly."""

from functools import partial

import torch
import torch.nn.functional as F

import orray
from benchmarks import peer
from benchmarks.rows import race
from benchmarks.shape import PROJECTION, Shape
from orray.data.transforms import ViewConfig
from orray.methods.base import Setting
from orray.methods.crossmodal import CrossModalConfig
from orray.models.encoders import EncoderConfig

BATCH, REPEATS = 32, 20
SIZES = {(100, 128): None, (3000, 1920): 2}  # Prototypes and queue, and the target.
CLOSE = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-6)


def suite(_):
    from lightly.loss.swav_loss import sinkhorn  # After `peer`, which turns off its version check.

    for (prototypes, queue), target in SIZES.items():
        name = f"scores, Sinkhorn and loss, K {prototypes:,}, queue {queue:,}, against lightly"
        yield race(name, *_steps(prototypes, queue), "ms", REPEATS, 2, CLOSE, target=target)
        scores = _unit(BATCH + queue) @ _unit(prototypes).T
        name = f"`orray.sinkhorn`, {len(scores):,} x {prototypes:,}, against lightly"
        yield race(name, partial(orray.sinkhorn, scores), partial(sinkhorn, scores), "ms", REPEATS, 2, CLOSE)


def _unit(*shape):
    return F.normalize(torch.randn(*shape, PROJECTION), dim=-1)


def _steps(prototypes, queue):
    """Each side's step on the same embeddings, from the same prototypes and full queue."""
    setting = Setting(BATCH, range(BATCH), 1000, 1000)
    config = CrossModalConfig(prototypes=prototypes, queue=queue)
    ours = config.build(EncoderConfig(name="small"), ViewConfig(), setting)
    theirs = peer.Objective(Shape("", 0, BATCH, 0, 0, prototypes=prototypes, queue=queue))
    theirs.prototypes.heads[0].load_state_dict({"weight": ours.prototypes})
    sides = lambda z, step: ours.objective(z, step)["loss"], lambda z, step: theirs(list(z), step)[0]
    embeddings = _unit(queue // BATCH + REPEATS + 2, 2, BATCH)

    def stepping(loss_of):
        for step, z in enumerate(embeddings):
            (loss := loss_of(z.clone().requires_grad_(), step)).backward()
            yield loss.detach()

    runs = [*map(stepping, sides)]
    for run in runs * (queue // BATCH):
        next(run)
    return [partial(next, run) for run in runs]
