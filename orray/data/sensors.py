"""Sensor tables as recordings: one float32 array of rows and channels."""

import re
from array import array
from dataclasses import dataclass, replace

import numpy as np

from orray.data.arrays import array_jobs
from orray.data.dataset import Recording
from orray.data.spellings import Spellings
from orray.data.table import Table
from orray.data.times import DAY, nearest_day
from orray.data.writer import ShardJob
from orray.errors import OrrayError

CHUNK_ROWS = 4096  # Rows are small, and are read a whole recording at a time.
NO_READING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-"})
REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments")
_READING = "a number. Every column but the time must hold plain numbers"
_CLOCK_NAME = re.compile(r".*time.*|(t|ts|secs?|seconds|ms|millis\w*)(\s*[(\[_]\s*[mun]?s(ec)?\W?)?")


@dataclass(frozen=True)
class Sensors:
    times: np.ndarray  # (N,) seconds, ascending.
    values: np.ndarray  # (N, C) float32, NaN where there is no reading.
    channels: list[str]
    zero: float | None = None  # If the times are of the day, their midnight: 0, or seconds since 1970.

    def ordered(self, channels: list[str]) -> Sensors:
        values = self.values[:, [self.channels.index(name) for name in channels]]
        return replace(self, values=values, channels=channels)


def read_sensors(uri: str, fps: float | None, spellings: Spellings | None = None) -> Sensors:
    """Every named column but `time` and remarks is a channel. Without `time`, rows come at `fps`."""
    table = Table.read(uri, "time", required=False)
    clock = table.columns.index("time") if "time" in table.columns else None
    if clock is None:
        if clocks := [name for name in table.header if _CLOCK_NAME.fullmatch(name.lower())]:
            raise OrrayError(
                f"{uri}: rename the column {clocks[0]!r} to 'time', or with its unit, as in 'time (ms)'."
            )
        if fps is None:
            raise OrrayError(f"{uri} has no 'time' column. Add one, or give its rate with --frame-rate.")
    channels = {
        place: name
        for place, name in enumerate(table.header)
        if name.lower() not in ("", *REMARKS) and place != clock
    }
    spellings = spellings or Spellings()
    for name in channels.values():
        spellings.check(uri, table.header_line, {"channel": name}, ("channel",))
    # The first column may go unnamed: pandas and R put row numbers there.
    unnamed = [place for place, name in enumerate(table.header) if place and not name]
    times, values = array("d"), array("f")
    zero = None
    for line, cells in table.cells():
        if clock is None:
            time = len(times) / (fps or 1)
        else:
            time, form = table.moment(line, "time", cells[clock], fps)
            if form != "elapsed":
                zero = (time // DAY * DAY if form == "date" else 0) if zero is None else zero
                time = round(time - zero, 6)
                if times and form != "date" and time < times[-1]:
                    time = nearest_day(time, times[-1])  # Past midnight.
        if times and time <= times[-1]:
            raise table.fault(line, f"the time {time:.15g} is not after {times[-1]:.15g}, the one before it")
        if stray := [cells[place] for place in unnamed if cells[place]]:
            raise table.fault(line, f"{stray[0]!r} is in a column without a name")
        times.append(time)
        values.extend(
            np.nan if cells[place].lower() in NO_READING else table.number(line, name, cells[place], _READING)
            for place, name in channels.items()
        )
    if np.isnan(values).all():
        raise OrrayError(f"{uri} has no readings.")
    if np.isinf(values).any():
        raise OrrayError(f"{uri} has a value beyond the range of 32-bit floats.")
    return Sensors(np.array(times), np.array(values).reshape(len(times), -1), list(channels.values()), zero)


def sensor_jobs(sensors: Sensors, case: str, camera: str = "", offset: float = 0) -> list[ShardJob]:
    recording = Recording(
        case=case,
        camera=camera,
        kind="sensors",
        streams=("sensors",),
        rows=len(sensors.times),
        chunk_rows=CHUNK_ROWS,
        details={"channels": sensors.channels},
    )
    return array_jobs(recording, sensors.times + offset, {"sensors": sensors.values})
