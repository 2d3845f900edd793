"""A causal activity model on one case as it happens, in constant time and memory a step."""

import math
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from orray.data.activities import TICK
from orray.data.depth import DepthUnit
from orray.data.images import common_size, conform
from orray.data.labels import typical_period
from orray.data.pairing import ROUNDING
from orray.errors import OrrayError, suggestion
from orray.models.temporal import Stepper
from orray.pipelines.ingest_config import IngestConfig
from orray.pipelines.serving.cases import stacked

if TYPE_CHECKING:
    from orray.pipelines.serving.activity import ActivityModel

TIMED = 9  # The first frames, which tell a camera's rate.


class Moment(NamedTuple):
    """`label` is None, and `probabilities` (classes,) are NaN, where there is no data."""

    time: float
    label: str | None
    probabilities: np.ndarray


class Live:
    """One camera, and any sensors. Each instant gets what `predict` would give it."""

    def __init__(self, model: ActivityModel, fps: float | None) -> None:
        self._model, self._clock, scaler = model, model.config.temporal.clock, model.timeline.scaler
        self._camera = [_Camera(model, fps)] if model.config.image_inputs else []
        self._sensors = _Sensors(model.channels, self._clock.max_gap * self._clock.rate)
        self._sums = scaler.mean.new_zeros(3, len(scaler.mean), dtype=torch.float64)
        self._members = [Stepper(net) for net in model.timeline.members]  # type: ignore[arg-type]
        self._time, self._next = -math.inf, 0

    def step(
        self, time: float | None = None, sensors: Mapping[str, float] | None = None, **images: np.ndarray
    ) -> list[Moment]:
        """Take all that arrived at `time`, by default the next instant's, and return the instants up to it.

        `images` are `video` (H, W, 3) bytes, or `intensity` and `depth` (H, W), with depth in millimetres.
        """
        rate, wanted = self._clock.rate, self._model.config.image_inputs
        time = self._next / rate if time is None else time
        if not self._time < time < math.inf:
            raise OrrayError(
                f"The time {time:g} is not after {self._time:g}. Give all of one time in one step."
            )
        if images and images.keys() != set(wanted):
            raise OrrayError(
                f"This model takes {' and '.join(self._model.streams)}, not {' and '.join(images)}."
            )
        frame = conformed(images, self._model.bundle.card["ingest"]) if images else None
        row = self._sensors.ordered(sensors or {})
        instant = int(self._clock.following(time))
        if self._time == -math.inf:
            self._next = instant
        moments, self._time = self._until(instant), time
        self._sensors.add(row)
        if frame:
            self._camera[0].add(time, instant, frame)
        return moments + self._until(math.floor((time + TICK) * rate) + 1)

    @torch.no_grad()
    def _until(self, stop: int) -> list[Moment]:
        moments = []
        for instant in range(self._next, stop):
            inputs = np.concatenate([*(it.at(instant) for it in self._camera), self._sensors.at(instant)])
            scaled = self._model.timeline.scaler(
                torch.from_numpy(inputs).to(self._model.device)[None], self._sums
            )
            scores = torch.cat([member(scaled).softmax(-1) for member in self._members]).mean(0).cpu().numpy()
            label = self._model.classes[scores.argmax()] if np.isfinite(inputs).any() else None
            moments.append(Moment(instant / self._clock.rate, label, scores if label else scores * np.nan))
            self._next = instant + 1
        return moments


class _Camera:
    """What `features.looks` and `features.fused` do for a whole video."""

    def __init__(self, model: ActivityModel, fps: float | None) -> None:
        self.model, self.temporal, self.fps = (
            model,
            model.config.temporal,
            model.bundle.card["ingest"].get("fps"),
        )
        self.offsets = model.clip_offsets(1 / min(fps, self.fps or fps) if fps else math.inf)
        self.frames = deque[dict[str, np.ndarray]](maxlen=1 - int(self.offsets[0]))
        self.blank = np.full(model.timeline.legend.widths[0], np.nan, np.float32)
        self.features = self.blank
        self.time, self.first, self.looked = -math.inf, math.inf, -math.inf
        self.opening: list[float] = []

    def add(self, time: float, instant: int, frame: dict[str, np.ndarray]) -> None:
        if self.fps and len({np.floor((each + ROUNDING) * self.fps) for each in (time, self.time)}) == 1:
            return  # Ingest would have thinned it out.
        self.frames.append(frame)
        self.time, self.first = time, min(self.first, instant)
        if len(self.opening) < TIMED:
            self.opening.append(time)
            if len(self.opening) == TIMED:
                fix = "Give each step its time, and a faster camera's rate as in live(fps=30)."
                self.model.check_pace(self.offsets, typical_period(self.opening, 0), "The camera", fix)

    def at(self, instant: int) -> np.ndarray:
        fresh = instant / self.temporal.rate - self.time <= self.temporal.max_gap + TICK
        if instant == self.first or (fresh and instant % self.temporal.hop == 0):
            clip = [self.frames[row] for row in (len(self.frames) - 1 + self.offsets).clip(0)]
            arrays = stacked({name: [frame[name] for frame in clip] for name in clip[0]})
            self.features = self.model.embed({name: array[None] for name, array in arrays.items()})[0]
            self.looked = instant
        return self.features if instant - self.looked < self.temporal.hop else self.blank


class _Sensors:
    """Each channel's mean since the instant before, held for `reach` instants: `channels_at`, row by row."""

    def __init__(self, channels: tuple[str, ...], reach: float) -> None:
        self.channels, self.reach = channels, reach
        self.total, self.count, self.means = np.zeros((3, len(channels)))
        self.known = np.full(len(channels), -math.inf)

    def ordered(self, row: Mapping[str, float]) -> np.ndarray:
        if row and row.keys().isdisjoint(self.channels):
            name = next(iter(row))
            raise OrrayError(f"This model has no channel {name!r}.{suggestion(name, self.channels)}")
        return np.array([row.get(name) for name in self.channels], np.float32)

    def add(self, row: np.ndarray) -> None:
        known = np.isfinite(row)
        self.total[known] += row[known]
        self.count += known

    def at(self, instant: int) -> np.ndarray:
        new = self.count > 0
        self.means[new], self.known[new] = self.total[new] / self.count[new], instant
        self.total[:] = self.count[:] = 0
        return np.where(instant - self.known <= self.reach, self.means, np.nan).astype(np.float32)


def conformed(images: Mapping[str, np.ndarray], ingest: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The images of one instant, as ingest stored those of the training data."""
    opened = {}
    for name, given in images.items():
        pixels = np.array(given)  # A copy, as cameras reuse their buffers.
        colour = pixels.ndim == 3 and pixels.shape[2] == 3 and pixels.dtype == np.uint8
        if not (colour or (pixels.ndim == 2 and name != "video")) or not pixels.size:
            shape = "(H, W, 3) of uint8" if name == "video" else "(H, W)"
            raise OrrayError(f"A frame of {name} must be {shape}, not {pixels.shape} of {pixels.dtype}.")
        opened[name] = Image.fromarray(
            pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype("f4")
        )
    side = ingest.get("size", IngestConfig.model_fields["size"].default)
    size = common_size({name: image.size for name, image in opened.items()}, side)
    return {
        name: conform(image, f"The {name} frame", name, size, DepthUnit()) for name, image in opened.items()
    }
