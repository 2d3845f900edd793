"""A progress run's encoder and decoder."""

from collections.abc import Iterator

import numpy as np
import torch

from orray.data.labels import MAX_GAP_PERIODS, typical_period
from orray.data.playlist import STREAMS, Video
from orray.evaluation.predictions import Prediction
from orray.methods.progress import Progress
from orray.pipelines.serving.cases import CaseReader, stacked
from orray.pipelines.serving.graphs import Graph
from orray.pipelines.serving.live import conformed
from orray.pipelines.serving.thumbnails import thumbnails
from orray.pipelines.trained import Trained

MAX_GAP = 2  # Seconds for which a frame stands in for missing ones.


class ProgressModel(Trained):
    kind = "progress"
    kept = ("encoder.", "decoder.")
    method: Progress

    def check(self, dataset: object) -> None:
        """Unlike other pretrained models, it has something to predict."""

    def live(self) -> LiveProgress:
        """For one video as it happens."""
        return LiveProgress(self)

    def apply(self, case: CaseReader, out: str | None) -> Iterator[Prediction]:
        rate, limit = self.method.config.rate, self.batch_frames(self.config.views.size)
        for recording in case.having(STREAMS):
            video, time = Video.of(case.root, recording, rate), case.time(recording)
            rows, repeats = np.unique(video.rows(), return_inverse=True)
            features = np.concatenate(
                case.each_batch(self.embed_batch, recording, rows[:, None], STREAMS, limit)
            )
            remaining = self.decode(features[repeats], self.method.decoder.blank(1))[0]
            reach = max(MAX_GAP, MAX_GAP_PERIODS * typical_period(time, 0))
            remaining[video.time - time[rows[repeats]] > reach] = np.nan
            shown = thumbnails(case, [recording])
            yield Prediction(
                case.name, recording.camera, video.time, 1 / rate, remaining=remaining, thumbnails=shown
            )

    @torch.no_grad()
    def decode(self, features: np.ndarray, state: torch.Tensor) -> tuple[np.ndarray, torch.Tensor]:
        """Remaining progress (T,) from features (T, width), and the state after them."""
        remaining, state = self.method.decoder(torch.from_numpy(features).to(self.device)[None], state)
        return remaining[0].cpu().numpy(), state

    def graphs(self) -> Iterator[Graph]:
        yield from super().graphs()
        decoder = self.method.decoder

        def video(length: int) -> dict[str, torch.Tensor]:
            state = {"state": torch.rand_like(decoder.blank(1))} if decoder.recurrent else {}
            return {"features": torch.rand(1, length, self.method.width)} | state

        def decode(features: torch.Tensor, state: torch.Tensor | None = None) -> tuple[torch.Tensor, ...]:
            return decoder(features, state)[: 2 if decoder.recurrent else 1]

        axes = {"features": {1: "frames"}, "remaining": {1: "frames"}}
        axes |= {"next_state": {}} if decoder.recurrent else {}
        yield Graph("progress", decoder, decode, video, axes, (9, 1, 2, 50, 1001))


class LiveProgress:
    def __init__(self, model: ProgressModel) -> None:
        self._model, self._state = model, model.method.decoder.blank(1)

    def step(self, video: np.ndarray) -> float:
        """The share that remains, after one more frame (H, W, 3). They come at the model's rate."""
        frame = conformed({"video": video}, self._model.bundle.card["ingest"])["video"]
        features = self._model.embed_batch(
            {name: it[None] for name, it in stacked({"video": [frame]}).items()}
        )
        remaining, self._state = self._model.decode(features, self._state)
        return remaining.item()
