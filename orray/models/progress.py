"""From a frame's features to the share of the surgery that remains: the simulator paper's decoder."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

Cell = Literal["gru", "lstm", "none"]
LONGEST_MEMORY = 2000  # Frames.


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
            _spread_memories(self.recurrent)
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


@torch.no_grad()
def _spread_memories(network: nn.GRU | nn.LSTM) -> None:
    """Start the units with memories of all lengths (Tallec and Ollivier 2018).

    Gradients stop at a window's edge, so a unit that forgets within one could never learn not to.
    """
    keep = torch.linspace(0, math.log(LONGEST_MEMORY), network.hidden_size)
    for layer in range(network.num_layers):
        gates = getattr(network, f"bias_hh_l{layer}").view(-1, network.hidden_size)
        gates[1] = keep  # A GRU's update gate, and an LSTM's forget gate.
        if isinstance(network, nn.LSTM):
            gates[0] = -keep
