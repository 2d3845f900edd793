"""DeepCluster-v2: predict the k-means cluster of an image's last embedding. Caron et al. 2020, appendix D.

Intensity and depth are separate images to it.
"""

import math

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from orray.data.augment import VIEW_DRAWS, augmented_views
from orray.data.plan import Sampling
from orray.data.transforms import ViewConfig
from orray.methods.base import Batch, Setting
from orray.methods.pretext import MODALITIES, Pretext, PretextConfig, Projector, accuracy, full_precision
from orray.models.encoders import EncoderConfig
from orray.ops.bank import Bank
from orray.ops.kmeans import nearest, spherical_kmeans

CROPS = 2


class DeepClusterConfig(PretextConfig):
    name: str = "deepcluster"
    prototypes: int = Field(3000, ge=2)
    heads: PositiveInt = 3
    """Independent clusterings."""
    iterations: PositiveInt = 10
    temperature: PositiveFloat = 0.1
    hidden: PositiveInt = 2048
    projection: PositiveInt = 128

    def sampling(self, views: ViewConfig) -> Sampling:
        return Sampling(MODALITIES, views.frames, views.stride, CROPS * VIEW_DRAWS)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> DeepCluster:
        return DeepCluster(self, encoder, views, setting)


class DeepCluster(Pretext):
    centroids: Tensor

    def __init__(
        self, config: DeepClusterConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting
    ) -> None:
        super().__init__(encoder, views, setting)
        self.config = config
        self.head = Projector(self.width, config.hidden, config.projection)
        self.bank = Bank(
            len(MODALITIES), setting.samples, config.projection, setting.lanes, setting.batch_size
        )
        self.register_buffer("centroids", torch.zeros(config.heads, config.prototypes, config.projection))
        self.interval = math.ceil(min(setting.steps_per_epoch, setting.steps / 10))

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        crops = [
            augmented_views(batch, MODALITIES, draws, self.views)
            for draws in batch["draws"].split(VIEW_DRAWS, dim=1)
        ]
        z = self.head.project(self.encoder(torch.cat(crops)), CROPS * len(MODALITIES))
        with full_precision(z):
            return self.objective(z.unflatten(0, (CROPS, -1)), batch["sample"], step)

    def objective(self, z: Tensor, samples: Tensor, step: int) -> dict[str, Tensor]:
        """For unit embeddings (crops, modalities, N, projection) of the samples with these numbers (N)."""
        if self.phase(step) is None:
            self._cluster(step)
        # Before the first clustering all centroids are zero: those steps only fill the bank.
        last = torch.where(self.bank.seen[samples, None], self.bank.features[:, samples], z[0].detach())
        labels = torch.stack([nearest(last.flatten(0, 1), head) for head in self.centroids])
        self.bank.write(samples, z[0])
        scores = z.flatten(1, 2)[:, None] @ self.centroids.mT / self.config.temperature
        scores, labels = scores.flatten(0, 2), labels.flatten().repeat(CROPS)
        return {
            "loss": F.cross_entropy(scores, labels),
            "accuracy": accuracy(scores, labels) * (step >= self.interval),
        }

    def phase(self, step: int) -> bool | None:
        """None for a step that clusters."""
        return None if step and step % self.interval == 0 else step >= self.interval

    def _cluster(self, step: int) -> None:
        points = self.bank.features[:, self.bank.seen].flatten(0, 1)
        generator = torch.Generator().manual_seed(step)  # The same on every worker.
        for head in self.centroids:
            picks = torch.randperm(max(len(points), len(head)), generator=generator)[: len(head)] % len(
                points
            )
            head.copy_(spherical_kmeans(points, points[picks], self.config.iterations))
