"""What the objectives that need no labels have in common."""

from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.config import Config
from orray.data.plan import Sampling
from orray.data.transforms import ViewConfig, modality_views, whole_boxes
from orray.methods.base import Batch, Method, Setting
from orray.models.encoders import EncoderConfig, build_encoder
from orray.models.norms import use_group_norm

MODALITIES = ("intensity", "depth")


class Pretext(Method):
    """One encoder for intensity and depth, and whatever the objective puts on top of it."""

    def __init__(
        self, encoder: EncoderConfig, views: ViewConfig, setting: Setting, channels: int = 1
    ) -> None:
        super().__init__()
        self.views, self.setting = views, setting
        self.encoder, self.width = build_encoder(encoder.name, views.size, channels)

    def trunks(self) -> list[nn.Module]:
        return [self.encoder]

    def start_from(self, encoder: nn.Module) -> None:
        self.encoder.load_state_dict(encoder.state_dict())

    def whole_views(self, batch: Batch) -> Tensor:
        return modality_views(batch, MODALITIES, whole_boxes(batch["size"]), self.views.size)

    def embed(self, batch: Batch) -> Tensor:
        return torch.cat(self.encoder(self.whole_views(batch)).chunk(len(MODALITIES)), dim=1)


class PretextConfig(Config):
    name: str

    takes: ClassVar[Literal["frames", "clips"] | None] = None  # None for either.
    track: ClassVar[str] = "tof"  # Tells the pipeline how to gather its batches.
    streams: ClassVar[tuple[str, ...]] = MODALITIES
    channels: ClassVar[int] = 1  # Of the encoder's input.

    def sampling(self, views: ViewConfig) -> Sampling:
        raise NotImplementedError

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Pretext:
        raise NotImplementedError

    def build(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Pretext:
        method = self.method(encoder, views, setting)
        if encoder.norm == "group":
            use_group_norm(method)
        return method


class Projector(nn.Sequential):
    """Features (groups N, width) to unit vectors (groups, N, projection), in float32."""

    def __init__(self, width: int, hidden: int, projection: int) -> None:
        super().__init__(
            nn.Linear(width, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, projection),
        )

    def project(self, features: Tensor, groups: int) -> Tensor:
        # One modality at a time. Given both, the batch norm is content with the difference between
        # them, and all samples of a modality may fall on one point.
        return F.normalize(torch.stack([self(group) for group in features.chunk(groups)]).float(), dim=-1)


def full_precision(like: Tensor) -> torch.autocast:
    """For losses: dividing by a temperature magnifies the rounding of half precision."""
    return torch.autocast(like.device.type, enabled=False)


def accuracy(scores: Tensor, labels: Tensor) -> Tensor:
    return (scores.argmax(-1) == labels).float().mean()


def perplexity(weights: Tensor) -> float:
    """How many equal weights would have this entropy."""
    return torch.special.entr(weights / weights.sum()).sum().exp().item()


def effective_rank(moments: Tensor) -> float:
    """The directions that embeddings use, from the mean of their outer products."""
    return perplexity(torch.linalg.eigvalsh(moments).clamp(min=0).sqrt())
