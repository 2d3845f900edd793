"""Networks as ONNX, each compared with PyTorch in onnxruntime before anyone gets it."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from orray.errors import OrrayError
from orray.pipelines.training import RunConfig

OPSET = 18
TOLERANCE = 1e-4  # Of the largest output.


@dataclass(frozen=True)
class Graph:
    """`function` runs `module` on the inputs that `example` makes for a size. It is traced at the first.

    `axes` names the axes that follow the size. Its keys that are no inputs are the outputs, in order.
    """

    name: str
    module: nn.Module
    function: Callable[..., Any]
    example: Callable[[int], dict[str, Tensor]]
    axes: dict[str, dict[int, str]]
    sizes: tuple[int, ...] = (2, 1, 3)

    def export(self) -> tuple[bytes, float]:
        """The file, and its largest difference from PyTorch."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            examples = [*map(self.example, self.sizes)]
        try:
            content = self._trace(examples[0])
            difference = max(self._differences(content, examples))
        except Exception as error:  # The exporter and the runtime raise many types.
            raise self._refusal(str(error).strip().partition("\n")[0].rstrip(".")) from error
        if not difference <= TOLERANCE:
            raise self._refusal(f"it would differ from PyTorch by {difference:.2g} of its largest output")
        return content, difference

    def _trace(self, example: dict[str, Tensor]) -> bytes:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():  # What they warn of is checked.
            torch.onnx.export(
                _Traced(self).eval(),
                tuple(example.values()),
                content := io.BytesIO(),  # type: ignore[arg-type]
                input_names=list(example),
                output_names=[name for name in self.axes if name not in example],
                dynamic_axes=self.axes,
                opset_version=OPSET,
                dynamo=False,  # A trace takes a second, keeps a GRU's length open, and records no paths.
            )
        return content.getvalue()

    @torch.no_grad()
    def _differences(self, content: bytes, examples: list[dict[str, Tensor]]) -> list[float]:
        import onnxruntime

        session, found = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]), []
        for inputs in examples:
            ours = self.function(*inputs.values())
            theirs = session.run(None, {name: value.numpy() for name, value in inputs.items()})
            for one, other in zip(ours if isinstance(ours, tuple) else [ours], theirs, strict=True):
                apart = np.abs(one.numpy() - other).max() if one.shape == other.shape else np.inf
                found.append(float(np.nan_to_num(apart / max(1e-6, one.abs().max().item()), nan=np.inf)))
        return found

    def _refusal(self, reason: str) -> OrrayError:
        return OrrayError(
            f"Cannot write {self.name}.onnx: {reason}. For a bundle without it, give --onnx false."
        )


class _Traced(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        # Not the module itself, whose extra state the exporter would take for tensors.
        self.weights, self.function = nn.ParameterList(graph.module.parameters()), graph.function

    def forward(self, *inputs: Tensor) -> Any:
        with _InOnnxTerms():
            return self.function(*inputs)


class _InOnnxTerms(TorchFunctionMode):
    """Spells out the operations for which the exporter has no translation."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function == Tensor.mT.__get__:  # type: ignore[attr-defined]
            return args[0].transpose(-2, -1)
        if function is Tensor.diff:
            joined = torch.cat([kwargs["prepend"], args[0]], -1)
            return joined[..., 1:] - joined[..., :-1]
        if function in (Tensor.nansum, Tensor.nanmean):
            known = ~args[0].isnan()
            total = args[0].where(known, 0).sum(*args[1:], **kwargs)
            return total if function is Tensor.nansum else total / known.float().sum(*args[1:], **kwargs)
        return function(*args, **kwargs)


def encoder_graph(encoder: nn.Module, config: RunConfig, name: str = "encoder") -> Graph:
    views = config.views
    shape = (config.channels, *[views.frames] * (views.frames > 1), views.size, views.size)
    axes = {"views": {0: "samples"}, "features": {0: "samples"}}
    return Graph(name, encoder, encoder.forward, lambda count: {"views": torch.randn(count, *shape)}, axes)
