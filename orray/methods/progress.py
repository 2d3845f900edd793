"""How much of the surgery remains? The simulator paper's pretext task, on whole videos.

A video passes through in windows. The recurrent state goes on from one to the next, and gradients stop
between them, so memory depends on the window and not on the video.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from orray.data.plan import Sampling
from orray.data.playlist import STREAMS
from orray.data.transforms import BOX_DRAWS, ViewConfig, colour_view, random_boxes, whole_boxes
from orray.methods.base import Batch, Setting
from orray.methods.pretext import Pretext, PretextConfig, full_precision
from orray.models.encoders import EncoderConfig
from orray.models.progress import Cell, ProgressDecoder
from orray.ops.collectives import whole_batch

DRAWS = BOX_DRAWS + 7  # A gain and an offset for each colour, and which frames get gradients.
PIECE_PIXELS = 1 << 19  # As the encoder sees them, which bounds the activations' memory.
PIECE_FRAMES = 64  # Bounds that of the stored frames, which may be far larger.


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
    window: PositiveInt = 1024
    """The most frames of a video in one step, which is how far back gradients go."""
    gradient_frames: PositiveInt = 64
    """Frames of a window whose gradients reach the encoder. They stand for the rest, without bias."""
    glance: NonNegativeFloat = 1
    """Weight of a second loss, on a guess from each frame alone, which keeps the encoder from idling."""
    tint: NonNegativeFloat = 0.1
    """Strength of the random change of colour that each window gets."""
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
        self.glance = nn.Linear(self.width, 1) if config.glance else None
        self.register_buffer("carried", self.decoder.blank(len(setting.lanes)), persistent=False)

    @property
    def piece(self) -> int:
        """Frames that go through the encoder at once, when no gradient is wanted."""
        return min(PIECE_FRAMES, max(1, PIECE_PIXELS // self.views.size**2))

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        inside, remaining = batch["remaining"].isfinite(), batch["remaining"].nan_to_num()
        lanes = [self._features(batch, lane, length) for lane, length in enumerate(inside.sum(1).tolist())]
        features = pad_sequence(lanes, batch_first=True)

        def error(guess: Tensor) -> Tensor:
            # Padding counts as zeros. A mean over the other frames would depend on how workers share them.
            return ((guess - remaining).abs() * inside).sum(1).mean() / self.config.window

        with full_precision(features):  # A state that counts time moves by less than bfloat16 resolves.
            guess, state = self.decoder(features, self.carried * ~batch["opens"][:, None])
            loss = mae = error(guess)
            if self.glance:
                loss = mae + self.config.glance * error(self.glance(features)[..., 0].sigmoid())
        self.carried = state.detach()
        return {"loss": loss, "error": mae, "inside": inside.sum(1).float().mean() / self.config.window}

    def _features(self, batch: Batch, lane: int, length: int) -> Tensor:
        """(length, width) for one lane. Only some frames pass gradients on, each for those around it too."""
        box, gain, offset, phase = batch["draws"][lane].split([BOX_DRAWS, 3, 3, 1])
        gain, offset = (self.config.tint * (2 * each - 1)[:, None, None] for each in (gain, offset))
        video, sizes = batch["video"][lane, :length], batch["size"][lane, :length]

        def encode(frames: Tensor | slice) -> Tensor:
            boxes = random_boxes(sizes[None, frames], box[None], self.views)
            views = self._views(video[None, frames], sizes[None, frames], boxes)
            return self._encode(torch.addcmul(offset, views, gain.exp()))

        if (count := self.config.gradient_frames) >= length:
            return encode(slice(None))
        with torch.no_grad():
            features = torch.cat([encode(slice(at, at + self.piece)) for at in range(0, length, self.piece)])
        some = (
            ((torch.arange(count, device=phase.device) + phase) * (length / count))
            .long()
            .clamp(max=length - 1)
        )
        live = encode(some)
        return features.index_add(0, some, live - live.detach(), alpha=length / count)

    def review(self, means: dict[str, Tensor], steps: int) -> dict[str, float]:
        return {"training_mae": (means["error"] / means["inside"]).item()}

    @torch.no_grad()
    def play(self, pieces: Iterable[Batch]) -> np.ndarray:
        """Remaining progress (T,) for the consecutive pieces (1, frames, ...) of one video."""
        state, guesses = self.decoder.blank(1), []
        for piece in pieces:
            guess, state = self.decoder(self.embed(piece)[None], state)
            guesses.append(guess[0])
        return torch.cat(guesses).cpu().numpy()

    def embed(self, batch: Batch) -> Tensor:
        """The encoder's features (N T, width), a frame at a time."""
        return self._encode(self._views(batch["video"], batch["size"], whole_boxes(batch["size"])))

    def _views(self, video: Tensor, sizes: Tensor, boxes: Tensor) -> Tensor:
        """(N T, 3, side, side)"""
        with full_precision(boxes):
            return colour_view(video, sizes, boxes, self.views.size).transpose(1, 2).flatten(0, 1)

    def _encode(self, views: Tensor) -> Tensor:
        # Never in training mode, where a batch norm would show each frame the ones that follow it.
        return self.encoder.eval()(views).float()

    def get_extra_state(self) -> Tensor:
        """The states of all workers' lanes, so that another number of workers can resume."""
        return whole_batch(self.carried, self.setting.lanes, self.setting.batch_size)

    def set_extra_state(self, state: Any) -> None:
        self.carried = state[:, :, self.setting.lanes.start : self.setting.lanes.stop].to(self.carried)
