"""Times as people write them: the unit in a column's name, H:MM:SS, times of day and dates."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal, NamedTuple

DAY = 86_400
Unit = Literal["s", "ms", "us", "ns", "min", "frames", "mm:ss", "elapsed", "clock"]
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60}

_ROLES = {"start": "start|begin|from", "end": "end|stop|finish|to", "time": "time"}
_UNITS: dict[Unit, str] = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "us|µs|μs|microseconds?",
    "ns": "ns|nanoseconds?",
    "min": "mins?|minutes?",
    "frames": "frames?( (no|number|index|idx|id))?",
    "mm:ss": "m?m ss",
    "elapsed": "elapsed",
    "clock": "clock|of day|time of day|h?h mm",
}
_COLONS = re.compile(
    r"(-?)(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d(?:[.,]\d+)?)(?:\s*([ap])\.?m\.?)?", re.IGNORECASE
)
_DATED = re.compile(r"(\d{4}[-/]\d\d[-/]\d\d|\d\d\.\d\d\.\d{4})[T ](\d\d?)(:.*)")


class Moment(NamedTuple):
    """`colons` is H:MM:SS, which may be elapsed or of the day. A `date` counts from 1970."""

    seconds: float
    form: Literal["elapsed", "colons", "clock", "date"]


def time_column(name: str) -> tuple[str, Unit | None] | None:
    """The role and unit of a column such as `Start (ms)`, `end_frame` or `startTime`."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()))
    for role, names in _ROLES.items():
        plain = rf"((t|time) )?({names})( ?time)?"
        if re.fullmatch(rf"{plain}( h?h mm ss)?", words):
            return role, None
        for unit, spellings in _UNITS.items():
            if re.fullmatch(rf"{plain}( in)? ({spellings})|({spellings}) ({names})", words):
                return role, unit
    # Not `frames`, which is a count.
    return ("time", "frames") if words != "frames" and re.fullmatch(_UNITS["frames"], words) else None


def written_time(cell: str, unit: Unit | None) -> Moment:
    """A cell with a colon in it. Raises ValueError with the cause."""
    if dated := _DATED.fullmatch(cell):
        day = "-".join(reversed(dated[1].split("."))).replace("/", "-")
        try:
            written = datetime.fromisoformat(f"{day} {dated[2]:0>2}{dated[3]}")
        except ValueError as error:
            raise ValueError(f"is not a date ({error})") from None
        # A zone is applied, so that a night on which the clocks change keeps its length.
        return Moment(written.replace(tzinfo=written.tzinfo or UTC).timestamp(), "date")
    if not (found := _COLONS.fullmatch(cell)):
        raise ValueError("is not a number of seconds, H:MM:SS or YYYY-MM-DD HH:MM:SS")
    sign, hours, minutes, seconds, half = found.groups()
    of_day = bool(half) or unit == "clock"
    if hours is None and of_day:
        hours, minutes, seconds = minutes, seconds, "0"
    elif hours is None and unit != "mm:ss":
        raise ValueError(
            "could be minutes and seconds, or hours and minutes. "
            "Write H:MM:SS, or add (mm:ss) or (hh:mm) to the column's name"
        )
    if hours and unit == "mm:ss":
        raise ValueError("is not minutes and seconds. A spreadsheet takes 12:30 for hours and minutes")
    if (hours and int(minutes) >= 60) or (half and int(hours) > 12):
        raise ValueError("is not a time")
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours or 0)
    total = 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", "."))
    if of_day:
        return Moment(total, "clock")
    elapsed = sign or unit in ("elapsed", "mm:ss")
    return Moment(-total if sign else total, "elapsed" if elapsed else "colons")


def nearest_day(seconds: float, to: float) -> float:
    """The same time of day, within twelve hours of `to`."""
    return seconds + DAY * round((to - seconds) / DAY)


def past_midnight(times: Sequence[float]) -> list[float]:
    """Times of day in any order. Those before a gap of over twelve hours belong to the next day."""
    ordered = sorted(times)
    gaps = (early for early, late in pairwise(ordered) if late - early > DAY / 2)
    last = next(gaps, -1) if times and ordered[-1] < DAY else -1
    return [time + DAY * (time <= last) for time in times]
