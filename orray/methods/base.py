"""The contract between a method and the training loop."""

from collections.abc import Hashable
from dataclasses import dataclass

from torch import Tensor, nn

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Setting:
    """The run that a method is built for. `lanes` are this worker's slots of the global batch."""

    batch_size: int
    lanes: range
    steps: int
    steps_per_epoch: float

    @property
    def samples(self) -> int:
        """How many there are to train on. A batch's `sample` numbers them."""
        return round(self.steps_per_epoch * self.batch_size)


class Method(nn.Module):
    """An objective. The loop owns the backward pass, the optimiser and all storage."""

    encoder: nn.Module
    is_steady = False  # Whether all steps are of one `phase`.

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """The `loss` and any statistics for `review`, each a mean over this worker's samples."""
        raise NotImplementedError

    def phase(self, step: int) -> Hashable:
        """Equal for steps whose `forward` does the same on the host, so that a GPU may replay it unasked.

        None, for a step that waits for the device or keeps a count of its own, is always safe.
        """
        return 0 if self.is_steady else None

    def trunks(self) -> list[nn.Module]:
        """The large networks from samples (N, ...) to (N, ...), which may be compiled or run in pieces."""
        return []

    def frozen(self, step: int) -> list[nn.Parameter]:
        """Parameters that get no gradient, momentum or decay at this step."""
        return []

    def review(self, means: dict[str, Tensor], steps: int) -> dict[str, float]:
        """Figures to log, from the statistics' means over all workers and the last `steps` steps.

        Every worker calls it with the same values, on the host. It raises an OrrayError to stop the run.
        """
        return {name: mean.item() for name, mean in means.items()}

    def embed(self, batch: Batch) -> Tensor:
        """Features (N, width) of whole, unaugmented samples."""
        raise NotImplementedError
