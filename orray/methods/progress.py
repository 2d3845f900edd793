"""How much of the surgery remains? The simulator paper's pretext task, on whole videos.

A video passes through in windows. The recurrent state goes on from one to the next, and gradients stop
between them, so memory depends on the window and not on the video.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from orray.data.plan import Sampling
from orray.data.playlist import STREAMS
from orray.data.transforms import BOX_DRAWS, ViewConfig, colour_view, random_boxes, whole_boxes
from orray.methods.base import Batch, Setting
from orray.methods.pretext import Pretext, PretextConfig, full_precision
from orray.models.encoders import EncoderConfig
from orray.models.progress import Cell, ProgressDecoder
from orray.ops.collectives import whole_batch

DRAWS = BOX_DRAWS + 6  # A gain and an offset for each colour.


class ProgressConfig(PretextConfig):
    name: str = "progress"
    cell: Cell = "gru"
    """The recurrent decoder; none is the CNN-only baseline."""
    hidden: PositiveInt = 64
    """Width of the decoder and its head."""
    layers: int = Field(2, ge=1, le=8)
    """Recurrent layers."""
    rate: PositiveFloat = 2
    """Frames a second that the model sees."""
    window: PositiveInt = 32
    """Frames of each video in a step, which is how far back gradients go."""
    tint: NonNegativeFloat = 0.3
    """Strength of the change of colour that a video gets each time it is played."""
    folds: int = Field(0, ge=0, le=100)
    """Also train this many times without one fold of the cases, and take validation from those."""

    takes, track, streams, channels = "frames", "progress", STREAMS, 3

    @model_validator(mode="after")
    def _leaves_cases_to_train_on(self) -> Self:
        if self.folds == 1:
            raise ValueError("cross-validation takes at least 2 folds")
        return self

    def sampling(self, views: ViewConfig) -> Sampling:
        return Sampling(STREAMS, self.window, draws=DRAWS)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Progress:
        return Progress(self, encoder, views, setting)


class Progress(Pretext):
    carried: Tensor

    def __init__(
        self, config: ProgressConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting
    ) -> None:
        super().__init__(encoder, views, setting, config.channels)
        self.config = config
        self.decoder = ProgressDecoder(self.width, config.cell, config.hidden, config.layers)
        self.register_buffer("carried", self.decoder.blank(len(setting.lanes)), persistent=False)

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        box, gain, offset = batch["draws"].split([BOX_DRAWS, 3, 3], dim=1)
        views = self._views(batch, random_boxes(batch["size"], box, self.views))
        gain, offset = (self.config.tint * (2 * each - 1)[:, None, :, None, None] for each in (gain, offset))
        state = self.carried * ~batch["opens"][:, None]
        guess, state = self._guess(torch.addcmul(offset, views, gain.exp()), state)
        self.carried = state.detach()
        inside = batch["remaining"].isfinite()
        # Padding counts as zeros. A mean over the other frames would depend on how workers share them.
        loss = (F.l1_loss(guess, batch["remaining"].nan_to_num(), reduction="none") * inside).mean()
        return {"loss": loss, "error": loss, "inside": inside.float().mean()}

    def review(self, means: dict[str, Tensor], steps: int) -> dict[str, float]:
        return {"training_mae": (means["error"] / means["inside"]).item()}

    @torch.no_grad()
    def play(self, pieces: Iterator[Batch]) -> np.ndarray:
        """Remaining progress (T,) for the consecutive pieces (1, frames, ...) of one video."""
        state, guesses = self.decoder.blank(1), []
        for piece in pieces:
            guess, state = self._guess(self._views(piece, whole_boxes(piece["size"])), state)
            guesses.append(guess[0])
        return torch.cat(guesses).cpu().numpy()

    def embed(self, batch: Batch) -> Tensor:
        """The encoder's features (N T, width), a frame at a time."""
        return self.encoder(self._views(batch, whole_boxes(batch["size"])).flatten(0, 1))

    def _views(self, batch: Batch, boxes: Tensor) -> Tensor:
        """(N, T, 3, side, side)"""
        with full_precision(boxes):
            return colour_view(batch["video"], batch["size"], boxes, self.views.size).transpose(1, 2)

    def _guess(self, views: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        # Never in training mode, where a batch norm would show each frame the ones that follow it.
        features = self.encoder.eval()(views.flatten(0, 1)).unflatten(0, views.shape[:2])
        with full_precision(features):  # A state that counts time moves by less than bfloat16 resolves.
            return self.decoder(features.float(), state)

    def get_extra_state(self) -> Tensor:
        """The states of all workers' lanes, so that another number of workers can resume."""
        return whole_batch(self.carried, self.setting.lanes, self.setting.batch_size)

    def set_extra_state(self, state: Any) -> None:
        self.carried = state[:, :, self.setting.lanes.start : self.setting.lanes.stop].to(self.carried)
