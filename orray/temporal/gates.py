"""What goes on inside `nn.GRU` and `nn.LSTM`, which show only their last layer's output."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PARAMETERS = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")


@torch.no_grad()
def recompute_gates(
    network: nn.GRU | nn.LSTM, inputs: Tensor, earlier: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Each layer's gates and output (T, hidden) over inputs (T, width) on the CPU, named as in gru1.update.

    `earlier` holds the result for the inputs just before these, if there were any. Gates depend only on the
    input and the output before, so given the outputs they need no loop.
    """
    kind, blank = type(network), torch.zeros(1, network.hidden_size)
    found: dict[str, Tensor] = {}
    for layer in range(network.num_layers):
        name = f"{kind.__name__.lower()}{layer + 1}"
        output, cell = (earlier.get(f"{name}.{part}", blank)[-1:] for part in ("output", "cell"))
        weights = {f"{part}_l0": getattr(network, f"{part}_l{layer}").cpu() for part in PARAMETERS}
        alone = kind(inputs.shape[1], network.hidden_size, device="meta")
        alone.load_state_dict(weights, assign=True)
        before = torch.cat([output, alone(inputs, output if kind is nn.GRU else (output, cell))[0][:-1]])
        to_input, input_bias, to_state, state_bias = weights.values()
        drive, recalled = F.linear(inputs, to_input, input_bias), F.linear(before, to_state, state_bias)
        own = _gru(drive, recalled, before) if kind is nn.GRU else _lstm(drive + recalled, cell[0])
        found |= {f"{name}.{gate}": values for gate, values in own.items()}
        inputs = own["output"]
    return found


def _gru(drive: Tensor, recalled: Tensor, before: Tensor) -> dict[str, Tensor]:
    """In torch's convention, an update gate near 1 keeps the state."""
    reset, update, _ = (drive + recalled).sigmoid().chunk(3, 1)
    new = torch.tanh(drive.chunk(3, 1)[2] + reset * recalled.chunk(3, 1)[2])
    return {"reset": reset, "update": update, "new": new, "output": torch.lerp(new, before, update)}


def _lstm(total: Tensor, last_cell: Tensor) -> dict[str, Tensor]:
    sums = total.chunk(4, 1)
    admit, forget, new, emit = sums[0].sigmoid(), sums[1].sigmoid(), sums[2].tanh(), sums[3].sigmoid()
    cell = admit * new
    for now, kept in zip(cell, forget, strict=True):
        last_cell = now.addcmul_(kept, last_cell)
    gates = {"input_gate": admit, "forget_gate": forget, "output_gate": emit}
    return gates | {"new": new, "cell": cell, "output": emit * cell.tanh()}
