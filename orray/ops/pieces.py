"""Gradient accumulation that leaves the loss whole (Gao et al. 2021, "gradient cache").

Only the encoder takes the batch in pieces. The head, Sinkhorn and the loss see all of it, and the backward
pass then runs each piece again, so that the activations of one are in memory at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint


def in_pieces(module: nn.Module, forward: Callable[[Tensor], Tensor], count: int, inputs: Tensor) -> Tensor:
    """The `module`'s `forward(inputs)`. Pieces interleave, so that a batch norm meets both modalities."""
    count = max(1, min(count, len(inputs) // 2))
    *early, last = (inputs[first::count] for first in range(count))

    def contexts() -> tuple[Any, Any]:
        return nullcontext(), _statistics_kept(module)

    parts = [checkpoint(forward, piece, use_reentrant=False, context_fn=contexts) for piece in early]
    parts.append(forward(last))  # The first to go backward, so it need not run twice.
    outputs = parts[0].new_empty(len(inputs), *parts[0].shape[1:])
    for first, part in enumerate(parts):
        outputs[first::count] = part
    return outputs


@contextmanager
def _statistics_kept(module: nn.Module) -> Iterator[None]:
    """A piece that runs again must not count twice in the running statistics."""
    norms = [each for each in module.modules() if isinstance(each, _BatchNorm)]
    before = [(each, each.clone()) for norm in norms for each in norm.buffers()]
    try:
        yield
    finally:
        for statistic, value in before:
            statistic.data.copy_(value)  # Behind autograd's back, which has saved it and never reads it.
