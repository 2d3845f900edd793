"""A class for each pixel: DeepLab-v2 under cross-entropy, as in the ToF paper's section 4.3."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.data.transforms import ViewConfig, modality_views, random_boxes, resize_nearest, whole_boxes
from orray.evaluation.masks import IGNORE
from orray.methods.base import Batch, Method
from orray.models.deeplab import attach_aspp, feature_map


def pixel_loss(scores: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy of scores (N, classes, H, W) against masks (N, H, W), without the ignored pixels.

    Each frame is averaged by itself, so that the loss does not depend on how workers share a batch.
    """
    losses = F.cross_entropy(scores, truth, ignore_index=IGNORE, reduction="none")
    return (losses.sum((1, 2)) / (truth != IGNORE).sum((1, 2)).clamp(min=1)).mean()


class Segmentation(Method):
    is_steady = True

    def __init__(
        self,
        encoder: tuple[nn.Module, int],
        inputs: tuple[str, ...],
        classes: int,
        views: ViewConfig,
        frozen: bool,
    ) -> None:
        super().__init__()
        self.inputs, self.views, self.keeps_encoder = inputs, views, frozen
        self.encoder, width = encoder
        self.encoder.requires_grad_(not frozen)
        self.head = attach_aspp(self.encoder, width, len(inputs), classes)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.train(mode and not self.keeps_encoder)  # Frozen includes the norms' statistics.
        return self

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        boxes, side = random_boxes(batch["size"], batch["draws"], self.views), self.views.size
        truth = resize_nearest(batch["mask"], batch["size"], boxes, side)[:, 0].long()
        return {"loss": pixel_loss(_enlarged(self.scores(batch, boxes), (side, side)), truth)}

    def trunks(self) -> list[nn.Module]:
        """The encoder's layers, as the encoder itself would pool."""
        return [layer for layer in self.encoder.children() if isinstance(layer, nn.Sequential)]

    def scores(self, batch: Batch, boxes: Tensor) -> Tensor:
        """(N, classes, h, w), at the encoder's output stride."""
        views = modality_views(batch, self.inputs, boxes, self.views.size)
        return self.head(feature_map(self.encoder, views))

    @torch.no_grad()
    def predict(self, batch: Batch) -> Iterator[np.ndarray]:
        """The classes (H, W) of each whole frame, at its own size."""
        scores = self.scores(batch, whole_boxes(batch["size"]))
        for frame, size in zip(scores.split(1), batch["size"][:, 0].tolist(), strict=True):
            yield _enlarged(frame, size)[0].max(0).indices.byte().cpu().numpy()


def _enlarged(scores: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(scores, size, mode="bilinear")
