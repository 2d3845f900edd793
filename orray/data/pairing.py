"""Matches the frames of a camera's streams by time, and thins them."""

from collections.abc import Callable, Mapping

import numpy as np

from orray.errors import OrrayError

ROUNDING = 0.001  # Matroska keeps times to the millisecond.


def thinned(times: np.ndarray, fps: float | None) -> np.ndarray:
    """The place of the first frame in every 1/`fps` seconds."""
    if not fps:
        return np.arange(len(times))
    return np.unique(np.floor((times + ROUNDING) * fps), return_index=True)[1]


def partners(times: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """For each time, the place of the other to which it is nearest both ways and within `reach`, or -1."""

    def nearest(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.searchsorted((among[1:] + among[:-1]) / 2, wanted)

    found = nearest(times, others)
    mutual = nearest(others, times)[found] == np.arange(len(times))
    return np.where(mutual & (np.abs(others[found] - times) <= reach), found, -1)


def half_period(times: Mapping[str, np.ndarray]) -> float:
    """Of the fastest stream: further apart than this, two frames show different instants."""
    return min((float(np.median(np.diff(own))) for own in times.values() if len(own) > 1), default=0.1) / 2


def paired(
    times: Mapping[str, np.ndarray], reach: float, name: Callable[[str, int], str], notes: list[str]
) -> dict[str, np.ndarray]:
    """By stream, the places of the frames that all streams have. `name` names a stream's frame at a place."""
    first = next(iter(times.values()))
    places = {stream: partners(first, own, reach) for stream, own in times.items()}
    whole = np.all([found >= 0 for found in places.values()], 0)
    places = {stream: found[whole] for stream, found in places.items()}
    for stream, own in times.items():
        if len(lone := np.setdiff1d(np.arange(len(own)), places[stream])):
            lacking = " or ".join(other for other in times if other != stream)
            remark = f"{len(lone):,} {stream} frame(s) with no {lacking} of their time, such as"
            if 2 * whole.sum() < min(map(len, times.values())):
                raise OrrayError(
                    f"There are {remark} {name(stream, lone[0])}. "
                    "The streams of a camera must share their frame numbers or times."
                )
            notes.append(f"Leaving out {remark} {name(stream, lone[0])}.")
    return places
