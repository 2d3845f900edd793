"""Optimisers, and the learning rate as a function of the step."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from orray.config import Config, Listed
from orray.ops.larc import Larc
from orray.ops.muon import Muon


class OptimizerConfig(Config):
    name: Literal["larc", "sgd", "adam", "adamw", "rmsprop", "muon"] = "larc"
    """SGD inside LARC, plain SGD, Adam, AdamW, RMSProp, or Muon."""
    lr: PositiveFloat = 0.1
    """Peak learning rate, for the global batch."""
    weight_decay: NonNegativeFloat = 1e-6
    """Applies to every parameter."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """Momentum, or Adam's first beta. RMSProp has none."""
    warmup: float = Field(0, ge=0, lt=1)
    """Share of the run over which the rate rises to its peak."""
    final_lr: float = Field(0.001, ge=0, le=1)
    """Where the cosine ends, as a share of the peak; 1 keeps the rate constant."""
    drops: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Listed] = Field([])
    """Shares of the run after which the rate falls tenfold, with commas between."""

    def build(self, parameters: Iterable[Tensor], graphs: bool = False) -> torch.optim.Optimizer:
        if self.name == "larc":
            return Larc(parameters, self.lr, self.momentum, self.weight_decay)
        if self.name == "muon":
            return Muon(parameters, self.lr, self.momentum, self.weight_decay, graphs)
        if self.name == "sgd":
            return torch.optim.SGD(
                parameters, self.lr, self.momentum, weight_decay=self.weight_decay, foreach=True
            )
        if self.name == "rmsprop":
            return torch.optim.RMSprop(parameters, self.lr, weight_decay=self.weight_decay, foreach=True)
        adam, betas = torch.optim.Adam if self.name == "adam" else torch.optim.AdamW, (self.momentum, 0.999)
        return adam(parameters, self.lr, betas, weight_decay=self.weight_decay, fused=True)

    def rate(self, step: int, steps: int) -> float:
        rising = int(self.warmup * steps)
        if step < rising:
            return self.lr * (step + 1) / rising
        cosine = (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
        drops = sum(step >= share * steps for share in self.drops)
        return self.lr * (self.final_lr + (1 - self.final_lr) * cosine) / 10**drops
