"""An activity run's encoder, scaler and GRU."""

from collections.abc import Iterator

import numpy as np
import safetensors.torch
import torch

from orray import storage
from orray.data.channels import read_channels
from orray.data.dataset import Recording
from orray.data.labels import typical_period
from orray.data.reader import Arrays
from orray.data.timelines import Stream
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.predictions import Prediction
from orray.methods.timeline import Legend, TimelineClassifier
from orray.models.folding import settle
from orray.models.temporal import Scaler
from orray.pipelines.finetuning import features
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.finetuning.encoder_stage import ENCODER, PERIOD, PREFIX
from orray.pipelines.progress import say
from orray.pipelines.serving.bundle import Bundle
from orray.pipelines.serving.cases import Case, CaseReader
from orray.pipelines.serving.graphs import Graph, encoder_graph
from orray.pipelines.serving.live import Live
from orray.pipelines.serving.model import Model, blank_encoder, decided, lacking_channel
from orray.pipelines.serving.thumbnails import SHOWN, thumbnails


class ActivityModel(Model):
    kind = "activity"

    @classmethod
    def pack(cls, run: Run) -> Bundle:
        state = {f"timeline.{name}": value for name, value in run.chosen()["method"].items()}
        if FinetuneConfig.parse(run.settings()).image_inputs:
            state |= safetensors.torch.load(storage.read(run.path(ENCODER)))
        return Bundle.of(cls.kind, run, state, classes=state["timeline._extra_state"]["classes"])

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.config = config = bundle.config(FinetuneConfig)
        state, temporal, self.streams = bundle.state("timeline."), config.temporal, config.inputs
        legend = Legend(**state["_extra_state"])
        scaler = Scaler(sum(legend.widths), temporal.per_case, temporal.causal)
        self.timeline, self.channels = TimelineClassifier(temporal, legend, scaler), legend.channels
        self.timeline.load_state_dict(state)
        self.networks.append(self.timeline)
        if config.image_inputs:
            self.encoder = blank_encoder(config)[0]
            self.encoder.load_state_dict(bundle.state(PREFIX))
            self.networks.append(settle(self.encoder))

    def live(self, fps: float | None = None) -> Live:
        """For one case as it happens. `fps` is the camera's, if that is faster than those in training."""
        if not self.config.temporal.causal:
            raise OrrayError(
                "This model looks ahead, so it needs whole cases. Train with --temporal.causal true."
            )
        return Live(self, fps)

    def lack(self, case: Case) -> str | None:
        if self.config.image_inputs and not case.having(self.config.image_inputs):
            return f"recording with {' and '.join(self.config.image_inputs)}"
        return lacking_channel(case, self.channels)

    def apply(self, case: CaseReader, out: str | None) -> Iterator[Prediction]:
        temporal, images = self.config.temporal, self.config.image_inputs
        videos = case.having(images) if images else []
        cameras = [self._watch(case, video, turn) for video, turn in features.turns(temporal, videos)]
        sensors = case.having(["sensors"]) if self.channels else []
        tables = [read_channels(case.root, table, self.channels, temporal.clock) for table in sensors]
        apart = bool(videos) and not temporal.fuse
        for view in [slice(n, n + 1) for n in range(len(videos))] if apart else [slice(None)]:
            time, inputs = features.joined(temporal, cameras[view], tables)
            probabilities = self.timeline.predict(torch.from_numpy(inputs)).numpy()
            yield Prediction(
                case.name,
                videos[view][0].camera if apart else "",
                time,
                1 / temporal.rate,
                thumbnails=thumbnails(case, videos[view] or case.having([]), images or SHOWN),
                **decided(probabilities, np.isfinite(inputs).any(1)),
            )

    def embed(self, clips: Arrays) -> np.ndarray:
        return features.embed_batch(self.config, self.encoder, self.device, clips)

    def clip_offsets(self, period: float) -> np.ndarray:
        """For frames `period` seconds apart. A faster camera must not make clips briefer than in training."""
        faster = np.nan_to_num(self.bundle.weights[PERIOD].item() / period, nan=1, posinf=1)
        return features.clip_offsets(self.config) * max(1, round(faster))

    def check_pace(self, offsets: np.ndarray, period: float, whose: str, fix: str) -> None:
        """Say so if clips at these `offsets` show motion much faster or slower than those in training."""
        trained = self.bundle.weights[PERIOD].item()
        if len(offsets) > 1 and np.isfinite([period, trained]).all():
            stretch = np.ptp(offsets) * period / (np.ptp(features.clip_offsets(self.config)) * trained)
            if not 0.6 < stretch < 1.5:
                say(
                    f"{whose} has {1 / period:.3g} frames a second, and training had {1 / trained:.3g}, "
                    f"so its timeline may be wrong. {fix}"
                )

    def graphs(self) -> Iterator[Graph]:
        if self.config.image_inputs:
            yield encoder_graph(self.encoder, self.config)
        scaler = self.timeline.scaler

        def case(length: int) -> dict[str, torch.Tensor]:
            inputs = scaler.mean + scaler.spread * torch.randn(length, len(scaler.mean))
            return {"inputs": inputs.where(torch.rand_like(inputs) > 0.1, torch.nan)}

        axes = {"inputs": {0: "instants"}, "probabilities": {0: "instants"}}
        yield Graph("timeline", self.timeline, self.timeline.predict, case, axes, (9, 1, 2, 50, 1001))

    def _watch(self, case: CaseReader, video: Recording, turn: int) -> Stream:
        time = case.time(video)
        instants, latest = features.looks(self.config.temporal, time, turn, time[0])
        rows, repeats = np.unique(latest, return_inverse=True)
        offsets = self.clip_offsets(period := typical_period(time, np.inf))
        self.check_pace(offsets, period, f"Case {case.name!r}", "Check --fps and --frame-rate.")
        clips = (rows[:, None] + offsets).clip(0, video.rows - 1)
        limit = self.batch_frames(self.config.views.size)
        values = np.concatenate(case.each_batch(self.embed, video, clips, self.config.image_inputs, limit))
        return Stream(instants, values[repeats], (time[0], time[-1]))
