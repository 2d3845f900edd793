"""What goes on inside `nn.GRU` and `nn.LSTM`, which show only their last layer's output."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PARAMETERS = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")


@torch.no_grad()
def recompute_gates(network: nn.GRU | nn.LSTM, inputs: Tensor) -> dict[str, Tensor]:
    """Each layer's gates and output (T, hidden) over inputs (T, width), named as in gru1.update.

    Gates depend only on the input and the output before, so given the outputs they need no loop.
    """
    kind, gates = type(network), _gru if isinstance(network, nn.GRU) else _lstm
    found = {}
    for layer in range(network.num_layers):
        weights = {f"{name}_l0": getattr(network, f"{name}_l{layer}").cpu() for name in PARAMETERS}
        alone = kind(inputs.shape[1], network.hidden_size, device="meta")
        alone.load_state_dict(weights, assign=True)
        before = F.pad(alone(inputs)[0], (0, 0, 1, -1))
        to_input, input_bias, to_state, state_bias = weights.values()
        own = gates(F.linear(inputs, to_input, input_bias), F.linear(before, to_state, state_bias), before)
        found |= {f"{kind.__name__.lower()}{layer + 1}.{name}": value for name, value in own.items()}
        inputs = own["output"]
    return found


def _gru(drive: Tensor, recalled: Tensor, before: Tensor) -> dict[str, Tensor]:
    """In torch's convention, an update gate near 1 keeps the state."""
    reset, update, _ = (drive + recalled).sigmoid().chunk(3, 1)
    new = torch.tanh(drive.chunk(3, 1)[2] + reset * recalled.chunk(3, 1)[2])
    return {"reset": reset, "update": update, "new": new, "output": torch.lerp(new, before, update)}


def _lstm(drive: Tensor, recalled: Tensor, before: Tensor) -> dict[str, Tensor]:
    sums = (drive + recalled).chunk(4, 1)
    admit, forget, new, emit = sums[0].sigmoid(), sums[1].sigmoid(), sums[2].tanh(), sums[3].sigmoid()
    cell = admit * new
    for step in range(1, len(cell)):
        cell[step].addcmul_(forget[step], cell[step - 1])
    gates = {"input_gate": admit, "forget_gate": forget, "output_gate": emit}
    return gates | {"new": new, "cell": cell, "output": emit * cell.tanh()}
