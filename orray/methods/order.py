"""In which order do these three clips belong? Xu et al. 2019, section 3."""

from itertools import combinations, permutations

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from orray.data.plan import Sampling
from orray.data.transforms import BOX_DRAWS, ViewConfig, modality_views, pick_frames, random_boxes
from orray.methods.base import Batch, Setting
from orray.methods.pretext import MODALITIES, Pretext, PretextConfig, accuracy
from orray.models.encoders import EncoderConfig

CLIPS = 3
ORDERS = list(permutations(range(CLIPS)))
PAIRS = list(combinations(range(CLIPS), 2))


def clip_spacing(frames: int) -> int:
    """From one clip's start to the next. Half a clip lies between, so that no two can simply be joined."""
    return frames + frames // 2


class OrderConfig(PretextConfig):
    name: str = "order"
    hidden: PositiveInt = 512
    dropout: float = Field(0.5, ge=0, lt=1)
    """Dropout before the classifier of orders."""

    takes = "clips"

    def sampling(self, views: ViewConfig) -> Sampling:
        frames = (CLIPS - 1) * clip_spacing(views.frames) + views.frames
        return Sampling(MODALITIES, frames, views.stride, 1 + CLIPS * BOX_DRAWS)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Order:
        return Order(self, encoder, views, setting)


class Order(Pretext):
    orders: Tensor
    is_steady = True

    def __init__(
        self, config: OrderConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting
    ) -> None:
        super().__init__(encoder, views, setting)
        self.relation = nn.Sequential(nn.Linear(2 * self.width, config.hidden), nn.ReLU())
        self.classifier = nn.Sequential(
            nn.Dropout(config.dropout), nn.Linear(len(PAIRS) * config.hidden, len(ORDERS))
        )
        self.register_buffer("orders", torch.tensor(ORDERS), persistent=False)

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        order = (batch["draws"][:, 0] * len(ORDERS)).long()
        starts = self.orders[order] * clip_spacing(self.views.frames)
        within = torch.arange(self.views.frames, device=order.device)
        views = []
        for start, draws in zip(starts.T, batch["draws"][:, 1:].split(BOX_DRAWS, dim=1), strict=True):
            clips = pick_frames(batch, MODALITIES, start[:, None] + within)
            boxes = random_boxes(clips["size"], draws, self.views)
            views.append(modality_views(clips, MODALITIES, boxes, self.views.size))
        features = self.encoder(torch.cat(views)).chunk(CLIPS)
        relations = [self.relation(torch.cat([features[i], features[j]], dim=1)) for i, j in PAIRS]
        scores, labels = self.classifier(torch.cat(relations, dim=1)).float(), order.repeat(len(MODALITIES))
        return {"loss": F.cross_entropy(scores, labels), "accuracy": accuracy(scores, labels)}
