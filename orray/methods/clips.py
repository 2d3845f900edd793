"""The activity in a clip or a frame: how the ToF paper's section 4.2 fine-tunes its encoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.data.activities import UNLABELLED
from orray.data.transforms import ViewConfig, modality_views, random_boxes
from orray.methods.base import Batch, Method


def joined_features(
    encoder: nn.Module, batch: Batch, streams: Sequence[str], boxes: Tensor, side: int
) -> Tensor:
    """Each of S streams through the one encoder, side by side: (N, S width)."""
    return torch.cat(encoder(modality_views(batch, streams, boxes, side)).chunk(len(streams)), dim=1)


class ClipClassifier(Method):
    is_steady = True

    def __init__(
        self,
        encoder: nn.Module,
        width: int,
        streams: Sequence[str],
        views: ViewConfig,
        classes: Sequence[str],
    ) -> None:
        super().__init__()
        self.encoder, self.streams, self.views, self.classes = encoder, streams, views, list(classes)
        self.classifier = nn.Linear(width * len(streams), len(classes))
        # From zero, so that a random classifier's gradients do not wash out pretrained features.
        nn.init.zeros_(self.classifier.weight)

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        boxes = random_boxes(batch["size"], batch["draws"], self.views)
        scores = self.classifier(joined_features(self.encoder, batch, self.streams, boxes, self.views.size))
        label = batch["label"]
        # Unlabelled clips count as zeros. A mean over the others would depend on how workers share them.
        losses = F.cross_entropy(scores.float(), label, ignore_index=UNLABELLED, reduction="none")
        return {
            "loss": losses.mean(),
            "right": (scores.argmax(1) == label).float().mean(),
            "labelled": (label != UNLABELLED).float().mean(),
        }

    def trunks(self) -> list[nn.Module]:
        return [self.encoder]

    def review(self, means: dict[str, Tensor], steps: int) -> dict[str, float]:
        return {"accuracy": (means["right"] / means["labelled"]).item()} if means["labelled"] else {}

    def get_extra_state(self) -> dict[str, list[str]]:
        return {"classes": self.classes}

    def set_extra_state(self, state: dict[str, list[str]]) -> None:
        self.classes = state["classes"]
