"""Codes that split a batch equally among prototypes: Jamal and Mohareri, equations 3 to 5."""

import math

import torch
from torch import Tensor

from orray.errors import OrrayError
from orray.ops.collectives import sum_across_workers

# The scaling vectors span exp(2 / epsilon), which float32 and float64 hold down to these.
FLOAT32_EPSILON, MIN_EPSILON = 0.03, 0.003


@torch.no_grad()
def sinkhorn(
    scores: Tensor, epsilon: float = 0.05, iterations: int = 3, *, global_samples: int | None = None
) -> Tensor:
    """Map cosine scores (..., samples, prototypes) to codes of the same shape whose rows sum to 1.

    Leading dimensions are separate problems, such as views. With `global_samples`, the rows are this
    worker's part of that many, and each iteration makes one all-reduce for all the problems.
    """
    scores = torch.as_tensor(scores)
    if scores.ndim < 2 or iterations < 1 or not epsilon >= MIN_EPSILON:
        raise OrrayError(
            f"Sinkhorn needs scores of shape (samples, prototypes), at least one iteration and an epsilon "
            f"of at least {MIN_EPSILON}; got {tuple(scores.shape)}, {iterations} and {epsilon}."
        )
    with torch.autocast(scores.device.type, enabled=False):
        dtype = torch.promote_types(scores.dtype, torch.float32)
        return _codes(_exponents(scores, epsilon), iterations, global_samples, scores.shape[-2]).to(dtype)


@torch.no_grad()
def leading_codes(
    z: Tensor, prototypes: Tensor, count: int, epsilon: float, iterations: int, global_samples: int
) -> Tensor:
    """The first `count` rows of `sinkhorn(z @ prototypes.T)`, for a batch followed by a long queue.

    The queue's scores are then written once, and neither divided by epsilon nor turned into codes.
    """
    exponents = _exponents(z, epsilon)
    return _codes(exponents @ prototypes.T.to(exponents.dtype), iterations, global_samples, count).to(z.dtype)


def _exponents(values: Tensor, epsilon: float) -> Tensor:
    """Values over epsilon, for base 2, whose powers take half the time."""
    least = torch.float32 if epsilon >= FLOAT32_EPSILON else torch.float64
    return values.to(torch.promote_types(values.dtype, least)) / (epsilon * math.log(2))


def _codes(exponents: Tensor, iterations: int, global_samples: int | None, count: int) -> Tensor:
    """Equation 5 is diag(rows) kernel diag(columns): only the two vectors change."""
    kernel = exponents.exp2_()
    samples, prototypes = kernel.shape[-2:]
    share = (global_samples or samples) / prototypes
    rows = kernel.new_ones(*kernel.shape[:-2], 1, samples)
    for remaining in reversed(range(iterations)):
        mass = rows @ kernel
        columns = share / (sum_across_workers(mass) if global_samples else mass)
        if not remaining:
            kernel = kernel[..., :count, :]
        rows = (columns @ kernel.mT).reciprocal_()
    return (kernel * columns).mul_(rows.mT)
