"""CoCLR: a network for each stream, whose neighbours are the other's positives. Han et al. 2020, section 3.

The streams are intensity and depth. A stage is a function of the step, so a run resumes in any of them.
"""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from orray.data.augment import VIEW_DRAWS, augmented_views
from orray.data.plan import Sampling
from orray.data.transforms import ViewConfig
from orray.methods.base import Batch, Setting
from orray.methods.pretext import MODALITIES, Pretext, PretextConfig, Projector, full_precision
from orray.models.encoders import EncoderConfig, build_encoder
from orray.ops.collectives import whole_batch

INTENSITY, DEPTH = range(2)


@dataclass(frozen=True)
class Stage:
    start: int
    stream: int
    mines: bool


class CoclrConfig(PretextConfig):
    name: str = "coclr"
    temperature: PositiveFloat = 0.07
    queue: NonNegativeInt = 2048
    hidden: PositiveInt = 1024
    projection: PositiveInt = 128
    neighbours: PositiveInt = 5
    """Positives that the other stream mines for each sample."""
    cycles: PositiveInt = 2
    """Times that each stream learns from the other."""
    warmup: float = Field(0.6, gt=0, lt=1)
    """Share of the run in which each stream learns alone, by InfoNCE."""
    momentum: float = Field(0.999, ge=0, lt=1)
    """How slowly the network of keys follows the trained one."""

    def sampling(self, views: ViewConfig) -> Sampling:
        return Sampling(MODALITIES, views.frames, views.stride, 2 * VIEW_DRAWS)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Coclr:
        return Coclr(self, encoder, views, setting)

    def stages(self, steps: int) -> list[Stage]:
        """Intensity comes last, since its network is the one that fine-tuning takes."""
        warm, turns = self.warmup * steps, 2 * self.cycles
        stages = [Stage(0, INTENSITY, False), Stage(round(warm / 2), DEPTH, False)]
        for turn in range(turns):
            stages.append(
                Stage(round(warm + (steps - warm) * turn / turns), (DEPTH, INTENSITY)[turn % 2], True)
            )
        return stages


def multi_instance_loss(scores: Tensor, positive: Tensor) -> Tensor:
    """Equation 3, for scores and a mask (N, keys). With one positive a row, it is InfoNCE."""
    return (scores.logsumexp(1) - scores.masked_fill(~positive, -math.inf).logsumexp(1)).mean()


def mined(similarity: Tensor, own: Tensor, neighbours: int) -> Tensor:
    """Equation 4: a mask (N, keys) of each sample's `own` key and its nearest others."""
    others = similarity.masked_fill(own, -math.inf)
    return own.scatter(1, others.topk(min(neighbours, others.shape[1] - 1)).indices, True)


class Coclr(Pretext):
    queue: Tensor

    def __init__(
        self, config: CoclrConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting
    ) -> None:
        super().__init__(encoder, views, setting)
        self.config, self.stages = config, config.stages(setting.steps)
        self.depth_encoder, _ = build_encoder(encoder.name, views.size)
        self.heads = nn.ModuleList(
            Projector(self.width, config.hidden, config.projection) for _ in MODALITIES
        )
        self.follower = copy.deepcopy(self._network(INTENSITY)).requires_grad_(False)
        # Keys, and the same samples as the other stream sees them. Every worker holds all of both.
        batches = 1 + config.queue // setting.batch_size
        self.register_buffer("queue", torch.zeros(2, batches, setting.batch_size, config.projection))

    def _network(self, stream: int) -> nn.Sequential:
        return nn.Sequential((self.encoder, self.depth_encoder)[stream], self.heads[stream])

    def trunks(self) -> list[nn.Module]:
        return [self.encoder, self.depth_encoder]

    def start_from(self, encoder: nn.Module) -> None:
        super().start_from(encoder)
        self.depth_encoder.load_state_dict(encoder.state_dict())

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        stage = next(stage for stage in reversed(self.stages) if stage.start <= step)
        age, network = step - stage.start, self._network(stage.stream)
        query_draws, key_draws = batch["draws"].split(VIEW_DRAWS, dim=1)

        def embed(layers: Any, stream: int, draws: Tensor) -> Tensor:
            encoder, head = layers
            return head.project(encoder(augmented_views(batch, [MODALITIES[stream]], draws, self.views)), 1)[
                0
            ]

        with torch.no_grad():
            pace = 1 - self.config.momentum if age else 1  # A stage starts from a copy.
            torch._foreach_lerp_(list(self.follower.parameters()), list(network.parameters()), pace)
            keys, other = embed(self.follower, stage.stream, key_draws), 1 - stage.stream
            hints = embed(self._network(other), other, key_draws) if stage.mines else torch.zeros_like(keys)
            slot, lanes, size = age % self.queue.shape[1], self.setting.lanes, self.setting.batch_size
            self.queue[:, slot] = whole_batch(torch.stack([keys, hints]), lanes, size)
        queries = embed(network, stage.stream, query_draws)

        with full_precision(queries):
            past_keys, past_hints = self.queue[:, : age + 1].flatten(1, 2)  # Those of this stage alone.
            places = torch.arange(len(past_keys), device=keys.device)
            own = places == places[slot * size + lanes.start :][: len(lanes), None]
            positive = mined(hints @ past_hints.T, own, self.config.neighbours) if stage.mines else own
            scores = queries @ past_keys.T / self.config.temperature
            found = positive.gather(1, scores.argmax(1, keepdim=True))
        return {"loss": multi_instance_loss(scores, positive), "accuracy": found.float().mean()}

    def embed(self, batch: Batch) -> Tensor:
        intensity, depth = self.whole_views(batch).chunk(len(MODALITIES))
        return torch.cat([self.encoder(intensity), self.depth_encoder(depth)], dim=1)
