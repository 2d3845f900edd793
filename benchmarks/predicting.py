"""From JPEG and PNG files to predictions: `orray predict` against a plain PyTorch loop over one model.

The loop opens only the frames that the model looks at, and has all cores. Each side runs in a process of
its own, and is timed from loading the model to writing its last file.
"""

import csv
import sys
import time
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import orray
from benchmarks.common import row, run
from orray.data.transforms import whole_boxes
from orray.evaluation.people import TIMELINES, read_people
from orray.methods.clips import joined_features
from orray.methods.segmentation import Segmentation
from orray.pipelines.finetuning.features import looks
from orray.pipelines.predict import predict
from orray.pipelines.serving.model import blank_encoder

AGREEMENT = 0.9  # The two sides shrink a JPEG differently, which can turn a near tie.
BRIEF = {"train.steps": 20, "train.batch_size": 4, "temporal.steps": 20, "engine": "local", "device": "cpu"}
EVERY_FRAME = {"frozen": True, "views.frames": 1, "temporal.rate": 30, "temporal.hop": 1}
# The recipe, its changes, and the frames to predict.
MODELS = {
    "activities by small3d on clips": ("activity-small", {}, 16000),
    "activities by small on every frame": ("activity-small", EVERY_FRAME | {"encoder": "small"}, 2000),
    "activities by ResNet-18 at 224 px on every frame": (
        "activity-small",
        EVERY_FRAME | {"encoder": "resnet18", "views.size": 224},
        400,
    ),
    "masks by small at 128 px": ("segmentation-small", {}, 400),
}


def predictions(kitchen):
    taught = orray.simulate("tof", kitchen.work / "taught", cases=4, seconds=20, size=32, engine="local").uri
    for number, (name, (recipe, settings, frames)) in enumerate(MODELS.items()):
        model, ours, theirs = (kitchen.work / f"{side}-{number}" for side in ("model", "ours", "theirs"))
        orray.finetune(taught, model, recipe, **BRIEF | settings)
        seconds = [
            float(run("benchmarks.predicting", side, model, kitchen.manifest(frames), out))
            for side, out in (("ours", ours), ("plain", theirs))
        ]
        if agreement(ours, theirs) < AGREEMENT:
            raise RuntimeError(f"The two sides disagree on {name}.")
        yield row(f"predict {frames:,} frames: {name}", *seconds, "s")


def agreement(ours, theirs):
    if (ours / TIMELINES).exists():
        pairs = [
            (it.prediction, np.load(theirs / f"{it.case}.npy")) for it in read_people(str(ours / TIMELINES))
        ]
    else:
        masks = [path.relative_to(theirs) for path in theirs.rglob("*.png")]
        pairs = [[np.asarray(Image.open(side / path)) for side in (ours / "masks", theirs)] for path in masks]
    return np.mean([np.mean(one == other) for one, other in pairs])


@lru_cache(64)  # Clips overlap.
def read_frame(case, time, intensity, depth):
    grey, deep = Image.open(intensity).convert("L"), Image.open(depth)
    size = [round(side * min(1, 256 / min(grey.size))) for side in grey.size]
    deep = np.array(deep.resize(size, Image.Resampling.NEAREST))
    return np.array(grey.resize(size, Image.Resampling.BOX)), np.where(deep == 65535, 0, deep)


def read_clip(frames):
    read = (read_frame(**frame) for frame in frames)
    intensity, depth = (torch.from_numpy(np.stack(stream))[None] for stream in zip(*read, strict=True))
    return {"intensity": intensity, "depth": depth, "size": torch.tensor([[depth.shape[2:]] * len(frames)])}


@torch.no_grad()
def plain(model, manifest, out):
    model, out = orray.load(model), Path(out)
    with open(manifest) as file:
        for case, frames in groupby(csv.DictReader(file), lambda frame: frame["case"]):
            (out / case).mkdir(parents=True)
            (plain_masks if model.kind == "segmentation" else plain_timeline)(model, list(frames), out / case)


@lru_cache
def as_trained(model):
    """The network as PyTorch builds it: with its batch norms, and channels first."""
    config, (encoder, width) = model.config, blank_encoder(model.config)
    if model.kind == "activity":
        encoder.load_state_dict(model.bundle.state("encoder."))
        return encoder
    network = Segmentation((encoder, width), config.inputs, len(model.classes), config.views, True)
    network.load_state_dict(model.bundle.state())
    return network.eval()


def plain_masks(model, frames, folder):
    for number, frame in enumerate(frames):
        Image.fromarray(next(as_trained(model).predict(read_clip([frame])))).save(
            folder / f"{number:06d}.png"
        )


def plain_timeline(model, frames, folder):
    config, times, features = model.config, np.array([float(frame["time"]) for frame in frames]), []
    instants, rows = looks(config.temporal, times, 0, times[0])
    wanted = config.temporal.clock.between(times[0], times[-1])
    rows, repeats = np.unique(rows, return_inverse=True)
    for clip in (rows[:, None] + model.clip_offsets(times[1] - times[0])).clip(0, len(frames) - 1):
        batch = read_clip([frames[each] for each in clip])
        boxes = whole_boxes(batch["size"])
        features.append(joined_features(as_trained(model), batch, config.inputs, boxes, config.views.size))
    held = config.temporal.clock.hold(
        instants, torch.cat(features)[repeats].numpy(), wanted, config.temporal.hop - 1
    )
    np.save(f"{folder}.npy", model.timeline.predict(torch.from_numpy(held)).argmax(1).numpy())


if __name__ == "__main__":
    side, *paths = sys.argv[1:]
    orray.load(paths[0])  # Imports what the model needs, for either side.
    started = time.perf_counter()
    plain(*paths) if side == "plain" else predict(*paths, engine="local", device="cpu")
    print(time.perf_counter() - started)
