"""The default: each intensity view picks out the depth of the same moment among the batch, and back.

The two views differ in modality, crop, tone and, by a little, in time. The loss acts on the encoder's own
features: a projection head would take on the invariances, and leave a few-label classifier without them.
"""

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from orray.data.activities import TICK
from orray.data.augment import VIEW_DRAWS, augmented_views
from orray.data.plan import Sampling
from orray.data.transforms import ViewConfig, pick_frames
from orray.errors import OrrayError
from orray.methods.base import Batch, Setting
from orray.methods.pretext import (
    MODALITIES,
    Pretext,
    PretextConfig,
    effective_rank,
    full_precision,
)
from orray.models.encoders import EncoderConfig
from orray.ops.collectives import whole_batch
from orray.ops.infonce import info_nce

RANK_FEATURES = 256  # The effective rank is of this many at most, which keeps it cheap for wide encoders.
LEAST_AGREEMENT = 0.05  # Unrelated views have a mean cosine of 0.


class ContrastConfig(PretextConfig):
    name: str = "contrast"
    temperature: PositiveFloat = 0.35
    """Softmax temperature, tau."""
    nearby: float = Field(0.5, ge=0, le=3600)
    """Seconds within which a recording's frames count as the same moment."""
    collapse_patience: PositiveInt = 200
    """Steps in which samples cannot be told apart, after which the run stops."""

    def sampling(self, views: ViewConfig) -> Sampling:
        return Sampling(MODALITIES, views.frames, views.stride, len(MODALITIES) * VIEW_DRAWS, self.nearby)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Contrast:
        return Contrast(self, encoder, views, setting)


class Contrast(Pretext):
    def __init__(
        self, config: ContrastConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting
    ) -> None:
        super().__init__(encoder, views, setting)
        self.config, self.collapsed_steps, self.warmed_up = config, 0, False

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        self.warmed_up = self.phase(step)
        frames, lanes = self.views.frames, self.setting.lanes
        own = torch.arange(frames, device=batch["time"].device).expand(len(lanes), -1)
        # The plan counts in rows. Across a gap in the recording, its partner is not the same moment.
        apart = (batch["time"][:, -frames:] - batch["time"][:, :frames]).abs().amax(1, keepdim=True)
        partner = own + (apart <= self.config.nearby + TICK) * (batch["time"].shape[1] - frames)
        views = [
            augmented_views(pick_frames(batch, [stream], rows), [stream], draws, self.views)
            for stream, rows, draws in zip(
                MODALITIES, (own, partner), batch["draws"].split(VIEW_DRAWS, 1), strict=True
            )
        ]
        features = self.encoder(torch.cat(views)).float().unflatten(0, (len(views), -1))
        with full_precision(features):
            # Each modality is standardised by itself, so that the difference between them counts for nothing.
            features = whole_batch(features, lanes, self.setting.batch_size)
            variance, mean = torch.var_mean(features, dim=1, correction=0, keepdim=True)
            everyone = F.normalize((features - mean) * (variance + 1e-5).rsqrt(), dim=-1)
            z = everyone[:, lanes.start : lanes.stop]
            loss = info_nce(z, everyone.flip(0), lanes, self.config.temperature)
            return {"loss": loss} | _statistics(z.detach())

    def phase(self, step: int) -> bool:
        """Whether the rate is high enough by now for a lack of progress to count as collapse."""
        return step >= self.setting.steps / 10

    def review(self, means: dict[str, Tensor], steps: int) -> dict[str, float]:
        agreement = means["agreement"].item()
        stuck = self.warmed_up and agreement < LEAST_AGREEMENT
        self.collapsed_steps = self.collapsed_steps + steps if stuck else 0
        if self.collapsed_steps >= self.config.collapse_patience:
            raise OrrayError(
                f"Training has collapsed: for {self.collapsed_steps} steps intensity has not "
                "matched depth. Check that the frames differ, then lower --optimizer.lr and use a new --out."
            )
        return {"agreement": agreement, "effective_rank": effective_rank(means["moments"])}


def _statistics(z: Tensor) -> dict[str, Tensor]:
    some = z[..., :RANK_FEATURES].flatten(0, 1)
    return {"agreement": (z[0] * z[1]).sum(1).mean(), "moments": some.T @ some / len(some)}
