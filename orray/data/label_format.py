"""What a file of labels leaves unsaid, and which of its columns hold what."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat

from orray.config import Config, Listed
from orray.data.spellings import tidy
from orray.data.table import Table
from orray.data.times import Moment, Unit
from orray.errors import OrrayError, suggestion

LABEL_NAMES = ("label", "label_name", "phase", "step", "activity", "action", "gesture", "class")
OWNERS = ("case", "camera", "person")
_GUARDED = re.compile(r"^'(?=[-+=@\N{FULLWIDTH EQUALS SIGN}\uff0b\uff0d\uff20])")
_FLAGS = {"": False, "0": False, "false": False, "1": True, "true": True}


class LabelFormat(Config):
    unit: Literal["auto", "s", "ms", "min", "frames", "mm:ss", "elapsed", "clock"] = "auto"
    """Of the labels' times, where their column's name has none. With auto, numbers are seconds."""
    fps: PositiveFloat | None = None
    """The rate of the labels' frame numbers."""
    first_frame: int = Field(0, ge=0)
    """The labels' number for the first frame."""
    column: str | None = None
    """The column that holds the labels, if it has another name than label."""
    header: Annotated[tuple[str, ...], Listed] | None = None
    """The columns of a label file that has no header, such as frame,label."""
    part: str | None = None
    """The sheet of a workbook, or the list in a JSON file, that holds the labels."""


@dataclass(frozen=True)
class LabelColumns:
    """A table of intervals (`start`, `end`), of changes (`start`), or of frames (`time`)."""

    table: Table
    form: LabelFormat
    times: tuple[str, ...]
    label: str | None  # Without one, each class has a column of 0 and 1.

    @classmethod
    def read(cls, uri: str, form: LabelFormat) -> Self:
        names = [form.column.lower()] if form.column else LABEL_NAMES
        table = Table.read(uri, ("start", "end", "time"), False, form.part, form.header or ())
        present = table.columns
        if "start" in present:
            table.check_spelling(("start", "end"))
        shapes = [("start", "end"), ("start",), ("time",)]
        times = next((shape for shape in shapes if {*shape} <= {*present}), None)
        if times is None or ("end" in present and "start" not in present):
            table.check_spelling(("start", "end"))
            raise OrrayError(
                f"{uri} has no 'start' column. It needs start and end, or a time or frame a row."
            )
        if times == ("start",) and (other := _other_end(present)):
            raise OrrayError(f"{uri} has {other!r} but no 'end' column. Add one.")
        labels = ["label"] if "label" in names and "label" in present else [n for n in names if n in present]
        if len(labels) > 1:
            raise OrrayError(f"{uri} has {labels[0]!r} and {labels[1]!r}. Choose one with --label.column.")
        if not labels and (form.column or "start" in times):
            raise OrrayError(
                f"{uri} has no {names[0]!r} column. Name the one that holds the labels with --label.column."
                + suggestion(names[0], present)
            )
        columns = cls(table, form, times, labels[0] if labels else None)
        columns._check_units()
        return columns

    def _check_units(self) -> None:
        for column in self.times:
            unit, name = self.unit(column), self.table.header[self.table.columns.index(column)]
            if self.form.unit not in ("auto", unit):
                raise OrrayError(
                    f"{self.table.uri}: {name!r} is in {unit}, but --label.unit is {self.form.unit}."
                )
            if unit == "frames" and self.form.fps is None:
                raise OrrayError(
                    f"{self.table.uri}: {name!r} is in frames. Give their rate with --label.fps."
                )
        if len({self.unit(column) or "s" for column in self.times}) > 1:
            raise OrrayError(f"{self.table.uri}: name the same unit for 'start' and 'end'.")

    @property
    def unread(self) -> set[str]:
        return {*self.table.columns} - {"", *self.times, self.label, *OWNERS} if self.label else set()

    def unit(self, column: str) -> Unit | None:
        return self.table.unit(column) or (None if self.form.unit == "auto" else self.form.unit)

    def moment(self, line: int, column: str, cell: str) -> Moment:
        if (unit := self.unit(column)) != "frames":
            return self.table.moment(line, column, cell, unit=unit)
        # The last frame of an interval belongs to it.
        frame = self.table.number(line, column, cell, "a frame number") + (column == "end")
        return Moment((frame - self.form.first_frame) / (self.form.fps or 1), "elapsed")

    def labels(self, line: int, row: dict[str, str]) -> tuple[str, ...]:
        if self.label:
            return (unguarded(tidy(row[self.label])),) if row[self.label] else ()
        named = zip(self.table.columns, self.table.header, strict=True)
        cells = {name: row[key].lower() for key, name in named if key not in ("", "time", *OWNERS)}
        for name in (name for name, cell in cells.items() if cell not in _FLAGS):
            raise self.table.fault(
                line, f"{name!r} is not 0 or 1. If that column holds the labels, name it with --label.column"
            )
        return tuple(name for name, cell in cells.items() if _FLAGS[cell])


def unguarded(name: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it as a formula."""
    return _GUARDED.sub("", name)


def _other_end(columns: list[str]) -> str | None:
    """Ignoring it would stretch each label to the next."""
    return next(
        (name for name in columns if re.search(r"(?<![a-z])(dur|length|end|stop|to\b|until|offset)", name)),
        None,
    )
