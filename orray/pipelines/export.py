"""`orray export`: a run as a bundle that stands alone, with its networks for onnxruntime and timm."""

import json
import os
from collections.abc import Iterator
from typing import Any

from orray import storage
from orray.config import Config, Uri
from orray.errors import OrrayError
from orray.evaluation.documents import CARD
from orray.models.encoders import CLIP_ENCODERS, INFLATED, build_encoder
from orray.pipelines import placement
from orray.pipelines.progress import say
from orray.pipelines.serving.bundle import Bundle, serialised
from orray.pipelines.serving.model import Model
from orray.pipelines.trained import load

Files = Iterator[tuple[str, bytes]]
MARK = ".orray-export"  # Written first, so that an interrupted export is known from someone's own files.


class ExportConfig(Config):
    model: Uri
    """A run of pretrain, finetune or hsmm."""
    out: Uri
    """The folder for the bundle."""
    onnx: bool = True
    """With false, no ONNX files are written."""


def export(model: storage.Location, out: storage.Location, **settings: Any) -> str:
    """Write the bundle, and return its URI. A repeat writes the same one again."""
    config = ExportConfig.parse(settings, {"model": model, "out": out})
    placement.check_lasting(config.out)
    trained, names = load(config.model), storage.listing(config.out)
    bundle, mark = trained.portable(), storage.join(config.out, MARK)
    if CARD in names or MARK in names:
        held = Bundle.read(config.out).digest if CARD in names else storage.read(mark).decode()
        if held != bundle.digest:
            raise OrrayError(f"{config.out} holds another model. Choose a new --out.")
    elif others := [name for name in names if not name.startswith(".")]:
        raise OrrayError(f"{config.out} holds other files, such as {others[0]}. Choose a new --out.")
    if not bundle.card["provenance"]["finished"]:
        say(f"{config.model} is unfinished: exporting the weights that it has so far.")
    # Else onnxruntime, which checks the ONNX files, reports to Microsoft from the moment it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    files = dict(_files(trained, config.onnx))  # All are made, and checked, before any is written.
    storage.write(mark, bundle.digest.encode())
    for name, content in files.items():
        storage.write(storage.join(config.out, name), content)
    bundle.write(config.out)
    storage.remove(mark)
    say(f"Exported: {config.out}")
    return config.out


def _files(model: Model, onnx: bool) -> Files:
    for graph in model.graphs() if onnx else ():
        content, difference = graph.export()
        sizes = ", ".join(map(str, sorted(graph.sizes)))
        say(f"{graph.name}.onnx is within {difference:.1g} of PyTorch at the lengths {sizes}.")
        yield f"{graph.name}.onnx", content
    for name in ("encoder", "depth_encoder"):
        yield from _for_timm(model, name)
    for name, part in model.parts.items():
        yield from ((f"{name}/{path}", content) for path, content in _files(part, onnx))


def _for_timm(model: Any, folder: str) -> Files:
    """What `timm.create_model("local-dir:FOLDER", pretrained=True)` reads."""
    if not (weights := model.bundle.state(f"{folder}.")) or model.kind == "action":
        return
    name, size, channels = model.config.encoder.name, model.config.views.size, model.config.channels
    if name in (*CLIP_ENCODERS, "small", "smallvit", "alexnet") or name.endswith(INFLATED):
        say(f"timm has no {name!r}, so this encoder is for orray.load and ONNX only.")
        return
    import timm

    if build_encoder(name, size, channels)[0].state_dict().keys() != weights.keys():
        say(f"timm's {name!r} has no group norms, so this encoder is for orray.load and ONNX only.")
        return
    fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    config = {
        "architecture": name,
        "num_classes": 0,
        "model_args": {"in_chans": channels} | ({"img_size": size} if fixed else {}),
        "pretrained_cfg": {"input_size": [channels, size, size], "fixed_input_size": fixed},
    }
    yield f"{folder}/config.json", json.dumps(config, indent=1).encode()
    yield f"{folder}/model.safetensors", serialised(weights)
