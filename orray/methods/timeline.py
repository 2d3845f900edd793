"""A class for every instant of a case, from features and sensors: the Bi-GRU of the ToF paper's 4.2."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from orray.config import Config
from orray.data.activities import UNLABELLED
from orray.methods.base import Batch, Method
from orray.models.temporal import Scaler, TemporalNet

Share = Annotated[float, Field(ge=0, lt=1)]


class TimelineConfig(Config):
    causal: bool = False
    """Look only at the past, as live use must."""
    per_case: bool = False
    """Standardise each case by its own statistics too; by running ones if causal."""
    hidden: PositiveInt = 128
    """Width of the GRU, in each direction."""
    convolutions: int = Field(0, ge=0, le=12)
    """Residual convolutions before the GRU, each dilated twice as much as the last."""
    stride: PositiveInt = 1
    """Instants to a step of the GRU, which then reaches further for less. Convolutions fill in between."""
    members: PositiveInt = 1
    """Networks that train side by side and average their probabilities."""
    dropout: Share = 0.2
    """Share of the hidden units that a training sample goes without."""
    input_dropout: Share = 0
    """Share of the features and channels that a training sample goes without."""
    jitter: NonNegativeFloat = 0
    """Spread of the random gain and offset of each standardised input, for each training sample."""
    label_smoothing: Share = 0
    """Share of each target that is spread over all classes."""


@dataclass(frozen=True)
class Legend:
    """What a model's outputs and inputs mean. `widths` counts the image features, then the channels."""

    classes: tuple[str, ...]
    channels: tuple[str, ...]
    widths: Sequence[int]


class TimelineClassifier(Method):
    """Trains on excerpts that `scaler` has already standardised; predicts from raw cases."""

    is_steady = True

    def __init__(self, config: TimelineConfig, legend: Legend, scaler: Scaler) -> None:
        super().__init__()
        self.config, self.legend, self.scaler = config, legend, scaler
        shape = (config.hidden, config.convolutions, config.stride, config.dropout, config.causal)
        self.members = nn.ModuleList(
            TemporalNet(legend.widths, len(legend.classes), *shape) for _ in range(config.members)
        )

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        # Members share no sample, or they would also share their mistakes.
        shares = (batch[name].tensor_split(len(self.members)) for name in ("inputs", "length"))
        scores = torch.cat(
            [
                net(self._augment(inputs), length)
                for net, inputs, length in zip(self.members, *shares, strict=True)
            ]
        )
        label = batch["label"].flatten()
        total = F.cross_entropy(
            scores.flatten(0, 1).float(),
            label,
            ignore_index=UNLABELLED,
            reduction="sum",
            label_smoothing=self.config.label_smoothing,
        )
        return {"loss": total / (label != UNLABELLED).sum().clamp(min=1)}

    def _augment(self, inputs: Tensor) -> Tensor:
        config, ones = self.config, torch.ones_like(inputs[:, :1])
        gain, offset = (config.jitter * torch.randn_like(ones) for _ in range(2))
        kept = F.dropout(ones, config.input_dropout, self.training)
        return torch.addcmul(offset * kept, inputs, gain.exp() * kept)

    @torch.no_grad()
    def predict(self, case: Tensor) -> Tensor:
        """Probabilities (T, classes) for a whole case (T, width), with NaN for what is missing."""
        inputs = self.scaler(case.to(self.scaler.mean.device))[None]
        length = torch.ones_like(inputs[..., 0], dtype=torch.long).sum(1)  # In a trace, `len` is a constant.
        return torch.cat([net(inputs, length).softmax(-1) for net in self.members]).mean(0).cpu()

    def get_extra_state(self) -> dict[str, Any]:
        return asdict(self.legend)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.legend = Legend(**state)
