"""What every kind of model does: it is made from a bundle, and predicts a case at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from orray import storage
from orray.data.dataset import Dataset
from orray.engine import hardware
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.predictions import Prediction
from orray.models.encoders import build_encoder
from orray.models.norms import use_group_norm
from orray.pipelines.progress import say
from orray.pipelines.serving.bundle import Bundle
from orray.pipelines.serving.cases import Case, CaseReader
from orray.pipelines.training import RunConfig

if TYPE_CHECKING:
    from orray.pipelines.serving.graphs import Graph
    from orray.pipelines.serving.source import Source

# Of one stream as the encoder sees it. It bounds the activations' memory.
BATCH_PIXELS = {"cpu": 1 << 19, "cuda": 1 << 22}


class Model:
    """It takes cases that have `streams`, and `networks` are all that moves to a device."""

    kind: ClassVar[str]
    streams: tuple[str, ...]

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.classes = bundle, list[str](bundle.card["classes"])
        self.networks, self.device = nn.ModuleList(), torch.device("cpu")
        self.parts: dict[str, Model] = {}

    @classmethod
    def pack(cls, run: Run) -> Bundle:
        raise NotImplementedError

    def portable(self) -> Bundle:
        """What an export holds."""
        return replace(self.bundle, parts={name: part.portable() for name, part in self.parts.items()})

    def graphs(self) -> Iterator[Graph]:
        """Its networks, as ONNX gets them."""
        return iter(())

    def to(self, device: hardware.DeviceName) -> Self:
        self.device = hardware.local_device(device)
        hardware.place(self.networks.eval(), self.device)
        for part in self.parts.values():
            part.to(device)
        return self

    def predict(self, data: storage.Location, **flags: Any) -> list[Prediction]:
        """For a dataset or raw files, in this process, with nothing written. `flags` are those of ingest."""
        from orray.pipelines.ingest_config import parse_flags
        from orray.pipelines.serving.source import RawConfig

        source = self.open(storage.resolve(data), parse_flags(RawConfig, flags).model_dump(exclude_none=True))
        return [prediction for case in source.cases for prediction in self.run(case)]

    def open(self, uri: str, flags: dict[str, Any]) -> Source:
        """The cases that this model can take."""
        from orray.pipelines.serving.source import Source  # Not every model's user needs all the readers.

        source = Source.open(uri, flags, self.bundle.card["ingest"], self.streams)
        self.check(source.dataset)
        if not self.bundle.card["provenance"]["finished"]:
            say("This model's run is unfinished. For raw files, give the flags of its ingest: it lacks them.")
        lacks = {case.name: lack for case in source.cases if (lack := self.lack(case))}
        for name, lack in list(lacks.items())[:1]:
            if len(lacks) == len(source.cases):
                raise OrrayError(f"This model takes no case of {uri}. For one, {name!r} has no {lack}.")
            say(f"Leaving out {len(lacks)} case(s), such as {name!r}, which has no {lack}.")
        return Source(
            source.dataset, [case for case in source.cases if case.name not in lacks], source.inputs
        )

    def check(self, dataset: Dataset) -> None:
        """Refuse data that does not fit."""

    def lack(self, case: Case) -> str | None:
        """What keeps a case from being predicted."""
        return None if case.having(self.streams) else f"recording with {' and '.join(self.streams)}"

    def run(self, case: Case, out: str | None = None) -> list[Prediction]:
        """What is too large to return goes under `out`, if that is given."""
        with case.opened() as reader:
            return list(self.apply(reader, out))

    def apply(self, case: CaseReader, out: str | None) -> Iterator[Prediction]:
        raise NotImplementedError

    def batch_frames(self, side: int) -> int:
        return BATCH_PIXELS[self.device.type] // side**2


def blank_encoder(config: RunConfig) -> tuple[nn.Module, int]:
    encoder, width = build_encoder(config.encoder.name, config.views.size, config.channels)
    if config.encoder.norm == "group":
        use_group_norm(encoder)
    return encoder.eval(), width


def lacking_channel(case: Case, channels: tuple[str, ...]) -> str | None:
    """A model copes with a missing channel as with one that drops out, but not with all missing."""
    present = {name for table in case.having(["sensors"]) for name in table.details["channels"]}
    if channels and present.isdisjoint(channels):
        return f"sensor channel such as {channels[0]!r}"
    if absent := [name for name in channels if name not in present]:
        say(f"Case {case.name!r} lacks {len(absent)} of the model's channels, such as {absent[0]!r}.")
    return None


def decided(probabilities: np.ndarray, seen: np.ndarray, path: np.ndarray | None = None) -> dict[str, Any]:
    """The fields of a Prediction, from (T, classes). The `path` (T,) is by default the likeliest classes."""
    labels = probabilities.argmax(1) if path is None else path
    probabilities = np.where(seen[:, None], probabilities, np.float32("nan"))
    confidence = probabilities[np.arange(len(labels)), labels]
    return {"labels": np.where(seen, labels, -1), "confidence": confidence, "probabilities": probabilities}
