"""Online clustering, which SwAV and the cross-modal method share: prototypes, a queue and Sinkhorn."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from orray.data.transforms import ViewConfig
from orray.errors import OrrayError
from orray.methods.base import Setting
from orray.methods.pretext import Pretext, PretextConfig, Projector, effective_rank, perplexity
from orray.models.encoders import EncoderConfig
from orray.ops.queue import Queue
from orray.ops.sinkhorn import MIN_EPSILON, leading_codes


class PrototypeConfig(PretextConfig):
    prototypes: int = Field(3000, ge=2)
    """Number of clusters, K."""
    temperature: PositiveFloat = 0.1
    """Softmax temperature, tau."""
    epsilon: float = Field(0.05, ge=MIN_EPSILON)
    """Sinkhorn's entropy weight; smaller makes sharper codes."""
    iterations: PositiveInt = 3
    """Iterations of each clustering."""
    queue: NonNegativeInt = 0
    """Earlier samples that join the batch, over all workers; rounded down to whole batches."""
    hidden: PositiveInt = 2048
    """Width of the head's hidden layer."""
    projection: PositiveInt = 128
    """Width of the embedding z."""
    freeze_epochs: NonNegativeFloat = 1
    """Epochs before the prototypes start to learn; at most a tenth of the run."""
    collapse_patience: PositiveInt = 200
    """Steps of uniform codes after which the run stops."""


class OnlineClustering(Pretext):
    """Gives codes to `coded` views of each sample. Each view is split among the prototypes by itself."""

    def __init__(
        self, config: PrototypeConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting, coded: int
    ) -> None:
        super().__init__(encoder, views, setting)
        self.config, self.coded = config, coded
        self.head = Projector(self.width, config.hidden, config.projection)
        self.prototypes = nn.Parameter(F.normalize(torch.randn(config.prototypes, config.projection), dim=1))
        batches = config.queue // setting.batch_size
        self.queue = Queue(batches, coded, setting.batch_size, setting.lanes, config.projection)
        self.thaw_step = math.ceil(min(config.freeze_epochs * setting.steps_per_epoch, setting.steps / 10))
        self.collapsed_steps = 0

    def assign(self, z: Tensor, step: int) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Scores (V, N, K) of unit embeddings (V, N, projection), the first views' codes, and statistics."""
        with torch.no_grad():
            F.normalize(self.prototypes, dim=1, out=self.prototypes)
        scores = z @ self.prototypes.T
        coded_z, coded_scores = z[: self.coded].detach(), scores[: self.coded].detach()
        codes = self._codes(coded_z, step)
        self.queue.push(coded_z)
        return scores, codes, self._statistics(coded_z, coded_scores, codes)

    def _codes(self, z: Tensor, step: int) -> Tensor:
        config, lanes, samples = self.config, z.shape[1], self.setting.batch_size
        if self.queue.is_full(step):
            z = torch.cat([z, self.queue.ring], dim=1)
            samples *= 1 + self.queue.batches
        return leading_codes(z, self.prototypes, lanes, config.epsilon, config.iterations, samples)

    def _statistics(self, z: Tensor, scores: Tensor, codes: Tensor) -> dict[str, Tensor]:
        z, nearest = z.flatten(0, 1), scores.argmax(-1).flatten()
        counts = z.new_zeros(self.config.prototypes).index_add_(0, nearest, z.new_ones(len(z)))
        return {
            "nearest": counts / len(z),
            "moments": z.T @ z / len(z),
            "code_entropy": -(codes * codes.clamp(min=1e-30).log_()).sum() / len(z),
        }

    def phase(self, step: int) -> bool:
        return self.queue.is_full(step)

    def frozen(self, step: int) -> list[nn.Parameter]:
        return [self.prototypes] if step < self.thaw_step else []

    def review(self, means: dict[str, Tensor], steps: int) -> dict[str, float]:
        count = self.config.prototypes
        entropy = means["code_entropy"].item() / math.log(count)
        # A loss near ln K a view is normal early on. Uniform codes are not: they teach nothing.
        self.collapsed_steps = self.collapsed_steps + steps if entropy > 0.999 else 0
        if self.collapsed_steps >= self.config.collapse_patience:
            raise OrrayError(
                f"Training has collapsed: for {self.collapsed_steps} steps every sample got the same code, "
                f"so the loss cannot fall below ln K = {math.log(count):.2f} a view. Check that the frames "
                "differ, then lower --method.epsilon or --optimizer.lr and use a new --out."
            )
        seen = self.coded * self.setting.batch_size * steps
        return {
            "prototype_use": perplexity(means["nearest"]) / min(count, seen),
            "effective_rank": effective_rank(means["moments"]),
            "code_entropy": entropy,
        }
