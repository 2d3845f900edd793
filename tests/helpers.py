"""Small datasets and runs that several test files use."""

import sys
import time
from functools import partial

import numpy as np
import yaml

from orray.data.dataset import Case, Interval, Recording
from orray.data.shards import Rows
from orray.data.writer import Draft, ShardJob, write_dataset
from orray.engine.run import Run

ORRAY = [sys.executable, "-m", "orray"]
# In fp32 with a batch-independent norm, so that any number of workers computes the same thing.
TINY = {
    "method": "crossmodal",
    "batch_size": 8,
    "views.size": 16,
    "precision": "fp32",
    "device": "cpu",
    "encoder.norm": "group",
    "method.prototypes": 12,
    "method.hidden": 32,
    "method.projection": 16,
    "method.queue": 27,
    "optimizer.name": "larc",
    "optimizer.lr": 0.3,
    "steps": 20,
    "checkpoint_every": 7,
}
_CLIPS = {"encoder": "small3d", "views.frames": 4}
_HEAD = {"method.hidden": 32, "method.projection": 16}
TINY_METHODS = {
    name: {key: value for key, value in TINY.items() if not key.startswith("method")} | {"method": name} | own
    for name, own in {
        "contrast": {"optimizer.lr": 0.02},
        "pace": _CLIPS,
        "order": _CLIPS | {"method.dropout": 0, "method.hidden": 32},
        "coclr": _HEAD | {"method.queue": 16, "method.neighbours": 2, "method.momentum": 0.9},
        "sela": {"method.prototypes": 6, "method.relabellings": 5},
        "deepcluster": _HEAD | {"method.prototypes": 6},
        "swav": _HEAD
        | {"method.prototypes": 6, "method.queue": 16, "method.small_crops": 2, "method.small_size": 8},
        "mae": {"encoder": "smallvit", "method.decoder_width": 32, "method.decoder_depth": 1},
    }.items()
}
TINY_PROGRESS = {key: value for key, value in TINY.items() if not key.startswith("method")} | {
    "method": "progress",
    "encoder": "small",
    "batch_size": 3,
    "method.hidden": 8,
    "method.window": 16,
    "method.gradient_frames": 4,
    "optimizer.name": "sgd",
    "optimizer.lr": 0.01,
}
TINY_MIXER = {
    "recipe": "mesh-paper",
    "device": "cpu",
    "body.frames": 8,
    "network.width": 8,
    "network.depth": 1,
    "train.batch_size": 8,
    "train.precision": "fp32",
}
VIDEO_LENGTHS, MILESTONE = (40, 25, 61, 33, 48, 90, 37, 120), 0.3
# Twelve trials of a second or less.
SWEEP = {
    "finetune": "activity-small",
    "device": "cpu",
    "settings": {
        "frozen": True,
        "views": {"size": 16, "frames": 2},
        "temporal": {"steps": 12, "checkpoint_every": 4, "hidden": 8, "window": 8},
    },
    "pretrain": [
        {"name": "pretrained", "recipe": "video-small", "steps": 3, "views": {"size": 16, "frames": 2}}
    ],
    "rows": [{"name": "scratch"}, {"name": "pretrained", "init": "pretrained"}],
    "labels": [0.5, 1],
    "search": [{"setting": "temporal.optimizer.lr", "values": [0.03, 0.000001, 0.01]}],
    "asha": True,
    "concurrent": 1,
}


def write_recipe(folder, settings):
    (folder / "recipe.yaml").write_text(yaml.safe_dump(settings))
    return folder / "recipe.yaml"


def flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def losses(out):
    return [row["loss"] for row in Run(str(out)).metrics()]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def ramps(number, rows, shape=(20, 24)):
    """Depth is a ramp in a random direction that intensity follows; the first pixels name the frame."""
    y, x = np.indices(shape)
    intensity, depth = [], []
    for row in rows:
        random = np.random.default_rng([number, row])
        angle = random.uniform(0, 2 * np.pi)
        depth.append((2000 + 700 / shape[1] * (x * np.cos(angle) + y * np.sin(angle))).astype(np.uint16))
        intensity.append((2e9 / depth[-1].astype(float) ** 2 + random.normal(0, 5, shape)).astype(np.uint16))
        intensity[-1][0, :2] = number, row
    return Rows(np.array(rows) / 10, {"intensity": intensity, "depth": depth})


def write_pairs(out, lengths=(50, 37, 3, 10), make=ramps, chunk_rows=4):
    """One recording a case; the last case is the test split."""
    cases, jobs = {}, []
    for number, length in enumerate(lengths):
        name = f"case {number}"
        cases[name] = Case(split="test" if number == len(lengths) - 1 else "train")
        recording = Recording(case=name, streams=("intensity", "depth"), rows=length, chunk_rows=chunk_rows)
        for shard in range(recording.shards):
            jobs.append(ShardJob(recording, shard, "", partial(make, number, recording.shard_span(shard))))
    return write_dataset(Draft(cases, [], jobs), str(out))


def scope(length, fps, rows):
    """Noise that reddens as the trial goes on, with a white square from its milestone on."""
    frames = np.random.default_rng([length, rows.start]).integers(0, 40, (len(rows), 16, 16, 3), np.uint8)
    frames[..., 0] += (200 * np.array(rows) / length).astype(np.uint8)[:, None, None]
    frames[np.array(rows) >= int(MILESTONE * length), 4:12, 4:12] = 255
    return Rows(np.array(rows) / fps, {"video": list(frames)})


def write_videos(out, lengths, fps=2, sensors=False):
    """One video a case, labelled before and after its milestone. The last case is the test split."""
    cases, labels, jobs = {}, [], []
    for number, length in enumerate(lengths):
        name, milestone = f"trial {number}", int(MILESTONE * length) / fps
        cases[name] = Case(split="test" if number == len(lengths) - 1 else "train")
        labels += [
            Interval(name, "", "", *each)
            for each in ((0, milestone, "before"), (milestone, length / fps, "then"))
        ]
        video = Recording(case=name, streams=("video",), rows=length, chunk_rows=32)
        jobs.append(ShardJob(video, 0, "", partial(scope, length, fps, range(length))))
        if sensors:
            table = video.model_copy(
                update={"kind": "sensors", "streams": ("sensors",), "details": {"channels": ["pedal"]}}
            )
            noise = np.random.default_rng(number).integers(0, 2, (length, 1)).astype(np.float32)
            jobs.append(ShardJob(table, 0, "", partial(Rows, np.arange(length) / fps, {"sensors": noise})))
    return write_dataset(Draft(cases, labels, jobs), str(out))
