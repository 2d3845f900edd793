"""An action run's model of tracked people."""

from collections.abc import Iterator

import torch

from orray.data.body import tracked
from orray.data.dataset import Dataset
from orray.data.track_clips import unlabelled_clips
from orray.data.tracks import TrackReader, Tracks
from orray.engine.run import Run
from orray.evaluation.predictions import Prediction
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.recognition import Recogniser, restored
from orray.pipelines.serving.bundle import Bundle
from orray.pipelines.serving.cases import CaseReader
from orray.pipelines.serving.graphs import Graph
from orray.pipelines.serving.model import Model
from orray.pipelines.serving.thumbnails import thumbnails


class ActionModel(Model):
    kind = "action"

    @classmethod
    def pack(cls, run: Run) -> Bundle:
        state = run.chosen()["method"]
        return Bundle.of(cls.kind, run, state, classes=state["_extra_state"]["classes"])

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.config = bundle.config(FinetuneConfig)
        self.method = restored(self.config, bundle.state())
        self.body = self.method.encoder.embedding.body
        self.streams = tuple(self.body.streams)
        self.networks.append(self.method)

    def check(self, dataset: Dataset) -> None:
        self.body.check(dataset, tracked(dataset))

    def apply(self, case: CaseReader, out: str | None) -> Iterator[Prediction]:
        for person in case.having(self.streams):
            tracks = Tracks.open(case.root, self.config.body, self.body, [person])
            recogniser = Recogniser(self.method, TrackReader(tracks), self.classes)
            found = recogniser.timeline(0)
            yield Prediction(
                case.name,
                person.camera,
                found.time,
                1 / self.config.action.rate,
                person.person,
                found.prediction,
                found.confidence,
                place=found.place,
                clips=recogniser.clips(
                    unlabelled_clips(tracks, max(tracks.config.seconds, self.method.window))
                ),
                thumbnails=thumbnails(
                    case, [each for each in case.having([]) if each.camera == person.camera]
                ),
            )

    def graphs(self) -> Iterator[Graph]:
        shapes, frames = {"joints": (3,), "poses": (3, 3)}, self.config.body.frames

        def clips(count: int) -> dict[str, torch.Tensor]:
            return {
                name: torch.randn(count, frames, len(it), *shapes[name])
                for name, it in self.body.streams.items()
            }

        def classify(*streams: torch.Tensor) -> torch.Tensor:
            return self.method.predict(dict(zip(self.streams, streams, strict=True)))

        axes = {name: {0: "clips"} for name in (*self.streams, "probabilities")}
        yield Graph("actions", self.method, classify, clips, axes)
