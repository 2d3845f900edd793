"""The activations of a progress model's layers and gates over one video: the paper's series of step 1."""

from collections.abc import Callable, Iterable, Iterator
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
) -> Iterator[Activations]:
    """Each layer's (frames, units) for each of `passes`, which run the encoder over a video in turn."""
    found: dict[str, Tensor] = {}

    def keep(name: str, _: nn.Module, __: object, output: Tensor) -> None:
        found[name] = output.mean((2, 3)) if output.ndim == 4 else output

    with ExitStack() as hooks:
        for number, stage in enumerate(_stages(encoder), 1):
            hooks.enter_context(stage.register_forward_hook(partial(keep, f"encoder{number}")))
        for run in passes:
            hidden = found["projection"] = decoder.projection(run())
            if decoder.recurrent is not None:
                found |= (gates := recompute_gates(decoder.recurrent, hidden.cpu(), found))
                hidden = gates.popitem()[1].to(hidden)
                for number in (1, 2):
                    hidden = found[f"head{number}"] = decoder.head[2 * number - 2 : 2 * number](hidden)
            # Not in half precision, where a gate that rests near 1 would seem to move in steps.
            yield {name: values.cpu().numpy() for name, values in found.items()}


def _stages(encoder: nn.Module) -> list[nn.Module]:
    """The last layer at each of a timm CNN's resolutions, or else every ReLU. Maps count by their means."""
    if hasattr(encoder, "patch_embed"):  # Tokens are no maps, so a transformer counts by its output.
        return [encoder]
    if stages := getattr(encoder, "feature_info", None):
        return [encoder.get_submodule(stage["module"]) for stage in stages]
    # AlexNet's two wide layers would take a gigabyte over four hours. The projection stands for them.
    return [layer for layer in getattr(encoder, "features", encoder).modules() if isinstance(layer, nn.ReLU)]
