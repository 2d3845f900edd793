"""Embeddings of recent batches, which make a small batch large enough to split equally."""

from typing import Any

import torch
from torch import Tensor, nn

from orray.ops.collectives import whole_batch


class Queue(nn.Module):
    """The last `batches` global batches by (step, slot), oldest first. A worker holds its own lanes.

    Its state dict is the whole queue, so every worker must ask for it, and any worker count can load it.
    """

    ring: Tensor

    def __init__(self, batches: int, views: int, batch_size: int, lanes: range, width: int) -> None:
        super().__init__()
        self.batches, self.batch_size, self.lanes = batches, batch_size, lanes
        self.register_buffer("ring", torch.zeros(views, batches * len(lanes), width), persistent=False)

    def is_full(self, step: int) -> bool:
        return 0 < self.batches <= step

    def push(self, embeddings: Tensor) -> None:
        """Add a step's (views, lanes, width). All move up, as a CUDA graph writes where it first did."""
        if self.batches:
            self.ring.copy_(torch.cat([self.ring[:, len(self.lanes) :], embeddings.detach()], dim=1))

    def get_extra_state(self) -> Tensor:
        by_step = self.ring.unflatten(1, (self.batches, len(self.lanes)))
        return whole_batch(by_step, self.lanes, self.batch_size)

    def set_extra_state(self, state: Any) -> None:
        self.ring.copy_(state[:, :, self.lanes.start : self.lanes.stop].flatten(1, 2))
