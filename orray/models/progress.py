"""From a frame's features to the share of the surgery that remains: the simulator paper's decoder."""

from typing import Literal

import torch
from torch import Tensor, nn

Cell = Literal["gru", "lstm", "none"]


class ProgressDecoder(nn.Module):
    """A linear layer, recurrent layers, and three more with PReLU between. With no cell, the first alone.

    A state is (parts, layers, N, hidden): an LSTM's has two parts, a GRU's one.
    """

    def __init__(self, width: int, cell: Cell, hidden: int, layers: int) -> None:
        super().__init__()
        self.shape = ({"none": 0, "gru": 1, "lstm": 2}[cell], layers, hidden)
        self.projection = nn.Linear(width, 1 if cell == "none" else hidden)
        self.recurrent, self.head = None, nn.Sequential()
        if cell != "none":
            self.recurrent = (nn.GRU if cell == "gru" else nn.LSTM)(hidden, hidden, layers, batch_first=True)
            for _ in range(2):
                self.head += nn.Sequential(nn.Linear(hidden, hidden), nn.PReLU())
            self.head.append(nn.Linear(hidden, 1))

    def blank(self, videos: int) -> Tensor:
        """The state before a first frame."""
        parts, layers, hidden = self.shape
        return self.projection.weight.new_zeros(parts, layers, videos, hidden)

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Remaining progress (N, T) from features (N, T, width), and the state after the last."""
        hidden = self.projection(features)
        if isinstance(self.recurrent, nn.LSTM):
            hidden, parts = self.recurrent(hidden, (state[0], state[1]))
            state = torch.stack(parts)
        elif self.recurrent is not None:
            hidden, last = self.recurrent(hidden, state[0])
            state = last[None]
        return self.head(hidden).squeeze(-1).sigmoid(), state
