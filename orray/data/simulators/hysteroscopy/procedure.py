"""What a surgeon does in a myomectomy, and in which order."""

import math

import numpy as np

from .anatomy import MAX_CHIPS, Anatomy
from .gestures import Gestures, State

GRAPH = {
    "diagnosis": ("position hysteroscope",),
    "position hysteroscope": ("cutting", "coagulation"),
    "cutting": ("position hysteroscope", "coagulation", "clear view", "handle chips"),
    "coagulation": ("position hysteroscope", "clear view", "handle chips"),
    "clear view": ("position hysteroscope", "coagulation", "handle chips"),
    "handle chips": (),
}
ACTIVITIES = DIAGNOSIS, POSITION, CUTTING, COAGULATION, CLEAR_VIEW, HANDLE_CHIPS = tuple(GRAPH)
SECONDS_A_CUT = 21  # Of a whole trial, typically.
SLIPS = 0.05  # The chance of a tap on the wrong pedal, or at the wrong time.


class Surgeon:
    """Habits that carry over from trial to trial."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.slowness = math.exp(rng.uniform(-0.3, 0.3))
        self.thoroughness = math.exp(rng.uniform(-0.35, 0.35))
        self.tolerance = rng.uniform(0.35, 0.9)  # Of blood in the view.
        self.caution = rng.uniform(0.3, 0.8)  # The chance of sealing a vessel at once.
        self.draining = rng.uniform(0.1, 0.4)  # The share of ordinary work done with the outflow open.
        self.distance = rng.uniform(9, 14)  # From the tissue, in millimetres.
        self.lag = rng.uniform(0.2, 0.6)  # Of the foot behind the hand, in seconds.
        self.tremor = rng.uniform(0.15, 0.4)  # In millimetres.


class Procedure:
    """One walk through `GRAPH`, as `gestures` and half-open `intervals` (start, end, activity)."""

    def __init__(self, rng: np.random.Generator, surgeon: Surgeon, anatomy: Anatomy, seconds: float) -> None:
        self.rng, self.surgeon, self.anatomy, self.seconds = rng, surgeon, anatomy, seconds
        self.cuts_left = max(1, round(anatomy.bulk * seconds / SECONDS_A_CUT))
        self.slice = rng.uniform(0.9, 0.99) / self.cuts_left
        self.chip = min(1, MAX_CHIPS / self.cuts_left)
        self.gestures = Gestures(State(z=-0.8 * anatomy.radii[2], rotation=rng.uniform(-math.pi, math.pi)))
        self.intervals: list[tuple[float, float, str]] = []
        acts = self._diagnose, self._position, self._cut, self._coagulate, self._clear, self._handle_chips
        activity: str | None = DIAGNOSIS
        while activity:
            start = self.gestures.times[-1]
            acts[ACTIVITIES.index(activity)]()
            self.intervals.append((start, self.gestures.times[-1], activity))
            activity = self._following(activity)

    def _following(self, activity: str) -> str | None:
        """The most pressing of the activities that may come next."""
        now, luck = self.gestures.now, self.rng.random(2)
        # Nobody leaves a vessel open at the end.
        wanted = {
            COAGULATION: now.bleeding > 0.01 and (luck[0] < self.surgeon.caution or not self.cuts_left),
            CLEAR_VIEW: now.blood + 0.2 * now.gas > self.surgeon.tolerance * (0.5 + luck[1]),
            HANDLE_CHIPS: not self.cuts_left,
            CUTTING: True,
            POSITION: True,
        }
        return next((name for name in wanted if wanted[name] and name in GRAPH[activity]), None)

    def _diagnose(self) -> None:
        end = self._span(0.14 * self.seconds * self.surgeon.thoroughness, 0.4)
        ostia = self.anatomy.ostia[:: self.rng.choice([-1, 1])]
        while self.gestures.times[-1] < end:
            self._look(ostia.pop() if ostia else self._sight(elsewhere=0.4))

    def _position(self) -> None:
        end = self.gestures.times[-1] + self._span(2.5, 0.7)
        # The foot is still on the pedal, if the last gesture had one.
        last = self.gestures.now
        self.gestures.add(self.surgeon.lag, cut_pedal=last.cut_pedal, coag_pedal=last.coag_pedal, loop=0.4)
        while self.gestures.times[-1] + 2 < end:
            self._look(self._sight(elsewhere=0.3), loop=self.rng.uniform(0.1, 0.8))
        self._slip("cut_pedal")
        self._look(self._sight(elsewhere=0), loop=self.rng.uniform(0.4, 0.8))

    def _cut(self) -> None:
        """Reach behind the myoma, and draw the live loop back through it in one or more strokes."""
        self.gestures.add(self._span(self.surgeon.lag, 0.5), loop=1)
        self._slip("coag_pedal")
        strokes = self.rng.geometric(0.6)
        for stroke in range(1, strokes + 1):
            now = self.gestures.now
            self.gestures.add(
                self._span(2.6 / math.sqrt(strokes), 0.45),
                cut_pedal=1,
                loop=1 - 0.9 * stroke / strokes,
                z=now.z - self.rng.uniform(0, 2) / strokes,
                myoma=now.myoma - self.slice / strokes,
                chips=now.chips + self.chip / strokes,
                char=0.7 * now.char,
            )
            if stroke < strokes or self.rng.random() < 0.5:
                self.gestures.add(self._span(0.5, 0.5))
        self.cuts_left -= 1
        if self.rng.random() < self.anatomy.vascularity:
            self.gestures.add(0.2, bleeding=self.gestures.now.bleeding + self.rng.uniform(0.05, 0.2))

    def _coagulate(self) -> None:
        """Find the vessel under running fluid, and touch it with short bursts of current."""
        self._move(self._sight(elsewhere=0), self._distance(), 0.8, loop=0.9, **self._valves(0.7))
        self._slip("cut_pedal")
        for burst in reversed(range(self.rng.geometric(0.5))):
            now = self.gestures.now
            left = now.bleeding * burst / (burst + 1)
            self.gestures.add(self._span(1.1, 0.5), coag_pedal=1, bleeding=left, char=0.3 + 0.7 * now.char)
            if burst or self.rng.random() < 0.5:
                self.gestures.add(self._span(0.5, 0.5), loop=self.rng.uniform(0.7, 1))

    def _clear(self) -> None:
        """Draw back and rinse."""
        for _ in range(self.rng.geometric(0.6)):
            self._move(self._sight(elsewhere=0.2), 2 * self._distance(), 1.3, loop=0, **self._valves(0.9))
            self.gestures.add(self._span(2, 0.6), inflow=1, outflow=1)

    def _handle_chips(self) -> None:
        """Catch chips behind the cold loop, and pull them back into the outflow."""
        passes = max(1, round(self.seconds / 50 * self.anatomy.bulk * self.rng.lognormal(0, 0.4)))
        for left in reversed(range(passes)):
            chips = self.gestures.now.chips
            chip = self.anatomy.chips[min(math.ceil(chips), MAX_CHIPS) - 1]
            self._look(chip, loop=1)
            pull = {"loop": 0.2, "chips": chips * left / (left + 1)}
            self._move(chip, 2 * self._distance(), 1.5, **pull, **self._valves(0.9))
            self.gestures.add(self._span(1.2, 0.6))

    def _look(self, target: np.ndarray, **changes: float) -> None:
        """Move and dwell: the one gesture of diagnosis and of positioning, so that sensors confuse them."""
        self._move(target, self._distance(), 1.5, **changes, **self._valves(self.surgeon.draining))
        self.gestures.add(self._span(1, 0.7))

    def _move(self, target: np.ndarray, distance: float, seconds: float, **changes: float) -> None:
        turn = math.atan2(target[1], target[0]) + self.rng.normal(0, 0.35) - self.gestures.now.rotation
        turn = math.remainder(turn, math.tau)
        rotation = self.gestures.now.rotation + turn
        x, y, z = self.anatomy.viewpoint(target, distance + self.anatomy.myoma_radius, rotation)
        span = self._span(seconds + 0.3 * abs(turn), 0.35)
        self.gestures.add(span, x=x, y=y, z=z, rotation=rotation, **changes)

    def _sight(self, elsewhere: float) -> np.ndarray:
        """A point of the myoma or, with the chance `elsewhere`, of the wall."""
        if self.rng.random() < elsewhere:
            return self.anatomy.wall(self.rng.uniform(-math.pi, math.pi), self.rng.uniform(0, 0.95))
        return 0.85 * self.anatomy.myoma + self.rng.normal(0, 1.5, 3)

    def _valves(self, draining: float) -> dict[str, float]:
        return {"inflow": self.rng.random() < 0.93, "outflow": self.rng.random() < draining}

    def _slip(self, pedal: str) -> None:
        if self.rng.random() < SLIPS:
            self.gestures.add(self._span(0.3, 0.4), **{pedal: 1})

    def _distance(self) -> float:
        return self.surgeon.distance * self.rng.lognormal(0, 0.25)

    def _span(self, typical: float, spread: float) -> float:
        return typical * self.surgeon.slowness * self.rng.lognormal(0, spread)
