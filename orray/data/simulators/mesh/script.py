"""Where one person goes and what they do there. Places are complex numbers, in metres from the table."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

ACTIONS = HAND_TOOL, WALKING, OBSERVING = "hand-tool", "walking", "observing"
PEOPLE, STATIONS = 4, 12  # Each person has every fourth station, so that no two share one.
# With walks of about 7 s, these give the paper's 313 : 91 : 460.
MEAN_SECONDS, WALK_ON = {HAND_TOOL: 14, OBSERVING: 20.5}, 0.29
SHORTEST, LEAD_IN = 3, 60  # Seconds. The recording begins in the middle of things.
# An arm's inward turn, forward swing, sideways lift and bend of the elbow, in degrees.
ARMS = {
    "hanging": (5, 0, 8, 12),
    "on hips": (70, -25, 15, 75),
    "folded": (70, 15, 8, 80),
    "clasped": (40, 10, 10, 88),
    "on the table": (12, 25, 10, 52),
    "working": (25, 27, 12, 70),
}


class Manner(NamedTuple):
    """How an action shows. Each borrows from the others, so that no single sign settles it."""

    arms: tuple[float, ...]  # The chance of each of ARMS.
    busy: float  # The chance that the hands move,
    watching: float  # and that the eyes are on a peer.
    lean: float  # Typical, in degrees.


MANNERS = {
    HAND_TOOL: Manner((0, 0, 0, 0.15, 0.2, 0.65), busy=0.7, watching=0.15, lean=11),
    WALKING: Manner((0.6, 0, 0, 0.3, 0, 0.1), busy=0.1, watching=0.2, lean=4),
    OBSERVING: Manner((0.2, 0.1, 0.15, 0.25, 0.2, 0.1), busy=0.2, watching=0.8, lean=5),
}


class Script:
    """Half-open `intervals` (start, end, action) that cover `seconds`, and two smooth functions of time.

    `route` gives x, y, heading and distance walked. `bearing` gives the eight angles of the arms, the
    lean, how busy the hands are, and the attention to each person. Both put time last.
    """

    def __init__(self, rng: np.random.Generator, person: int, seconds: float, turn: float) -> None:
        """`turn` is the angle at which the table stands in the room."""
        self._rng, self._person, self._turn = rng, person, turn
        self._speed, self._own_arms = rng.uniform(0.65, 0.95), rng.normal(0, 5, (len(ARMS), 1, 4))
        share = rng.uniform(0.7, 1.3)  # Some work more, and others watch more.
        means = {HAND_TOOL: MEAN_SECONDS[HAND_TOOL] * share, OBSERVING: MEAN_SECONDS[OBSERVING] * (2 - share)}
        self._angle, self._radius = self._station(int(rng.integers(STATIONS // PEOPLE)))
        self._steps: list[tuple[float, complex, float, float]] = []  # Time, place, heading, step length.
        self._episodes: list[tuple[float, ...]] = []  # Time, and the values of `bearing`.
        self.intervals: list[tuple[float, float, str]] = []
        start, action = -LEAD_IN * rng.uniform(1, 2), OBSERVING
        while start < seconds + SHORTEST:
            if action == WALKING:
                end, following = self._walk(start), (HAND_TOOL, OBSERVING)[rng.integers(2)]
            else:
                end = start + SHORTEST + rng.gamma(2, (means[action] - SHORTEST) / 2)
                self._stand(start, end, action)
                other = OBSERVING if action == HAND_TOOL else HAND_TOOL
                following = WALKING if rng.random() < WALK_ON else other
            self._behave(start, end, MANNERS[action])
            if end > 0 and start < seconds:
                self.intervals.append((max(start, 0), min(end, seconds), action))
            start, action = end, following
        times, places, headings, walked = map(np.array, zip(*self._steps, strict=True))
        self.route = PchipInterpolator(
            times, [places.real, places.imag, np.unwrap(headings), walked.cumsum()], axis=1
        )
        episodes = np.array(self._episodes).T
        self.bearing = PchipInterpolator(episodes[0], episodes[1:], axis=1)

    def _station(self, number: int) -> tuple[float, float]:
        """The angle and radius of a place at the table, or at a trolley by the wall."""
        angle = math.tau * (self._person + PEOPLE * number + self._rng.uniform(-0.15, 0.15)) / STATIONS
        return angle, self._rng.choice([1, 2.2], p=[0.6, 0.4]) * self._rng.uniform(0.95, 1.1)

    def _place(self, angle: np.ndarray | float, radius: np.ndarray | float) -> np.ndarray:
        """Rings around the table are ellipses."""
        return ((radius + 0.4) * np.cos(angle) + 1j * (radius - 0.1) * np.sin(angle)) * np.exp(
            1j * self._turn
        )

    def _stand(self, start: float, end: float, action: str) -> None:
        place = complex(self._place(self._angle, self._radius))
        at_trolley = self._radius > 2 and action == HAND_TOOL
        heading = np.angle(place if at_trolley else -place) + self._rng.normal(0, 0.3)
        self._steps += [(start + 1.2, place, heading, 0), (end - 1.2, place, heading, 0)]

    def _walk(self, start: float) -> float:
        """Go round the table to another station, behind those who stand at it. Returns when it ends."""
        number = round((self._angle * STATIONS / math.tau - self._person) / PEOPLE)
        onward = int(self._rng.choice([-2, -1, 1, 2], p=[0.1, 0.4, 0.4, 0.1]))
        angle, radius = self._station(number + onward)
        done = np.linspace(0, 1, 12)
        radii = self._radius + (radius - self._radius) * done
        radii += (1.65 - radii) * np.sin(math.pi * done)
        path = self._place(self._angle + (angle - self._angle) * done, radii)
        lengths = np.abs(np.diff(path, prepend=path[0]))
        # The first and last steps are slow.
        spans = lengths / (self._speed * self._rng.uniform(0.85, 1.15)) * np.r_[0, 1.7, [1] * 9, 1.7]
        times = start + spans.cumsum()
        self._steps += zip(times, path, np.angle(np.gradient(path)), lengths, strict=True)
        self._angle, self._radius = angle, radius
        return float(times[-1])

    def _behave(self, start: float, end: float, manner: Manner) -> None:
        """Fill a bout with episodes of a few seconds, each of which keeps some of the last."""
        rng, count = self._rng, math.ceil((end - start) / 4)
        edges = (
            start
            + (end - start) * np.r_[0, np.arange(1, count) + rng.uniform(-0.2, 0.2, count - 1), count] / count
        )
        for episode in range(count):
            if episode == 0 or rng.random() < 0.25:
                kind = rng.choice(len(ARMS), p=manner.arms)
                arms = list(ARMS.values())[kind] + self._own_arms[kind] + rng.normal(0, 5, (2, 4))
                lean = rng.normal(manner.lean, 5)
                peer = (self._person + rng.integers(1, PEOPLE)) % PEOPLE
            busy = rng.uniform(0.4, 1.2) if rng.random() < manner.busy else rng.uniform(0, 0.2)
            attention = (np.arange(PEOPLE) == peer) * (rng.random() < manner.watching)
            values = (*np.radians(arms).ravel(), math.radians(lean), busy, *attention)
            self._episodes += [(edges[episode] + 0.5, *values), (edges[episode + 1] - 0.5, *values)]
