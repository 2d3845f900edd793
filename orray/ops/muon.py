"""Muon (Jordan et al. 2024): momentum whose directions all get the same length, and AdamW for the rest."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from orray.ops.graphs import Replay, Tensors

THIN = 16  # Up to this many rows or columns, a tensor is a stem, an embedding or a bias.
QUINTIC, ROUNDS = (3.4445, -4.775, 2.0315), 5
ADAM_RMS = 0.2  # Of a typical AdamW update. Matching it lets both share a rate (Liu et al. 2025).


def orthogonalised(matrices: Tensor) -> Tensor:
    """The same singular vectors, with values near 1, by Newton-Schulz iterations on (N, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    (a, b, c), matrices = QUINTIC, matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


def _updates(slopes: Tensors) -> Tensors:
    """Tensors of one shape go together. With input channels last, as convolutions are stored."""
    alike = defaultdict(list)
    updates: Tensors = {}
    for name, slope in slopes.items():
        alike[slope.shape].append(name)
    for shape, names in alike.items():
        matrices = torch.stack([slopes[name] for name in names]).flatten(2)
        scale = ADAM_RMS * math.sqrt(max(matrices.shape[1:]))
        torch.mul(orthogonalised(matrices).float(), scale, out=matrices)
        updates |= dict(zip(names, matrices.unflatten(2, shape[1:]), strict=True))
    return updates


class Muon(torch.optim.AdamW):
    """Unlike torch's, it takes convolutions, as matrices with a row for each output channel."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float,
        weight_decay: float,
        graphs: bool = False,
    ) -> None:
        super().__init__(parameters, lr, (momentum, 0.999), weight_decay=weight_decay, fused=True)
        self._step_supports_amp_scaling = False  # So that fp16's scaler skips a step that overflowed.
        self.replay, self.phase = Replay(), 0 if graphs else None

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate, momentum = group["lr"], group["betas"][0]
        if weights := [each for each in group["params"] if each.grad is not None and _is_matrix(each)]:
            for weight in weights:
                if not (state := self.state[weight]):
                    # AdamW expects a step count in every state that it loads.
                    state |= {"step": torch.zeros(()), "velocity": torch.zeros_like(weight)}
            slopes = [weight.grad for weight in weights]
            velocities = [self.state[weight]["velocity"] for weight in weights]
            torch._foreach_lerp_(velocities, slopes, 1 - momentum)
            torch._foreach_lerp_(slopes, velocities, momentum)
            ahead = {str(number): slope.movedim(1, -1) for number, slope in enumerate(slopes)}
            updates = self.replay(_updates, ahead, self.phase)
            torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
            stored = [weight.movedim(1, -1) for weight in weights]
            torch._foreach_add_(stored, [updates[name] for name in ahead], alpha=-rate)
            for weight in weights:
                weight.grad = None  # So that AdamW passes it by.
        super().step()


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(len(weight), weight.numel() // len(weight)) > THIN
