"""One step of training: the loss, its gradients, their sum over the workers, and the update."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from orray.engine import hardware
from orray.engine.job import LoopConfig
from orray.errors import OrrayError
from orray.methods.base import Batch, Method
from orray.ops.collectives import GradientSum, copy_from_first, sum_across_workers, world_size
from orray.ops.convolution import choose_cpu_kernels
from orray.ops.graphs import Replay, Tensors
from orray.ops.pieces import in_pieces
from orray.ops.syncnorm import SharedBatchNorm, share_batch_norms

WORTH_COMPILING = 250_000  # Samples for one worker. With fewer, compiling takes longer than it saves.
GRADIENT = "gradient of "


class Step:
    """Trains `method` on a worker that holds a `share` of the batch, for about `steps` more steps."""

    def __init__(
        self, method: Method, config: LoopConfig, device: torch.device, share: float, steps: int
    ) -> None:
        self.method, self.device, self.share = method, device, share
        hardware.place(method, device)
        if device.type == "cpu":
            choose_cpu_kernels(method)
        elif world_size() > 1:
            share_batch_norms(method)
        is_long = steps * config.batch_size / world_size() >= WORTH_COMPILING
        compiles = device.type == "cuda" and is_long if config.compile is None else config.compile
        _prepare_trunks(method, compiles, config.accumulate)

        self.weights = {name: each for name, each in method.named_parameters() if each.requires_grad}
        for weight in self.weights.values():
            copy_from_first(weight.data)  # Processors of another kind may draw other random numbers.
        self.precision = hardware.shared_precision(device, config.precision)
        self.optimizer = config.optimizer.build(self.weights.values(), config.graphs)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == "fp16")
        self.sum = GradientSum(list(self.weights.values()))
        self.replay = Replay()
        # Gloo works on the host, and so does the keeping of random states for pieces that run again.
        on_device = world_size() == 1 or "nccl" in dist.get_backend()
        self.replays = config.graphs and on_device and config.accumulate == 1

    def __call__(self, batch: Batch, step: int, rate: float) -> Tensors:
        """The method's loss and statistics, from before the update."""
        results = dict(self.replay(partial(self._differentiate, step), batch, self._phase(batch, step)))
        for name, weight in self.weights.items():
            weight.grad = results.pop(GRADIENT + name, None)
        for weight in self.method.frozen(step):
            weight.grad = None
        self.sum()
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.scaler.unscale_(self.optimizer)  # Left to a fused kernel, it would come after LARC's norms.
        with hardware.autocast(self.device, self.precision):  # For Muon's matrix products.
            self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return {name: value.clone() for name, value in results.items()}

    def release(self) -> None:
        """Give the graph's memory back. Whoever uses the method meanwhile may also move its weights."""
        self.replay = Replay()

    def _phase(self, batch: Batch, step: int) -> Hashable:
        if not self.replays or (phase := self.method.phase(step)) is None:
            return None
        # NCCL wants all workers to record and replay together, though each pads its own images.
        # The hosts compare notes, so no GPU waits for this.
        shapes = hash(tuple((each.shape, each.dtype) for each in batch.values()))
        return phase, sum_across_workers(torch.tensor([shapes >> 16])).item()

    def _differentiate(self, step: int, batch: Batch) -> Tensors:
        with hardware.autocast(self.device, self.precision):
            outputs = self.method(batch, step)
        self.scaler.scale(outputs["loss"] * self.share).backward()
        gradients = {GRADIENT + name: each.grad for name, each in self.weights.items()}
        return {name: each.detach() for name, each in (outputs | gradients).items() if each is not None}

    def state_dict(self) -> dict[str, Any]:
        """Every worker must ask for it, because gathering a queue is a collective."""
        optimizer = self.optimizer.state_dict() | {"scaler": self.scaler.state_dict()}
        return {"method": self.method.state_dict(), "optimizer": optimizer}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.method.load_state_dict(state["method"])
        self.optimizer.load_state_dict(state["optimizer"])
        if scale := state["optimizer"].get("scaler"):  # None is kept in other precisions than fp16.
            self.scaler.load_state_dict(scale)


def _prepare_trunks(method: Method, compiles: bool, pieces: int) -> None:
    if pieces > 1 and not method.trunks():
        raise OrrayError("This model cannot take its batch in pieces. Leave --accumulate out.")
    for trunk in method.trunks() if compiles or pieces > 1 else ():
        training = trunk.forward
        # A collective at each norm would cut the compiler's graph into single layers.
        if compiles and not any(isinstance(each, SharedBatchNorm) for each in trunk.modules()):
            training = torch.compile(training, dynamic=False)
        if pieces > 1:
            training = partial(in_pieces, trunk, training, pieces)
        _train_with(trunk, training)


def _train_with(trunk: nn.Module, training: Callable[[Tensor], Tensor]) -> None:
    """Validation keeps the plain forward pass: it holds no activations, and its shapes vary."""
    plain = trunk.forward
    trunk.forward = lambda inputs: (training if torch.is_grad_enabled() else plain)(inputs)
