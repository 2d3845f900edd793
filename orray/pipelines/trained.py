"""`orray.load`: a run's latest weights, ready to use."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from orray import storage
from orray.data.plan import Sampling
from orray.data.reader import Arrays
from orray.engine import hardware
from orray.engine.feed import to_device
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.methods.base import Method, Setting
from orray.methods.pretext import MODALITIES
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.start import learns_from_tracks


@dataclass(frozen=True)
class Trained:
    config: PretrainConfig
    step: int
    method: Method

    @property
    def encoder(self) -> nn.Module:
        return self.method.encoder

    @property
    def sampling(self) -> Sampling:
        return self.config.whole_samples

    def embed(self, intensity: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Features (N, width) of raw frames (N, H, W) or clips (N, T, H, W), with depth in millimetres."""
        if self.sampling.streams != MODALITIES:
            raise OrrayError(f"This model takes {' and '.join(self.sampling.streams)}. Use `orray embed`.")
        intensity, depth = np.asarray(intensity, np.float32), np.asarray(depth, np.float32)
        if not (np.isfinite(intensity) & (intensity >= 0)).all():
            raise OrrayError("Intensity must be as the camera gave it: finite, and not negative.")
        rank = 3 if self.sampling.frames == 1 else 4
        if intensity.shape != depth.shape or depth.ndim != rank:
            shape = "(N, H, W)" if rank == 3 else "(N, T, H, W)"
            raise OrrayError(
                f"This model embeds two arrays {shape}, not {intensity.shape} and {depth.shape}."
            )
        count, size = len(depth), depth.shape[-2:]
        depth = np.where(np.isfinite(depth) & (depth != 65535), depth, 0).reshape(count, -1, *size)
        sizes = np.broadcast_to(size, (*depth.shape[:2], 2))
        return self.embed_batch({"intensity": intensity.reshape(depth.shape), "depth": depth, "size": sizes})

    @torch.no_grad()
    def embed_batch(self, arrays: Arrays) -> np.ndarray:
        return self.method.embed(to_device(arrays, next(self.method.parameters()).device)).cpu().numpy()


def load(model: storage.Location, device: hardware.DeviceName = "cpu") -> Trained:
    """The model in a run directory, finished or not, in evaluation mode."""
    run = Run(storage.resolve(model))
    if learns_from_tracks(settings := run.settings()):
        raise OrrayError(
            f"{run.uri} is a model of tracked people, which gives no embeddings. "
            "Once fine-tuned, `orray predict` applies it."
        )
    if "method.name" not in settings:
        raise OrrayError(f"{run.uri} is not a run of `orray pretrain`, the only kind that gives embeddings.")
    config = PretrainConfig.parse(settings)
    state = run.chosen()
    method = config.build(
        Setting(config.batch_size, range(config.batch_size), state["step"], state["epoch_steps"])
    )
    method.load_state_dict(state["method"])
    hardware.place(method, hardware.local_device(device))
    return Trained(config, state["step"], method.eval())
