"""GRUs for a CPU, where torch has no fused kernel and spends its time recording small operations."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def run_grus(grus: Sequence[nn.GRU], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The states (N, T, hidden) of one-layer, batch-first GRUs of one size, each over its own inputs."""
    if inputs[0].is_cuda or torch.jit.is_tracing():  # ONNX has an operator for torch's own.
        return [gru(own)[0] for gru, own in zip(grus, inputs, strict=True)]
    to_input, to_state, input_bias, state_bias = (
        torch.stack(same) for same in zip(*(gru.parameters() for gru in grus), strict=True)
    )
    steps = torch.stack([own.transpose(0, 1) for own in inputs], dim=1)
    with torch.autocast("cpu", enabled=False):
        drive = steps.to(to_input.dtype) @ to_input.mT + input_bias[:, None]
        return list(_Recurrence.apply(drive, to_state, state_bias[:, None]).permute(1, 2, 0, 3))


class _Recurrence(torch.autograd.Function):
    """From the inputs' part of the gates (T, G, N, 3 hidden) to states (T, G, N, hidden), for G GRUs at once.

    Whatever does not depend on the step before is done for all steps together.
    """

    @staticmethod
    def forward(context: Any, drive: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        width = weight.shape[-1]
        states = drive.new_zeros(len(drive) + 1, *drive.shape[1:-1], width)
        # These begin as sums without the state's part, and end as the gates' values.
        gates, new = (
            (drive + bias).contiguous(),
            drive[..., 2 * width :].clone(memory_format=torch.contiguous_format),
        )
        gates[..., 2 * width :] = bias[..., 2 * width :]
        reset, update, recalled = gates.chunk(3, -1)
        turned, state = weight.mT.contiguous(), states[0]
        for sums, both, r, z, old, n, following in zip(
            gates, gates[..., : 2 * width], reset, update, recalled, new, states[1:], strict=True
        ):
            sums.baddbmm_(state, turned)
            both.sigmoid_()
            state = torch.lerp(n.addcmul_(r, old).tanh_(), state, z, out=following)
        context.save_for_backward(gates, new, states, weight)
        return states[1:]

    @staticmethod
    def backward(context: Any, *above: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, new, states, weight = context.saved_tensors
        (reset, update, recalled), before = gates.chunk(3, -1), states[:-1]
        # A state's gradient, times these, is that of each gate's sum.
        to_new = (1 - update) * (1 - new * new)
        to_recalled = to_new * reset
        slopes = torch.stack(
            [to_recalled * recalled * (1 - reset), (before - new) * update * (1 - update), to_recalled],
            dim=-2,
        )
        totals = above[0].clone(memory_format=torch.contiguous_format)
        by_step, to_gates = totals.unbind(), slopes.flatten(-2)
        steps = zip(by_step, (None, *by_step), slopes, to_gates, update, strict=False)
        for total, earlier, slope, to_gate, z in reversed(list(steps)):
            slope.mul_(total.unsqueeze(-2))
            if earlier is not None:
                earlier.addcmul_(total, z).baddbmm_(to_gate, weight)
        to_weight = (to_gates.mT @ before).sum(0)
        to_bias = to_gates.sum(0).sum(1, keepdim=True)
        slopes[..., 2, :] = totals * to_new
        return to_gates, to_weight, to_bias
