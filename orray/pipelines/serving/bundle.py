"""All that a model needs to run, and nothing of the cases or the machine that it was trained on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
from torch import Tensor

from orray import storage
from orray.config import Config
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.documents import CARD, Document, read_document, require
from orray.models.weights import Weights

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"
LOCAL = ("data", "out", "init", "kinetics", "graph", "observables", "smooth", "engine", "workers", "device")


@dataclass(frozen=True)
class Bundle:
    """A `card` of plain values, and `weights`. A model that stands on others has their bundles as `parts`."""

    card: Document
    weights: Weights = field(default_factory=dict)
    parts: dict[str, Bundle] = field(default_factory=dict)

    @classmethod
    def of(cls, kind: str, run: Run, state: Mapping[str, Any], **about: Any) -> Bundle:
        """From a run, the `state` dict of its networks, and whatever else their kind needs."""
        summary = run.summary() or {}
        dataset = summary.get("dataset", {})
        card = {
            "kind": kind,
            "classes": [],
            "settings": {name: value for name, value in run.settings().items() if name not in LOCAL},
            "ingest": {name: _general(value) for name, value in dataset.get("ingest", {}).items()},
            "state": {name: value for name, value in state.items() if not isinstance(value, Tensor)},
            "provenance": {key: summary.get(key, {}) for key in ("versions", "metrics")}
            | {"dataset": run.origin()["dataset"], "simulated": dataset.get("simulated")}
            | {"finished": bool(summary)},
        }
        weights = {name: value for name, value in state.items() if isinstance(value, Tensor)}
        return cls(json.loads(json.dumps(card | about)), weights)  # Just as it would come back from a file.

    @classmethod
    def read(cls, folder: str) -> Bundle:
        card = read_document(uri := storage.join(folder, CARD))
        sections = dict.fromkeys(("settings", "ingest", "state", "provenance"), dict)
        require(card, sections | {"kind": str, "classes": list, "parts": list, "sha256": str}, uri)
        content = storage.read(storage.join(folder, WEIGHTS))
        if hashlib.sha256(content).hexdigest() != card.pop("sha256"):
            raise OrrayError(
                f"{WEIGHTS} in {folder} is damaged, or is another model's. Copy the bundle again."
            )
        parts = {name: cls.read(storage.join(folder, name)) for name in card.pop("parts")}
        del card["format_version"]
        return cls(card, safetensors.torch.load(content), parts)

    def write(self, folder: str) -> None:
        """The card goes last, and so marks a whole bundle."""
        for name, part in self.parts.items():
            part.write(storage.join(folder, name))
        storage.write(storage.join(folder, WEIGHTS), content := serialised(self.weights))
        about = {"parts": list(self.parts), "sha256": hashlib.sha256(content).hexdigest()}
        card = {"format_version": FORMAT_VERSION} | self.card | about
        storage.write(storage.join(folder, CARD), json.dumps(card, indent=1).encode())

    @property
    def digest(self) -> str:
        content = hashlib.sha256(json.dumps([self.card, [it.digest for it in self.parts.values()]]).encode())
        for name, value in sorted(self.weights.items()):
            content.update(name.encode())
            content.update(value.flatten().numpy().data)
        return content.hexdigest()[:24]

    def config[C: Config](self, kind: type[C]) -> C:
        return kind.parse(self.card["settings"], {"data": "/", "out": "/"})  # Neither is ever looked at.

    def state(self, prefix: str = "") -> dict[str, Any]:
        """The state dict of the module whose names start with `prefix`."""
        extra = {
            name: {key: tuple(it) if isinstance(it, list) else it for key, it in value.items()}
            for name, value in self.card["state"].items()
        }
        found = (self.weights | extra).items()
        return {name.removeprefix(prefix): value for name, value in found if name.startswith(prefix)}


def serialised(weights: Weights) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in weights.items()})


def _general(setting: Any) -> Any:
    """Without the values for single cases, which are named CASE/CAMERA."""
    if isinstance(setting, dict):
        return {name: value for name, value in setting.items() if "/" not in name}
    return setting
