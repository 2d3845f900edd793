"""The state of the scope and of the cavity, as a chain of short gestures."""

import math
from typing import NamedTuple

import numpy as np

SETTLING, FLUSHING, CLOTTING = 0.03, 0.35, 0.01  # Rates of decay, a second.
FIZZ = 0.3  # Gas made in a second of current.


class State(NamedTuple):
    # Switches, which hold for a whole gesture.
    cut_pedal: float = 0
    coag_pedal: float = 0
    inflow: float = 1
    outflow: float = 0
    # The rest glide from the end of one gesture to the end of the next.
    x: float = 0
    y: float = 0
    z: float = 0
    rotation: float = 0  # Radians, not wrapped.
    loop: float = 0  # From 0, hidden in the sheath, to 1.
    myoma: float = 1  # The share of its volume that is left.
    chips: float = 0  # How many float in the cavity.
    char: float = 0  # How much of the wound is scorched.
    bleeding: float = 0  # Blood shed a second.
    blood: float = 0  # Optical density of the fluid.
    gas: float = 0


SWITCHES = State._fields.index("x")


class Gestures:
    def __init__(self, start: State) -> None:
        self.times, self.states = [0.0], [start]

    @property
    def now(self) -> State:
        return self.states[-1]

    def add(self, seconds: float, **changes: float) -> None:
        """Reach these values in `seconds`. Pedals spring back unless named, and the fluid runs its course."""
        state = self.now._replace(**{"cut_pedal": 0, "coag_pedal": 0} | changes)
        rate = FLUSHING if state.inflow and state.outflow else SETTLING

        def filled(level: float, source: float) -> float:
            """The solution of d level / dt = source - rate * level."""
            return source / rate + (level - source / rate) * math.exp(-rate * seconds)

        self.times.append(self.times[-1] + seconds)
        self.states.append(
            state._replace(
                bleeding=state.bleeding * math.exp(-CLOTTING * seconds),
                blood=filled(state.blood, state.bleeding),
                gas=filled(state.gas, FIZZ * (state.cut_pedal + state.coag_pedal)),
            )
        )


def glide(times: np.ndarray, ends: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The states (N, fields) at `times` (N,), from those (K, fields) at the `ends` (K,) of the gestures."""
    gesture = np.searchsorted(ends, times, side="right").clip(1, len(ends) - 1)
    done = ((times - ends[gesture - 1]) / (ends[gesture] - ends[gesture - 1])).clip(0, 1)[:, None]
    weight = np.where(np.arange(states.shape[1]) < SWITCHES, 1, done**2 * (3 - 2 * done))
    return (1 - weight) * states[gesture - 1] + weight * states[gesture]
