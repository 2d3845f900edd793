"""Muon (Jordan et al. 2024): momentum whose directions all get the same length, and AdamW for the rest."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

THIN = 16  # Up to this many rows or columns, a tensor is a stem, an embedding or a bias.
QUINTIC, ROUNDS = (3.4445, -4.775, 2.0315), 5
ADAM_RMS = 0.2  # Of a typical AdamW update. Matching it lets both share a rate (Liu et al. 2025).


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with values near 1, by Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), matrix = QUINTIC, matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.AdamW):
    """Unlike torch's, it takes convolutions, as matrices with a row for each output channel."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, momentum: float, weight_decay: float) -> None:
        super().__init__(parameters, lr, (momentum, 0.999), weight_decay=weight_decay, fused=True)
        self._step_supports_amp_scaling = False  # So that fp16's scaler skips a step that overflowed.

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate, momentum = group["lr"], group["betas"][0]
        for weight in group["params"]:
            shape = math.prod(weight.shape[:1]), math.prod(weight.shape[1:])
            if weight.grad is None or min(shape) <= THIN:
                continue
            if not (state := self.state[weight]):
                # AdamW expects a step count in every state that it loads.
                state |= {"step": torch.zeros(()), "velocity": torch.zeros_like(weight)}
            ahead = weight.grad.lerp_(state["velocity"].lerp_(weight.grad, 1 - momentum), momentum)
            # With input channels last, as convolutions are stored, the matrix needs no copy.
            stored = weight.movedim(1, -1)
            update = orthogonalised(ahead.movedim(1, -1).reshape(shape)).reshape(stored.shape)
            stored.mul_(1 - rate * group["weight_decay"])
            stored.add_(update, alpha=-rate * ADAM_RMS * math.sqrt(max(shape)))
            weight.grad = None  # So that AdamW passes it by.
        super().step()
