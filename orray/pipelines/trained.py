"""`orray.load`: any run or bundle as a model that is ready to use; and the pretrained kind of model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from orray import storage
from orray.data.dataset import Dataset
from orray.data.plan import Sampling
from orray.data.reader import Arrays
from orray.engine import hardware
from orray.engine.feed import to_device
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.documents import CARD, CONFIG
from orray.methods.base import Setting
from orray.methods.pretext import MODALITIES
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.serving.bundle import Bundle
from orray.pipelines.serving.graphs import Graph, encoder_graph
from orray.pipelines.serving.model import Model

# Imported on use, so that no kind pays for another's libraries.
KINDS = {
    "encoder": "trained:Trained",
    "progress": "serving.progress:ProgressModel",
    "activity": "serving.activity:ActivityModel",
    "segmentation": "serving.masks:MaskModel",
    "action": "serving.actions:ActionModel",
    "hsmm": "serving.semi_markov:HsmmModel",
}


class Trained(Model):
    """A pretraining run's latest weights, whether it has finished or not."""

    kind = "encoder"
    # The rest serves training only, and its queues and banks hold embeddings of the training cases.
    kept: ClassVar[tuple[str, ...]] = ("encoder.", "depth_encoder.")

    @classmethod
    def pack(cls, run: Run) -> Bundle:
        state = run.chosen()
        return Bundle.of(cls.kind, run, state["method"], step=state["step"], epoch_steps=state["epoch_steps"])

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.config, self.step = bundle.config(PretrainConfig), bundle.card["step"]
        self.finished, self.streams = bundle.card["provenance"]["finished"], self.sampling.streams
        lanes = self.config.batch_size
        self.method = self.config.build(Setting(lanes, range(lanes), self.step, bundle.card["epoch_steps"]))
        missing = self.method.load_state_dict(bundle.state(), strict=False).missing_keys
        if lacking := [name for name in missing if name.startswith(self.kept)]:
            raise OrrayError(f"The model's weights do not fit its settings: they lack {lacking[0]}.")
        self.networks.append(self.method)

    def portable(self) -> Bundle:
        weights = {name: value for name, value in self.bundle.weights.items() if name.startswith(self.kept)}
        return replace(self.bundle, card=self.bundle.card | {"state": {}}, weights=weights)

    def graphs(self) -> Iterator[Graph]:
        for name, encoder in self.method.named_children():
            if name in ("encoder", "depth_encoder"):
                yield encoder_graph(encoder, self.config, name)

    def check(self, dataset: Dataset) -> None:
        raise OrrayError(
            "This model is only pretrained. Teach it with `orray finetune`, or use `orray embed`."
        )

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
        return self.method.embed(to_device(arrays, self.device)).cpu().numpy()


def load(model: storage.Location, device: hardware.DeviceName = "cpu") -> Any:
    """The Model of a run or of a bundle, in evaluation mode. Its class is one of KINDS."""
    run = Run(storage.resolve(model))
    if storage.exists(run.path(CARD)):
        bundle = Bundle.read(run.uri)
        if bundle.card["kind"] not in KINDS:
            raise OrrayError(f"{run.uri} holds a model of an unknown kind. Upgrade orray.")
    elif storage.exists(run.path(CONFIG)):
        bundle = _class_of(_kind_of(run, run.settings())).pack(run)
    else:
        raise OrrayError(f"{run.uri} is not a run directory or a bundle: it has no {CONFIG} and no {CARD}.")
    with torch.random.fork_rng(devices=[]):  # Networks are built with random weights.
        return _class_of(bundle.card["kind"])(bundle).to(device)


def load_pretrained(model: str) -> Trained:
    if not isinstance(trained := load(model), Trained):
        raise OrrayError(f"{model} is not a run of `orray pretrain`, the only kind that gives embeddings.")
    return trained


def _class_of(kind: str) -> type[Model]:
    return resolve_name(f"orray.pipelines.{KINDS[kind]}")


def _kind_of(run: Run, settings: Mapping[str, Any]) -> str:
    if (method := settings.get("method.name")) == "joints":
        raise OrrayError(
            f"{run.uri} is a model of tracked people, which gives no embeddings. "
            "Once fine-tuned, `orray predict` applies it."
        )
    if method:
        return "progress" if method == "progress" else "encoder"
    if not (kind := "hsmm" if "sensors.channels" in settings else settings.get("task")):
        raise OrrayError(
            f"{run.uri} holds no single model. Name a run of pretrain, finetune or hsmm, or a trial."
        )
    if settings["cross_validate"]:
        raise OrrayError(f"{run.uri} holds a model for each fold. Train one without --cross-validate.")
    if run.summary() is None:
        raise OrrayError(f"{run.uri} has not finished. Repeat the command that started it.")
    return kind
