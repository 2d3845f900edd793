"""CUDA graphs: one launch for a whole function, where launching its kernels takes longer than they do."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from orray.errors import OrrayError

Tensors = dict[str, Tensor]
WARM_UP = 3  # Plain calls first, in which cuDNN searches, the compiler runs and NCCL connects.
WORTH_RECORDING = 10  # Replays. After a graph that had fewer, the next is put off for twice as long.


class Replay:
    """Calls a function of tensors, and replays its kernels once it has been called alike a few times.

    There is one graph at a time, as each holds all the memory that its function uses.
    """

    def __init__(self) -> None:
        self.warm_up = WARM_UP
        self._start(None)

    def _start(self, key: object) -> None:
        self.key, self.calls = key, 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: Tensors = {}
        self.outputs: Tensors = {}

    def __call__(self, function: Callable[[Tensors], Tensors], inputs: Tensors, phase: Hashable) -> Tensors:
        """Calls of one `phase` must launch the same kernels; None is for those that cannot be replayed.

        The next call may overwrite the result.
        """
        key = phase, [(name, tensor.shape, tensor.dtype) for name, tensor in inputs.items()]
        if key != self.key:
            if self.graph and self.calls < self.warm_up + WORTH_RECORDING:
                self.warm_up *= 2
            self._start(key)
        self.calls += 1
        if phase is None or self.calls <= self.warm_up or not all(each.is_cuda for each in inputs.values()):
            return function(inputs)
        if self.graph is None:
            self.inputs = {name: torch.empty_like(tensor) for name, tensor in inputs.items()}
            self.graph, self.outputs = _record(function, self.inputs)
        torch._foreach_copy_(list(self.inputs.values()), list(inputs.values()))
        self.graph.replay()
        return self.outputs


def _record(function: Callable[[Tensors], Tensors], inputs: Tensors) -> tuple[torch.cuda.CUDAGraph, Tensors]:
    graph = torch.cuda.CUDAGraph()
    try:
        # Other threads go on using the GPU meanwhile, to upload batches and to watch the collectives.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            return graph, function(inputs)
    except RuntimeError as error:
        reason = str(error.__context__ or error).splitlines()[0]
        raise OrrayError(f"This step does not run as a CUDA graph ({reason}). Add --graphs false.") from error
