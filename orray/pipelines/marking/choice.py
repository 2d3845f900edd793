"""observables.yaml: the components that become observables, chosen automatically and open to editing."""

import json
from dataclasses import replace

import numpy as np
from pydantic import Field, NonNegativeInt

from orray import storage
from orray.config import Config, parse_yaml
from orray.data.playlist import Video
from orray.errors import OrrayError, suggestion
from orray.pipelines.marking.analysis import Analysis
from orray.pipelines.marking.store import ActivationStore
from orray.temporal.events import Component, onset_of
from orray.temporal.observables import MISSING

CHOICE = "observables.yaml"
HEADING = """\
# The components that become observables. Edit this list, then repeat the command.
# A line needs a layer and a unit; without `rises` or `threshold`, the best found is used.
# An observable is 1 from its event on, or with `latch: false` only while past the threshold.
observables:
"""


class Entry(Config):
    layer: str
    unit: NonNegativeInt
    name: str = ""
    rises: bool | None = None
    threshold: float | None = None
    latch: bool = True

    @property
    def title(self) -> str:
        return self.name or f"{self.layer} {self.unit}"

    def component(self, analysis: Analysis) -> Component:
        given = self.model_dump(include={"rises", "threshold"}, exclude_none=True)
        return replace(analysis.layers[self.layer].units[self.unit][0], **given)

    def values(self, analysis: Analysis, trace: np.ndarray) -> np.ndarray:
        """(T,). An event that a trial never shows was probably overlooked, so then nothing is claimed."""
        past = self.component(analysis).past(trace)
        if not self.latch:
            return past
        steps, onset = len(past), onset_of(past)
        return np.arange(steps) >= onset if 0 < onset < steps else np.full(steps, MISSING)


class Choice(Config):
    observables: list[Entry] = Field(min_length=1)


def observed(analysis: Analysis, store: ActivationStore, video: Video, chosen: list[Entry]) -> np.ndarray:
    """The observables (T, chosen) of one video."""
    columns = [
        each.values(analysis, analysis.trace(store, video, each.component(analysis))) for each in chosen
    ]
    return np.stack(columns, axis=1).astype(np.int16)


def entry_line(component: Component) -> str:
    about = f"rises: {json.dumps(component.rises)}, threshold: {component.threshold:g}"
    return f"- {{layer: {component.layer}, unit: {component.unit}, {about}}}"


def propose(analysis: Analysis, count: int) -> bytes:
    """The best `count` events, and the others as comments."""
    lines = [
        f"  {'' if place < count else '# '}{entry_line(component)}  # Scores {score:.2f}.\n"
        for place, (component, score) in enumerate(analysis.events)
    ]
    return (HEADING + "".join(lines)).encode()


def read_choice(uri: str, analysis: Analysis) -> list[Entry]:
    settings = parse_yaml(storage.read(uri), uri)
    if settings == {"observables": None}:
        raise OrrayError(f"{uri} lists no component. Add one, such as '- {{layer: projection, unit: 0}}'.")
    try:
        entries = Choice.parse(settings).observables
    except OrrayError as error:
        raise OrrayError(f"{uri}: {error}") from None
    for number, entry in enumerate(entries):
        if entry.layer not in analysis.layers:
            hint = suggestion(entry.layer, analysis.layers) or f" It has {', '.join(analysis.layers)}."
            raise OrrayError(f"{uri}: the model has no layer {entry.layer!r}.{hint}")
        if entry.unit >= (units := len(analysis.layers[entry.layer].units)):
            raise OrrayError(f"{uri}: {entry.layer} has units 0 to {units - 1}, and no {entry.unit}.")
        if entry.title in (other.title for other in entries[:number]):
            raise OrrayError(f"{uri} lists {entry.title!r} twice. Remove one, or give each a name.")
    return entries
