"""From JPEG and PNG files to predictions: `orray predict` against a tuned loop over the same model."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import orray
from benchmarks import plain
from benchmarks.rows import agree, race
from orray.evaluation.people import TIMELINES, read_people

AGREEMENT = 0.9  # The two sides shrink a JPEG differently, which can turn a near tie.
BRIEF = {"train.steps": 20, "train.batch_size": 4, "temporal.steps": 20}
EVERY_FRAME = {"frozen": True, "views.frames": 1, "temporal": {"rate": 30, "hop": 1, "causal": True}}
# The settings, and the frames to predict.
MODELS = {
    "small3d on sparse clips": ({}, (1000, 16_000)),
    "the small CNN on every frame": (EVERY_FRAME | {"encoder": "small"}, (50, 500)),
    "ResNet-18 at 224 px on every frame": (
        EVERY_FRAME | {"encoder": "resnet18", "views.size": 224},
        (10, 60),
    ),
    "DeepLab's masks at 128 px": ({"recipe": "segmentation-small"}, (20, 200)),
}


def taught(bench, name):
    data = bench.make(orray.simulate, "tof", cases=3, seconds=20, fps=0.5, size=32)
    return bench.make(orray.finetune, data, **BRIEF | MODELS[name][0])


def suite(bench):
    for name, (_, sizes) in MODELS.items():
        for frames in bench.sizes(*sizes):
            inputs = taught(bench, name), bench.manifest(frames)
            yield race(
                f"predict, {frames:,} frames, {name}, against a tuned loop",
                partial(bench.call, orray.predict, *inputs),
                lambda inputs=inputs: plain.predict(*inputs, bench.fresh()),
                warmup=int(frames == sizes[0]),
                check=_same_answers,
            )


def _same_answers(ours, theirs):
    if Path(ours, TIMELINES).exists():
        people = read_people(f"{ours}/{TIMELINES}")
        pairs = [(each.prediction, np.load(f"{theirs}/{each.case}.npy")) for each in people]
    else:
        masks = [path.relative_to(theirs) for path in Path(theirs).rglob("*.png")]
        pairs = [
            [np.asarray(Image.open(Path(side, path))) for side in (f"{ours}/masks", theirs)] for path in masks
        ]
    agree(*map(np.concatenate, zip(*pairs, strict=True)), AGREEMENT)
