"""The action that a clip of a tracked person shows, learned by unweighted cross-entropy (Liu et al. 2024)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from orray.config import Config
from orray.data.distortions import DistortionConfig
from orray.methods.base import Batch, Method
from orray.models.motion import MotionEncoder


class ActionConfig(Config):
    label_smoothing: float = Field(0, ge=0, lt=1)
    """Share of each target that is spread over all actions."""
    window: PositiveFloat | None = None
    """Seconds around an instant of a timeline that decide its action; by default the median clip's."""
    smoothing: NonNegativeFloat = 0.5
    """Share of a window over which a timeline's probabilities are averaged, against flicker."""
    rate: PositiveFloat = 5
    """Instants a second in a person's timeline."""


class ActionClassifier(Method):
    """Keeps its `classes`, and the `window` in seconds through which it sees an uncut track."""

    encoder: MotionEncoder
    is_steady = True

    def __init__(
        self,
        encoder: MotionEncoder,
        classes: Sequence[str],
        window: float,
        config: ActionConfig,
        distortion: DistortionConfig,
    ) -> None:
        super().__init__()
        self.encoder, self.classes, self.window = encoder, tuple(classes), window
        self.config, self.distortion = config, distortion
        self.heads = nn.ModuleList(nn.Linear(member.pooled, len(classes)) for member in encoder.networks)

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        scores = self._scores(self.encoder.embedding(batch, self.distortion))
        label = batch["label"].repeat(len(scores))
        return {
            "loss": F.cross_entropy(scores.flatten(0, 1), label, label_smoothing=self.config.label_smoothing)
        }

    @torch.inference_mode()
    def predict(self, clips: Batch) -> Tensor:
        """Probabilities (N, classes)."""
        return self._scores(self.encoder.embedding(clips)).softmax(-1).mean(0)

    def _scores(self, frames: Tensor) -> Tensor:
        """(N, T, embedding) to (members, N, classes)."""
        pairs = zip(self.encoder.networks, self.heads, strict=True)
        return torch.stack([head(member.pool(member(frames))) for member, head in pairs]).float()

    def get_extra_state(self) -> dict[str, Any]:
        return {"classes": self.classes, "window": self.window}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.classes, self.window = state["classes"], state["window"]
