"""Where an encoder's weights start: what `--init` means, settled before any training."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from orray import storage
from orray.data.dataset import Dataset, digest
from orray.data.regimes import Fold
from orray.engine.run import Run
from orray.errors import OrrayError, suggestion
from orray.evaluation.documents import CONFIG
from orray.models.encoders import EncoderConfig, build_encoder
from orray.models.norms import use_group_norm
from orray.models.weights import load_weights, weights_digest
from orray.pipelines import sources
from orray.pipelines.progress import say
from orray.pipelines.sources import HUB, STARTS
from orray.pipelines.training import RunConfig


@dataclass(frozen=True)
class Start:
    """Names weights without holding them, so that it is cheap to send to workers.

    `label` is for tables, `key` is a digest of the weights, and `cases` are those that they have seen.
    """

    architecture: EncoderConfig
    size: int
    channels: int
    seed: int
    source: Run | str | None = None
    label: str = "scratch"
    key: str = ""
    cases: tuple[str, ...] = ()

    def encoder(self) -> tuple[nn.Module, int]:
        """A new encoder that holds these weights, and the width of its features."""
        encoder, width, _ = self._build()
        if self.source and self._key(encoder) != self.key:
            raise OrrayError(f"The weights in {self._name} have changed since this run began.")
        return encoder, width

    def checked(self) -> Start:
        """With its key and final label, once the weights have been seen to fit."""
        encoder, _, inflated = self._build()
        return replace(self, key=self._key(encoder), label="inflated " * inflated + self.label)

    @property
    def stamp(self) -> str:
        """What a run records, so that it never resumes from other weights. The seed fixes random ones."""
        return self.key if self.source else ""

    @property
    def _name(self) -> str | None:
        return self.source.uri if isinstance(self.source, Run) else self.source

    def _key(self, encoder: nn.Module) -> str:
        return digest(self.architecture.model_dump(), weights_digest(encoder))

    def _build(self) -> tuple[nn.Module, int, bool]:
        name, norm = self.architecture.name, self.architecture.norm
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            encoder, width = build_encoder(name, self.size, self.channels)
        if norm == "group":
            use_group_norm(encoder)
        if self.source is None:
            return encoder, width, False
        source = self.source
        weights = sources.run_weights(source) if isinstance(source, Run) else sources.read_weights(source)
        try:
            return encoder, width, load_weights(encoder, weights)
        except OrrayError as mismatch:
            batch = norm == "group" and any(key.endswith("running_mean") for key in weights)
            fix = " They need --encoder.norm batch." if batch else ""
            raise OrrayError(f"The weights in {self._name} do not fit {name}: {mismatch}.{fix}") from None


def find_start(config: RunConfig, dataset: Dataset, folds: Sequence[Fold] = ()) -> Start:
    start, init = Start(config.encoder, config.views.size, config.channels, config.seed), config.init
    if not config.channels:
        if init != "scratch":
            raise OrrayError(f"--init {init} is for an image encoder, but --inputs names no images.")
        return replace(start, key=digest("no encoder"))
    if init == "scratch":
        return start.checked()
    if init == "kinetics":
        if config.views.frames == 1:
            raise OrrayError("Kinetics weights are for clips. For frames, use --init imagenet.")
        if config.kinetics:  # I3D's authors publish on no hub, so the user says where a copy is.
            return replace(start, source=config.kinetics, label="Kinetics").checked()
    if init in ("imagenet", "kinetics"):
        start = replace(start, source=sources.imagenet_source(config.encoder.name), label="ImageNet")
        if init == "kinetics":
            say("Inflated ImageNet stands in for Kinetics, as --kinetics names no copy of those weights.")
        return start.checked()
    if init.startswith(HUB):
        return replace(start, source=init, label=init.removeprefix(HUB)).checked()
    name = os.path.basename(init)
    if not storage.exists(init):
        raise OrrayError(f"--init {init} is neither a run nor a file.{suggestion(name, STARTS)}")
    if os.path.isdir(init) or storage.exists(storage.join(init, CONFIG)):
        return _from_run(start, Run(init), dataset, folds).checked()
    return replace(start, source=init, label=name).checked()


def _from_run(start: Start, run: Run, dataset: Dataset, folds: Sequence[Fold]) -> Start:
    settings = single_model(run)
    if learns_from_tracks(settings):
        raise OrrayError(f"{run.uri} learned from tracked people, not from images. Give --init another run.")
    theirs = {name: settings[f"encoder.{name}"] for name in ("name", "norm")}
    if flags := [f"--encoder.{k} {v}" for k, v in theirs.items() if v != getattr(start.architecture, k)]:
        if settings["views.frames"] > 1 or start.architecture.name != theirs["name"]:
            flags.append(f"--views.frames {settings['views.frames']}")
        raise OrrayError(f"The encoder of {run.uri} is another one. To match it, use {' '.join(flags)}.")
    label, cases = ancestry(run, dataset, folds)
    return replace(start, source=run, label=label, cases=cases)


def single_model(run: Run) -> dict[str, Any]:
    """The settings of a run that holds one model."""
    settings = run.settings()
    if "encoder.name" not in settings or settings.get("cross_validate"):
        raise OrrayError(f"{run.uri} holds many models, not one. Give --init a single run.")
    return settings


def learns_from_tracks(settings: Mapping[str, Any]) -> bool:
    return settings.get("task") == "action" or settings.get("method.name") == "joints"


def ancestry(run: Run, dataset: Dataset, folds: Sequence[Fold]) -> tuple[str, tuple[str, ...]]:
    """What tables call a start from this run, and the cases that it has seen, of which none may be tested."""
    # By name, not by fingerprint: the same case ingested again at another size is still the same case.
    cases = tuple(run.origin()["cases"])
    if leaked := sorted({case for fold in folds for case in fold.test} & set(cases)):
        raise OrrayError(
            f"{run.uri} was trained on {len(leaked)} test case(s) of {dataset.uri}, such as {leaked[0]!r}, "
            "so scores would flatter it. Pretrain without them, or rename cases that only share a name."
        )
    if run.summary() is None:
        say(f"{run.uri} is unfinished: starting from the weights that it has so far.")
    return "fine-tuned" if "task" in run.settings() else "pretrained", cases
