"""What a deployed model needs: `orray.load`, live use and `orray export`."""

import io
import warnings
from functools import partial
from itertools import cycle

import numpy as np
import torch
from PIL import Image

import orray
from benchmarks import plain
from benchmarks.files import frames_of, opened
from benchmarks.predicting import MODELS, taught
from benchmarks.rows import race
from orray.models.temporal import Stepper
from orray.pipelines.serving.model import blank_encoder

FRAMES = 30


def suite(bench):
    frames = [[*map(np.asarray, opened(row))] for row in frames_of(bench.manifest(FRAMES))]
    for name in bench.sizes(*(name for name in MODELS if "every frame" in name)):
        run, title = taught(bench, name), name.removesuffix(" on every frame")
        model, bundle = orray.load(run), bench.make(orray.export, run)
        torch.save(model.bundle.state("encoder."), weights := bench.fresh())
        yield race(
            f"`orray.load`, {title}, against building its encoder and `torch.load`",
            partial(orray.load, bundle),
            partial(_load, model.config, weights),
            "ms",
            repeats=5,
            warmup=1,
        )
        steps = (partial(next, side(model, cycle(frames))) for side in (_live, _plain_live))
        name = f"live, a 640x480 frame, {title}, against a loop that keeps the GRU's state"
        yield race(
            name, *steps, "ms", FRAMES, 2, partial(np.testing.assert_allclose, atol=0.05), over="frames"
        )
        yield race(
            f"export, {title}, against `torch.onnx.export` of its encoder alone, unchecked",
            partial(bench.call, orray.export, run),
            partial(_export, model, weights),
        )


def _load(config, weights):
    encoder = blank_encoder(config)[0]
    encoder.load_state_dict(torch.load(weights))
    return encoder


def _live(model, frames):
    live = model.live()
    for intensity, depth in frames:
        yield live.step(intensity=intensity, depth=depth)[-1].probabilities


@torch.no_grad()
def _plain_live(model, frames):
    encoder, scaler, step = plain.as_trained(model), model.timeline.scaler, Stepper(*model.timeline.members)
    sums = torch.zeros(3, len(scaler.mean), dtype=torch.float64)
    for frame in frames:
        batch = plain.as_batch([[plain.shrunk(*map(Image.fromarray, frame))]])
        yield (
            step(scaler(plain.features(encoder, batch, model.config.views.size), sums)).softmax(-1)[0].numpy()
        )


def _export(model, weights):
    example = torch.zeros(2, 1, *[model.config.views.size] * 2)
    with warnings.catch_warnings(action="ignore"):  # The tracing exporter is the older one, and the faster.
        torch.onnx.export(_load(model.config, weights), (example,), io.BytesIO(), dynamo=False)
