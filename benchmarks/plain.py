"""Trained models as a plain PyTorch script would run them on image files."""

from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import orray
from benchmarks.files import frames_of
from orray.data.transforms import whole_boxes
from orray.methods.clips import joined_features
from orray.methods.pretext import MODALITIES
from orray.methods.segmentation import Segmentation
from orray.pipelines.finetuning.features import looks
from orray.pipelines.serving.model import blank_encoder


def as_trained(model):
    """The network as PyTorch builds it: with its batch norms, and channels first."""
    config, (encoder, width) = model.config, blank_encoder(model.config)
    if model.kind != "segmentation":
        encoder.load_state_dict(model.bundle.state("encoder."))
        return encoder
    network = Segmentation((encoder, width), config.inputs, len(model.classes), config.views, True)
    network.load_state_dict(model.bundle.state())
    return network.eval()


def shrunk(grey, deep):
    """Two images as arrays of the size that ingest stores."""
    size = [round(side * min(1, 256 / min(grey.size))) for side in grey.size]
    deep = np.array(deep.resize(size, Image.Resampling.NEAREST))
    return np.array(grey.resize(size, Image.Resampling.BOX)), np.where(deep == 65535, 0, deep)


def as_batch(clip):
    """One sample, from a list of pairs of arrays."""
    intensity, depth = (torch.from_numpy(np.stack(stream))[None] for stream in zip(*clip, strict=True))
    return {"intensity": intensity, "depth": depth, "size": torch.tensor([[depth.shape[2:]] * len(clip)])}


@torch.no_grad()
def features(encoder, batch, side):
    return joined_features(encoder, batch, MODALITIES, whole_boxes(batch["size"]), side)


def predict(run, manifest, out):
    """Write each case's masks or timeline, opening only the frames that the model looks at."""
    model = orray.load(run)
    network, write = as_trained(model), _masks if model.kind == "segmentation" else _timeline
    for case, rows in groupby(frames_of(manifest), lambda frame: frame["case"]):
        (folder := Path(out, case)).mkdir(parents=True)
        write(model, network, list(rows), folder)
    return out


def _read(frame):
    return shrunk(Image.open(frame["intensity"]).convert("L"), Image.open(frame["depth"]))


def _masks(_, network, frames, folder):
    for number, frame in enumerate(frames):
        Image.fromarray(next(network.predict(as_batch([_read(frame)])))).save(folder / f"{number:06d}.png")


def _timeline(model, encoder, frames, folder):
    config, times = model.config, np.array([float(frame["time"]) for frame in frames])
    instants, rows = looks(config.temporal, times, 0, times[0])
    rows, repeats = np.unique(rows, return_inverse=True)
    clips = (rows[:, None] + model.clip_offsets(times[1] - times[0])).clip(0, len(frames) - 1)
    read = lru_cache(64)(lambda row: _read(frames[row]))  # Clips overlap.
    found = torch.cat([features(encoder, as_batch([*map(read, clip)]), config.views.size) for clip in clips])
    clock = config.temporal.clock
    held = clock.hold(
        instants, found[repeats].numpy(), clock.between(times[0], times[-1]), config.temporal.hop - 1
    )
    np.save(f"{folder}.npy", model.timeline.predict(torch.from_numpy(held)).argmax(1).numpy())
