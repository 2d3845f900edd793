"""Change points of every layer, and its units ranked. Only `studied` videos shape either."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel

from orray.data.playlist import Video
from orray.data.writer import Map
from orray.pipelines.marking.store import ActivationStore
from orray.temporal.blends import SUFFIX, blend, blended
from orray.temporal.events import Component, Ranked, Trial, distinct, rank_layer
from orray.temporal.pelt import Detector, stride, thinned

FORMAT_VERSION = 1
SEEDS = 6  # Events for which each layer gets a blend.


class Layer(BaseModel):
    penalty: float
    changes: dict[str, list[int]]  # Steps, by case.
    units: list[tuple[Component, float]]  # Each at its best threshold, with its score.
    weights: list[list[float]] | None = None  # Of a layer of blends: (units of the layer, blends).


class Analysis(BaseModel):
    format_version: int = FORMAT_VERSION
    layers: dict[str, Layer]
    events: list[tuple[Component, float]]  # The best component of each distinct event, best first.

    def trace(self, store: ActivationStore, video: Video, component: Component) -> np.ndarray:
        """The component's activation (T,)."""
        values = store.read(video, component.layer.removesuffix(SUFFIX))
        if (weights := self.layers[component.layer].weights) is None:
            return values[:, component.unit]
        return values @ np.array(weights, np.float32)[:, component.unit]


@dataclass(frozen=True)
class Analyst:
    """`count` is the mean number of change points to find in a studied video."""

    store: ActivationStore
    videos: Sequence[Video]
    studied: Sequence[Video]
    count: float

    def analyse(self, names: Sequence[str], apply: Map) -> Analysis:
        found = dict(zip(names, apply(self._detect, names), strict=True))
        if seeds := distinct((each for _, ranked in found.values() for each in ranked), SEEDS):
            layers = [(name, layer) for name, (layer, _) in found.items()]
            blends = apply(partial(self._blend, seeds), layers)
            found |= dict(zip((name + SUFFIX for name in names), blends, strict=True))
        events = distinct((each for _, ranked in found.values() for each in ranked), SEEDS)
        return Analysis(layers={name: layer for name, (layer, _) in found.items()}, events=_scores(events))

    @property
    def _lengths(self) -> list[int]:
        return [video.length for video in self.studied]

    def _detect(self, name: str) -> tuple[Layer, list[Ranked]]:
        signals = self._signals(name)
        detector = Detector.of(np.concatenate(signals)).tuned(signals, self._lengths, self.count)
        changes = {
            video.recording.case: detector.changes(self.store.read(video, name)).tolist()
            for video in self.videos
        }
        ranked = rank_layer(name, self._trials(signals, changes), self._lengths)
        return Layer(penalty=detector.penalty, changes=changes, units=_scores(ranked)), ranked

    def _blend(self, seeds: list[Ranked], named: tuple[str, Layer]) -> tuple[Layer, list[Ranked]]:
        name, layer = named
        trials = self._trials(self._signals(name), layer.changes)
        weights = blend(trials, self._lengths, seeds)
        ranked = rank_layer(name + SUFFIX, blended(trials, weights), self._lengths)
        return layer.model_copy(update={"units": _scores(ranked), "weights": weights.tolist()}), ranked

    def _signals(self, name: str) -> list[np.ndarray]:
        return [thinned(self.store.read(video, name)) for video in self.studied]

    def _trials(self, signals: list[np.ndarray], changes: dict[str, list[int]]) -> list[Trial]:
        return [
            Trial(signal, np.array(changes[video.recording.case], int) // stride(video.length))
            for signal, video in zip(signals, self.studied, strict=True)
        ]


def _scores(ranked: Sequence[Ranked]) -> list[tuple[Component, float]]:
    return [(each.component, each.score) for each in ranked]
