"""Reads weights from a file, a run or a hub. Nothing here runs code from the file."""

import io
from contextlib import suppress
from typing import Annotated

import safetensors.torch
import torch
from pydantic import BeforeValidator

from orray import storage
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.models.encoders import INFLATED
from orray.models.weights import Weights

HUB = "hf:"
STARTS = ("scratch", "imagenet", "kinetics")
TORCHVISION = {"i3d": "torchvision:googlenet", "alexnet": "torchvision:alexnet"}  # By the encoder they start.
HUB_FILES = ("model.safetensors", "pytorch_model.bin")
ENVELOPES = ("state_dict", "model_state_dict", "model")


def _locate(source: storage.Location) -> str:
    is_name = isinstance(source, str) and (source in STARTS or source.startswith(HUB))
    return str(source) if is_name else storage.resolve(source)


Source = Annotated[str, BeforeValidator(_locate)]


def imagenet_source(encoder: str) -> str:
    if encoder in TORCHVISION:
        return TORCHVISION[encoder]
    import timm

    card = timm.get_pretrained_cfg(encoder.removesuffix(INFLATED), allow_unregistered=True)
    if card is None or not card.hf_hub_id or "in1k" not in (card.tag or ""):
        raise OrrayError(
            f"No ImageNet weights are known for the encoder {encoder!r}. "
            "Use an --encoder such as resnet18 or resnet18-3d, or give --init a run or a file."
        )
    return HUB + card.hf_hub_id


def read_weights(source: str) -> Weights:
    """From one of TORCHVISION, hf:OWNER/NAME, hf:OWNER/NAME/FILE or the URI of a file."""
    if source in TORCHVISION.values():
        return _from_torchvision(source.partition(":")[2])
    content = storage.read(_download(source) if source.startswith(HUB) else source)
    try:
        if content[8:9] == b"{":  # A safetensors header follows its 8-byte length.
            return safetensors.torch.load(content)
        weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:
        raise OrrayError(f"{source} is neither safetensors nor a torch file of plain tensors.") from error
    if isinstance(weights, dict):
        weights = next((weights[name] for name in ENVELOPES if name in weights), weights)
    if not isinstance(weights, dict) or not all(
        isinstance(name, str) and isinstance(value, torch.Tensor) for name, value in weights.items()
    ):
        raise OrrayError(f"{source} holds no state dict. For orray's own checkpoints, name the run instead.")
    return weights


def run_weights(run: Run) -> Weights:
    """The chosen checkpoint's encoder. An activity run tunes its encoder in a stage of its own."""
    stage = Run(run.path("encoder"))
    state = (stage if stage.step() else run).chosen()["method"]
    if not (weights := {name: value for name, value in state.items() if name.startswith("encoder.")}):
        raise OrrayError(f"{run.uri} trained no encoder. Give --init what that run started from.")
    return weights


def _download(source: str) -> str:
    import huggingface_hub
    from huggingface_hub.errors import EntryNotFoundError

    parts = source.removeprefix(HUB).split("/", 2)
    if len(parts) < 2 or not all(parts):
        raise OrrayError(f"{source!r} should read hf:OWNER/NAME or hf:OWNER/NAME/FILE.")
    repository, files = "/".join(parts[:2]), parts[2:] or HUB_FILES
    try:
        # The cache first, so that trials and workers neither wait for the hub nor see it change.
        for cached in (True, False):
            for file in files:
                with suppress(EntryNotFoundError):
                    return str(huggingface_hub.hf_hub_download(repository, file, local_files_only=cached))
    except Exception as error:  # HTTP clients raise many types.
        raise OrrayError(f"Cannot fetch {source}: {_reason(error)}. Give --init a file instead.") from error
    raise OrrayError(f"Cannot fetch {source}: the hub is out of reach, or has no {' or '.join(files)} there.")


def _from_torchvision(model: str) -> Weights:
    from torchvision.models import get_model_weights

    published = get_model_weights(model)["IMAGENET1K_V1"]
    try:
        return dict(published.get_state_dict(check_hash=True, weights_only=True, progress=False))
    except (OSError, RuntimeError) as error:
        raise OrrayError(
            f"Cannot fetch {published.url}: {_reason(error)}. "
            "Give --init a copy of that file, or use --encoder resnet18 (resnet18-3d for clips)."
        ) from error


def _reason(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
