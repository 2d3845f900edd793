"""Networks over the frames of a tracked person. None has batch norm or dropout, so workers agree."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from orray.config import Config
from orray.data.body import Body
from orray.models.mesh_embedding import MeshEmbedding
from orray.models.mixer import Mixer

KERNEL = 3


class NetworkConfig(Config):
    name: Literal["pyramid", "mixer"] = "pyramid"
    """For tracked people: convolutions over ever coarser time, or the paper's MLP-Mixer."""
    embedding: Literal["motion", "raw"] = "motion"
    """Posture and movement, whatever the person's place, size and heading; or the stored values."""
    width: PositiveInt = 64
    """Channels of the pyramid, or hidden units of the Mixer's MLPs."""
    depth: int = Field(3, ge=1, le=64)
    """Layers."""
    members: PositiveInt = 1
    """Networks that train side by side and average their probabilities."""


class _Stage(nn.Module):
    """Keeps the larger of every two steps, if it `halves`, and adds a convolution over time."""

    def __init__(self, width: int, halves: bool) -> None:
        super().__init__()
        self.halves, self.norm = halves, nn.LayerNorm(width)
        self.over_time, self.out = nn.Linear(KERNEL * width, width), nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        if self.halves:
            tokens = _in_pairs(tokens).amax(2)
        # At these sizes, one matrix product is faster than a convolution's kernel.
        padded = F.pad(self.norm(tokens), (0, 0, KERNEL // 2, KERNEL // 2))
        neighbours = torch.cat([padded[:, shift : shift + tokens.shape[1]] for shift in range(KERNEL)], -1)
        return tokens + self.out(F.gelu(self.over_time(neighbours)))


class Pyramid(nn.Module):
    """(N, frames, embedding) to (N, tokens, width), with half as many steps in each stage."""

    def __init__(self, frames: int, embedding: int, width: int, depth: int) -> None:
        super().__init__()
        self.stem = nn.Linear(2 * embedding, width)
        self.stages = nn.Sequential(
            *(_Stage(width, halves=stage > 0) for stage in range(depth)), nn.LayerNorm(width)
        )
        self.stride, self.width, self.pooled = min(2**depth, frames), width, 2 * width

    def forward(self, frames: Tensor) -> Tensor:
        return self.stages(self.stem(_in_pairs(frames).flatten(2)))

    def pool(self, tokens: Tensor) -> Tensor:
        return torch.cat([tokens.mean(1), tokens.amax(1)], -1)


class MotionEncoder(nn.Module):
    """What pretraining hands to fine-tuning: the embedding's statistics, and the members' weights."""

    def __init__(self, config: NetworkConfig, body: Body, frames: int) -> None:
        super().__init__()
        self.embedding = MeshEmbedding(body, raw=config.embedding == "raw")
        network = Mixer if config.name == "mixer" else Pyramid
        self.members = nn.ModuleList(
            network(frames, self.embedding.size, config.width, config.depth) for _ in range(config.members)
        )

    @property
    def networks(self) -> list[Mixer | Pyramid]:
        return cast(list[Mixer | Pyramid], list(self.members))

    def get_extra_state(self) -> dict[str, Any]:
        return asdict(self.embedding.body)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """The body shapes the weights, so whoever loads them has read it already, with `stored_body`."""


def stored_body(weights: Mapping[str, Any]) -> Body:
    """From the state of a method whose `encoder` is a MotionEncoder."""
    return Body(**weights["encoder._extra_state"])


def _in_pairs(steps: Tensor) -> Tensor:
    """(N, T, C) to (N, T / 2, 2, C). An odd last step pairs with itself."""
    if steps.shape[1] % 2:
        steps = torch.cat([steps, steps[:, -1:]], 1)
    return steps.unflatten(1, (-1, 2))
