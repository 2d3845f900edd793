"""The activations of a progress model's layers and gates over one video: the paper's series of step 1."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from orray.models.progress import ProgressDecoder
from orray.temporal.gates import recompute_gates

Activations = dict[str, np.ndarray]


@torch.no_grad()
def record(
    encoder: nn.Module, decoder: ProgressDecoder, passes: Iterable[Callable[[], Tensor]]
) -> Activations:
    """Each layer's (T, units). Each of `passes` runs the encoder over the next frames."""
    parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def keep(name: str, _: nn.Module, __: object, output: Tensor) -> None:
        parts[name].append(_stored(output.mean((2, 3)) if output.ndim == 4 else output))

    with ExitStack() as hooks:
        for number, stage in enumerate(_stages(encoder), 1):
            hooks.enter_context(stage.register_forward_hook(partial(keep, f"encoder{number}")))
        hidden = torch.cat([decoder.projection(run()).cpu() for run in passes])
    found = {name: np.concatenate(parts.pop(name)) for name in list(parts)} | {"projection": _stored(hidden)}
    if decoder.recurrent is not None:
        gates = recompute_gates(decoder.recurrent, hidden)
        found |= {name: _stored(values) for name, values in gates.items()}
        hidden = gates.popitem()[1].to(decoder.projection.weight.device)
        for number in (1, 2):
            hidden = decoder.head[2 * number - 2 : 2 * number](hidden)
            found[f"head{number}"] = _stored(hidden)
    return found


def _stages(encoder: nn.Module) -> list[nn.Module]:
    """The last layer at each of a timm CNN's resolutions, or else every ReLU. Maps count by their means."""
    if hasattr(encoder, "patch_embed"):  # Tokens are no maps, so a transformer counts by its output.
        return [encoder]
    if stages := getattr(encoder, "feature_info", None):
        return [encoder.get_submodule(stage["module"]) for stage in stages]
    # AlexNet's two wide layers would take a gigabyte over four hours. The projection stands for them.
    return [layer for layer in getattr(encoder, "features", encoder).modules() if isinstance(layer, nn.ReLU)]


def _stored(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()  # In half precision, a gate that rests near 1 would seem to move in steps.
