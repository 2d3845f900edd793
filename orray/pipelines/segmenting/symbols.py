"""Categorical observables from sensors: channels with few values as they are, and others in bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from orray.data.channels import match_channels
from orray.pipelines.segmenting.cases import Case
from orray.pipelines.segmenting.config import SensorConfig


@dataclass(frozen=True)
class Symbols:
    """One observable of column `channel`. `marks` are its values where `of` is "level", or else bin edges."""

    channel: int
    of: str
    marks: np.ndarray

    @property
    def levels(self) -> int:
        return len(self.marks) + (self.of != "level")

    def __call__(self, case: Case, rate: float) -> np.ndarray:
        """Symbols (T,), with NaN for a missing reading or a value that training never met."""
        values = _quantity(case, self.channel, self.of, rate)
        if self.of == "level":
            return np.where(np.isin(values, self.marks), np.searchsorted(self.marks, values), np.nan)
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.marks, values, side="right"))


def _quantity(case: Case, channel: int, of: str, rate: float) -> np.ndarray:
    values = case.latest[:, channel]
    if of in ("level", "value"):
        return values
    if of == "offset":
        return values if np.isnan(values).all() else values - np.nanmedian(values)
    change = np.diff(values, append=values[-1]) * np.float32(rate)
    return change if of == "change" else abs(change)


def choose_symbols(
    config: SensorConfig, channels: Sequence[str], cases: Sequence[Case], rate: float
) -> Iterator[Symbols]:
    def seen(channel: int, of: str) -> np.ndarray:
        values = np.concatenate([_quantity(case, channel, of, rate) for case in cases])
        return values[~np.isnan(values)]

    binned = set()
    for binning in config.bins:
        for channel in map(channels.index, match_channels(channels, binning.channels)):
            binned.add(channel)
            edges = np.array(binning.edges, np.float32)  # As readings are stored, so that 0.1 is on 0.1.
            if binning.count and len(values := seen(channel, binning.of)):
                edges = np.quantile(values, np.arange(1, binning.count) / binning.count, method="higher")
                # Where many readings equal the least, they get a bin to themselves.
                above = values[values > values.min()]
                edges = np.unique(edges.clip(above.min())) if len(above) else above
            yield Symbols(channel, binning.of, edges)
    for channel in sorted(set(range(len(channels))) - binned):
        if 0 < len(values := np.unique(seen(channel, "level"))) <= config.levels:
            yield Symbols(channel, "level", values)
