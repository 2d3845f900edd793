"""One simulated trial: its labels, its sensor log, and its frames on demand."""

import math

import numpy as np

from orray.data.sensors import Sensors

from .anatomy import Anatomy
from .gestures import SWITCHES, State, glide
from .procedure import Procedure, Surgeon
from .view import View

SURGEONS = 10
CHANNELS = (*State._fields[:SWITCHES], "x", "y", "depth", "rotation")
POLLING = 40  # Readings a second, of which only changes are logged.
ROTATION_STEP = 10  # Degrees. Positions come in whole millimetres.
TIP = slice(SWITCHES, SWITCHES + 3)


class Trial:
    """Trial number `index` of the dataset `seed`, whose trials typically last `seconds`.

    `intervals` are its activities as half-open (start, end, name), which cover all of its `duration`.
    """

    def __init__(self, seed: int, index: int, seconds: float) -> None:
        self.seed, self.index = seed, index
        self.surgeon = f"surgeon-{index % SURGEONS}"
        surgeon = Surgeon(np.random.default_rng([seed, index % SURGEONS, 1]))
        rng = np.random.default_rng([seed, index, 2])
        self._anatomy = Anatomy(rng)
        procedure = Procedure(rng, surgeon, self._anatomy, seconds)
        self.intervals = procedure.intervals
        self.duration = self.intervals[-1][1]
        self._gestures = np.array(procedure.gestures.times), np.array(procedure.gestures.states, float)
        self._tremor = surgeon.tremor, rng.uniform(0.5, 5, (3, 3)), rng.uniform(0, math.tau, (3, 3))
        self._view = View(rng, self._anatomy)

    def states(self, times: np.ndarray) -> np.ndarray:
        """The true state (N, fields of `State`) at `times` (N,)."""
        states = glide(times, *self._gestures)
        amplitude, rates, phases = self._tremor
        states[:, TIP] += amplitude * np.sin(times[:, None, None] * rates + phases).sum(2) / 2
        return states

    def sensors(self) -> Sensors:
        """A row of `CHANNELS` at time 0, and one whenever a reading changes."""
        times = np.arange(math.ceil(self.duration * POLLING)) / POLLING
        readings = self.states(times)[:, : len(CHANNELS)]
        readings[:, CHANNELS.index("depth")] += self._anatomy.radii[2]
        steps = np.round(np.degrees(readings[:, -1]) / ROTATION_STEP)
        readings[:, -1] = (steps * ROTATION_STEP + 180) % 360 - 180
        readings = readings.round().astype(np.float32)
        changed = np.r_[True, (readings[1:] != readings[:-1]).any(1)]
        return Sensors(times[changed], readings[changed], list(CHANNELS))

    def render(self, time: float, size: int) -> np.ndarray:
        """The frame (size, size, 3) uint8 at `time`."""
        state = State(*self.states(np.array([time]))[0].tolist())
        # Each frame seeds its own noise, so it does not matter which process renders it, or when.
        rng = np.random.default_rng([self.seed, self.index, 3, round(time * 1e6)])
        return self._view.render(state, time, size, rng)
