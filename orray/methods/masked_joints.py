"""Pretraining on tracked people: hide joints for stretches of time, and reconstruct the whole clip."""

from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from orray.data.body import Body
from orray.data.distortions import DistortionConfig
from orray.methods.base import Batch, Method
from orray.methods.pretext import PretextConfig
from orray.models.motion import MotionEncoder

STRETCHES = 8  # Of a clip. A joint is hidden for a whole one, or its neighbours in time would give it away.


class MaskedJointsConfig(PretextConfig):
    name: Literal["joints"] = "joints"
    hidden_share: float = Field(0.5, gt=0, lt=1)
    """Share of the joints and stretches of time that is hidden."""

    track: ClassVar[str] = "mesh"


def mask_draws(body: Body) -> int:
    return STRETCHES * max(map(len, body.streams.values()))


class MaskedJoints(Method):
    """Each member of the encoder has a linear decoder, from a token to the frames that it covers."""

    encoder: MotionEncoder
    is_steady = True

    def __init__(
        self, encoder: MotionEncoder, config: MaskedJointsConfig, distortion: DistortionConfig
    ) -> None:
        super().__init__()
        self.encoder, self.config, self.distortion = encoder, config, distortion
        size = encoder.embedding.size
        self.decoders = nn.ModuleList(
            nn.Linear(member.width, member.stride * size) for member in encoder.networks
        )

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        embedding, draws = self.encoder.embedding, batch["draws"]
        frames = embedding(batch, self.distortion)
        count, length, size = frames.shape
        chances = draws[:, : mask_draws(embedding.body)].view(count, STRETCHES, -1)
        hidden = chances < self.config.hidden_share
        stretch = torch.arange(length, device=draws.device) * STRETCHES // length
        hidden = hidden[:, stretch][..., embedding.part]
        shown, losses = frames.masked_fill(hidden, 0), []
        for member, decoder in zip(self.encoder.networks, self.decoders, strict=True):
            guess = decoder(member(shown)).view(count, -1, size)[:, :length].float()
            losses.append(F.smooth_l1_loss(guess, frames))
        return {"loss": torch.stack(losses).mean()}
