"""Each case's clock, from a manifest's `time` and `clock` columns."""

from collections import defaultdict
from collections.abc import Mapping

from orray.data.table import Table
from orray.data.times import DAY, Moment, past_midnight


class CaseClocks:
    """Where a case's times are times of day, its clock counts from the midnight before it begins."""

    def __init__(self, table: Table, fps: float | None = None) -> None:
        self.table, self.fps = table, fps
        # The time of day at each case's time 0: in seconds since midnight or, with a date, since 1970.
        self.zeros: dict[str, float] = {}
        self._placed: dict[int, float] = {}
        written: dict[str, dict[int, Moment]] = defaultdict(dict)
        for line, row in table.rows():
            if row.get("clock"):
                self._state(line, row["case"], row["clock"])
            if ":" in row.get("time", ""):
                written[row["case"]][line] = table.moment(line, "time", row["time"], fps)
        for case, moments in written.items():
            self._place(case, {line: it for line, it in moments.items() if it.form != "elapsed"})

    def seconds(self, line: int, row: Mapping[str, str], default_fps: float | None = None) -> float:
        if line in self._placed:
            return self._placed[line]
        return self.table.moment(line, "time", row["time"], self.fps or default_fps).seconds

    def _state(self, line: int, case: str, cell: str) -> None:
        zero = self.table.moment(line, "clock", cell, unit="clock").seconds
        if self.zeros.setdefault(case, zero) != zero:
            raise self.table.fault(
                line, f"case {case!r} has a second clock. Put the start of each recording under 'time'"
            )

    def _place(self, case: str, moments: dict[int, Moment]) -> None:
        if case in self.zeros:
            for line in (line for line, moment in moments.items() if moment.form != "colons"):
                raise self.table.fault(line, "the time is a time of day already. Leave 'clock' empty")
        elif moments:
            times = [moment.seconds for moment in moments.values()]
            undated = [line for line, moment in moments.items() if moment.form != "date"]
            if undated and len(undated) < len(moments):
                raise self.table.fault(undated[0], f"the time has no date, unlike others of case {case!r}")
            self.zeros[case] = zero = 0 if undated else min(times) // DAY * DAY
            placed = past_midnight(times) if undated else [round(time - zero, 6) for time in times]
            self._placed |= zip(moments, placed, strict=True)
