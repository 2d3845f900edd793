"""What the page of change points shows: traces, and the frames around events and changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orray.data.playlist import Video
from orray.evaluation.rendering import render
from orray.evaluation.traces import film_strip, trace_plot
from orray.pipelines.marking.analysis import Analysis
from orray.pipelines.marking.choice import Entry, entry_line
from orray.pipelines.marking.store import ActivationStore
from orray.temporal.blends import SUFFIX
from orray.temporal.events import Component, onset_of

AROUND = np.array([-4, -1, 0, 3])  # Steps from a change to the frames that show it.
EVENT_TRIALS, LAYER_TRIALS, CHANGES, UNITS = 6, 2, 30, 3


@dataclass(frozen=True)
class Page:
    analysis: Analysis
    store: ActivationStore
    videos: Sequence[Video]

    def render(self, out: str, chosen: Sequence[Entry], simulated: bool) -> str:
        titles = {entry.component(self.analysis): entry.title for entry in chosen}
        scores = dict(self.analysis.events) | {
            component: score
            for entry in chosen
            for component, score in self.analysis.layers[entry.layer].units
            if component in titles
        }
        events = [
            {
                "component": each,
                "title": titles.get(each),
                "score": scores.get(each),
                "line": entry_line(each),
            }
            | {"trials": [self._event(video, each) for video in self.videos[:EVENT_TRIALS]]}
            for each in dict.fromkeys([*titles, *scores])
        ]
        layers = [self._layer(name) for name in self.analysis.layers if not name.endswith(SUFFIX)]
        trials = len(self.videos)
        return render(
            "changepoints.html", out, "Change points", simulated, events=events, layers=layers, trials=trials
        )

    def _event(self, video: Video, component: Component) -> dict[str, Any]:
        trace = self.analysis.trace(self.store, video, component)
        onsets = [step for step in [int(onset_of(component.past(trace)))] if 0 < step < len(trace)]
        return self._trial(video, component.layer, [trace], onsets, component.threshold)

    def _layer(self, name: str) -> dict[str, Any]:
        layer, trials = self.analysis.layers[name], []
        best = sorted(layer.units, key=lambda unit: -unit[1])[:UNITS]
        for video in self.videos[:LAYER_TRIALS]:
            traces = self.store.read(video, name)[:, [component.unit for component, _ in best]].T
            trials.append(
                self._trial(video, name, list(traces), layer.changes[video.recording.case][:CHANGES])
            )
        count = np.mean([len(layer.changes[video.recording.case]) for video in self.videos])
        return {"name": name, "layer": layer, "count": count, "best": best, "trials": trials}

    def _trial(
        self,
        video: Video,
        layer: str,
        traces: list[np.ndarray],
        steps: list[int],
        threshold: float | None = None,
    ) -> dict[str, Any]:
        changes, rows = self.analysis.layers[layer].changes[video.recording.case], video.rows()
        frames = (video.frames(rows.take(step + AROUND, mode="clip"))["video"] for step in steps)
        return {
            "case": video.recording.case,
            "plot": trace_plot(traces, changes, [] if threshold is None else steps, threshold),
            "strips": [
                (video.time[step], film_strip(each)) for step, each in zip(steps, frames, strict=True)
            ],
        }
