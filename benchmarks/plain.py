"""Trained models as a tuned PyTorch script would run them on image files."""

from concurrent.futures import ThreadPoolExecutor
from itertools import batched, groupby
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import orray
from benchmarks.files import frames_of
from orray.data.transforms import whole_boxes
from orray.engine.hardware import place
from orray.methods.clips import joined_features
from orray.methods.pretext import MODALITIES
from orray.methods.segmentation import Segmentation
from orray.pipelines.finetuning.features import looks
from orray.pipelines.serving.model import blank_encoder

BATCH = 16


def as_trained(model):
    """The network as PyTorch builds it, with its batch norms, and channels-last."""
    config, (network, width) = model.config, blank_encoder(model.config)
    if model.kind == "segmentation":
        network = Segmentation((network, width), config.inputs, len(model.classes), config.views, True)
    network.load_state_dict(model.bundle.state("" if model.kind == "segmentation" else "encoder."))
    place(network, torch.device("cpu"))
    return network.eval()


def shrunk(grey, deep):
    """Two images as arrays of the size that ingest stores."""
    size = [round(side * min(1, 256 / min(grey.size))) for side in grey.size]
    deep = np.array(deep.resize(size, Image.Resampling.NEAREST))
    return np.array(grey.resize(size, Image.Resampling.BOX)), np.where(deep == 65535, 0, deep)


def as_batch(clips):
    """From a list of samples, each a list of pairs of arrays."""
    intensity, depth = (
        torch.from_numpy(np.array([[pair[stream] for pair in clip] for clip in clips])) for stream in (0, 1)
    )
    sizes = torch.tensor(depth.shape[2:]).expand(*depth.shape[:2], 2)
    return {"intensity": intensity, "depth": depth, "size": sizes}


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
    grey = Image.open(frame["intensity"])
    grey.draft("L", grey.size)  # JPEG straight to grey.
    return shrunk(grey.convert("L"), Image.open(frame["depth"]))


def _batches(frames, clips):
    """Of clips of rows. Each batch's frames are decoded once, on all cores."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for some in batched(clips, BATCH, strict=False):
            rows = np.unique(some).tolist()
            read = dict(zip(rows, pool.map(_read, (frames[row] for row in rows)), strict=True))
            yield as_batch([[read[row] for row in clip] for clip in some])


def _masks(_, network, frames, folder):
    batches = _batches(frames, np.arange(len(frames))[:, None])
    for number, mask in enumerate(mask for batch in batches for mask in network.predict(batch)):
        Image.fromarray(mask).save(folder / f"{number:06d}.png")


def _timeline(model, encoder, frames, folder):
    config, times = model.config, np.array([float(frame["time"]) for frame in frames])
    instants, rows = looks(config.temporal, times, 0, times[0])
    rows, repeats = np.unique(rows, return_inverse=True)
    clips = (rows[:, None] + model.clip_offsets(times[1] - times[0])).clip(0, len(frames) - 1)
    found = torch.cat([features(encoder, batch, config.views.size) for batch in _batches(frames, clips)])
    clock = config.temporal.clock
    held = clock.hold(
        instants, found[repeats].numpy(), clock.between(times[0], times[-1]), config.temporal.hop - 1
    )
    np.save(f"{folder}.npy", model.timeline.predict(torch.from_numpy(held)).argmax(1).numpy())
