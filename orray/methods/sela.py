"""SeLa: classify images by labels that Sinkhorn spreads equally over the dataset. Asano et al. 2020.

Intensity and depth are separate images to it.
"""

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from orray.data.augment import VIEW_DRAWS, augmented_views
from orray.data.plan import Sampling
from orray.data.transforms import ViewConfig
from orray.methods.base import Batch, Setting
from orray.methods.pretext import MODALITIES, Pretext, PretextConfig, accuracy, full_precision
from orray.models.encoders import EncoderConfig
from orray.ops.bank import Bank, check_room
from orray.ops.sinkhorn import sinkhorn

LEAST_EXPONENT = -600  # Of the kernel P^lambda, which float64 must hold along with its inverse.


class SelaConfig(PretextConfig):
    name: str = "sela"
    prototypes: int = Field(3000, ge=2)
    epsilon: float = Field(0.04, ge=0.01)  # One over the paper's lambda.
    iterations: PositiveInt = 100
    relabellings: PositiveInt = 100
    """Times that the dataset is labelled anew, most of them early in the run."""

    def sampling(self, views: ViewConfig) -> Sampling:
        return Sampling(MODALITIES, views.frames, views.stride, VIEW_DRAWS)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Sela:
        return Sela(self, encoder, views, setting)


def self_labels(scores: Tensor, epsilon: float, iterations: int) -> Tensor:
    """Equations 6 and 7: the likeliest labels (N) for class scores (N, K) that use all classes equally."""
    logs = F.log_softmax(scores.double(), dim=1).clamp_(min=LEAST_EXPONENT * epsilon)
    return sinkhorn(logs, epsilon, iterations).argmax(1)


class Sela(Pretext):
    labels: Tensor

    def __init__(
        self, config: SelaConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting
    ) -> None:
        super().__init__(encoder, views, setting)
        self.config, count = config, config.relabellings
        check_room(setting.samples, 2 * len(MODALITIES) * config.prototypes)  # Sinkhorn's table is float64.
        self.classifier = nn.Linear(self.width, config.prototypes)
        self.bank = Bank(len(MODALITIES), setting.samples, self.width, setting.lanes, setting.batch_size)
        shuffled = torch.randperm(len(MODALITIES) * setting.samples).view(len(MODALITIES), -1)
        self.register_buffer("labels", shuffled % config.prototypes)
        self.schedule = {round(setting.steps * (turn / count) ** 2) for turn in range(count)} - {0}

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        if step in self.schedule:
            self._relabel()
        features = self.encoder(augmented_views(batch, MODALITIES, batch["draws"], self.views))
        self.bank.write(batch["sample"], features.unflatten(0, (len(MODALITIES), -1)))
        scores, labels = self.classifier(features).float(), self.labels[:, batch["sample"]].flatten()
        return {"loss": F.cross_entropy(scores, labels), "accuracy": accuracy(scores, labels)}

    def phase(self, step: int) -> int | None:
        return None if step in self.schedule else 0

    @torch.no_grad()
    def _relabel(self) -> None:
        """From the bank rather than a pass over the dataset, which would take as long as the training."""
        with full_precision(self.labels):
            scores = self.classifier(self.bank.features[:, self.bank.seen].flatten(0, 1))
            labels = self_labels(scores, self.config.epsilon, self.config.iterations)
        self.labels[:, self.bank.seen] = labels.view(len(MODALITIES), -1)
