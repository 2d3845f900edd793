"""From a case to the HSMM's observations, by rules that are fitted on training cases alone."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from orray import storage
from orray.errors import OrrayError
from orray.pipelines.segmenting.cases import Case
from orray.pipelines.segmenting.config import HsmmConfig
from orray.pipelines.segmenting.projection import Projection
from orray.pipelines.segmenting.symbols import Symbols, choose_symbols

FORMAT_VERSION = 1
OBSERVER = "observer.json"


@dataclass(frozen=True)
class Observer:
    """`continuous` are the columns of `channels` that go through the projection."""

    channels: Sequence[str]
    symbols: list[Symbols]
    continuous: list[int]
    projection: Projection

    @classmethod
    def fit(
        cls, config: HsmmConfig, channels: Sequence[str], cases: Sequence[Case], labels: Sequence[np.ndarray]
    ) -> Observer:
        symbols = list(choose_symbols(config.sensors, channels, cases, config.rate))
        others = set(range(len(channels))) - {each.channel for each in symbols}
        continuous = sorted(others) if config.sensors.gaussian else []
        projection = Projection.fit(
            [case.mean[:, continuous] for case in cases], labels, config.sensors, config.rate
        )
        if not (any(each.levels > 1 for each in symbols) or projection.axes.size or config.observables):
            raise OrrayError(
                "No observable varies in the training cases. Choose other --sensors.channels, "
                "or bin some in the recipe."
            )
        return cls(channels, symbols, continuous, projection)

    @classmethod
    def parse(cls, saved: dict[str, Any]) -> Observer:
        symbols = [Symbols(each["channel"], each["of"], np.array(each["marks"])) for each in saved["symbols"]]
        moments, axes = saved["projection"]["moments"], saved["projection"]["axes"]
        projection = Projection(moments and np.array(moments), np.array(axes) if axes else np.empty((0, 0)))
        return cls(saved["channels"], symbols, saved["continuous"], projection)

    def __call__(self, config: HsmmConfig, case: Case) -> np.ndarray:
        """(T, F): the sensors' symbols, the learned ones, and then the Gaussian values."""
        values = self.projection(case.mean[:, self.continuous], config.sensors, config.rate)
        return np.column_stack([*(each(case, config.rate) for each in self.symbols), case.learned, values])

    def save(self, uri: str) -> None:
        document = {"format_version": FORMAT_VERSION} | asdict(self)
        storage.write(uri, json.dumps(document, default=np.ndarray.tolist).encode())
