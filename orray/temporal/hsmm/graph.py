"""The task graph: an expert's activities, the transitions allowed between them, and prior beliefs."""

from collections.abc import Sequence
from os import PathLike
from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from orray import storage
from orray.config import Config, Listed, packaged, parse_yaml
from orray.errors import OrrayError, suggestion

MAX_SHAPE = 30
Weights = Annotated[
    dict[str, NonNegativeFloat],
    BeforeValidator(
        lambda value: value if isinstance(value, dict) else dict.fromkeys(map(str, Listed.func(value)), 1)  # type: ignore[call-arg]
    ),
]


class Activity(Config):
    name: str = Field(min_length=1)
    next: Weights | None = None
    """What may follow, as names or as names with weights. Anything, unless given; [] for nothing."""
    start: NonNegativeFloat | None = None
    """Its weight as the first activity. If any activity has one, those without cannot come first."""
    end: bool = False
    """If any activity has this, every whole trial ends in one that does."""
    seconds: PositiveFloat | None = None
    """Its mean duration."""
    shape: int | None = Field(None, ge=1, le=MAX_SHAPE)
    """The r of its duration, whose standard deviation is about the mean over the root of r."""


class TaskGraph(Config):
    activities: tuple[Activity, ...] = Field(min_length=1)
    strength: PositiveFloat = 1
    """How many segments of each activity the beliefs count for."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for place, activity in enumerate(self.activities):
            if activity.name in self.names[:place]:
                raise ValueError(f"the activity {activity.name!r} is listed twice")
            if activity.next is None and "next" in activity.model_fields_set:
                raise ValueError(
                    f"'next' of {activity.name!r} is blank: write [] for nothing, or omit it for anything"
                )
            for name in activity.next or ():
                if name == activity.name:
                    raise ValueError(f"{name!r} follows itself, but its duration already covers that")
                if name not in self.names:
                    hint = suggestion(name, self.names) or " Add it to 'activities'."
                    raise ValueError(f"{name!r} follows {activity.name!r} but is no activity.{hint[:-1]}")
        if not self.start().any():
            raise ValueError("no activity may come first: give one a 'start' above 0")
        return self

    @classmethod
    def of(cls, activities: int | Sequence[str] | TaskGraph | storage.Location) -> TaskGraph:
        """Given their number or their names, any activity may come first or follow any other."""
        if isinstance(activities, TaskGraph):
            return activities
        if isinstance(activities, str | PathLike):
            return cls.read(activities)
        names = range(activities) if isinstance(activities, int | np.integer) else activities
        return cls.parse({"activities": [{"name": str(name)} for name in names]})

    @classmethod
    def read(cls, source: storage.Location) -> TaskGraph:
        """A packaged graph, by name, or a YAML file."""
        known = packaged("graphs")
        content = known[source].read_bytes() if source in known else storage.read(storage.resolve(source))
        settings = parse_yaml(content, str(source))
        try:
            return cls.parse(settings)
        except OrrayError as error:
            raise OrrayError(
                f"{source} is not a task graph, as docs/hsmm.md describes one. {error}"
            ) from None

    @property
    def names(self) -> list[str]:
        return [activity.name for activity in self.activities]

    def start(self) -> np.ndarray:
        """Weights (K,)."""
        given = [activity.start for activity in self.activities]
        return np.array([weight or 0.0 for weight in given]) if set(given) != {None} else np.ones(len(given))

    def closing(self) -> np.ndarray:
        """Evidence (K,) from a trial's end: 0, or -inf for an activity that cannot come last."""
        ends = np.array([activity.end for activity in self.activities])
        return np.where(ends | ~ends.any(), 0, -np.inf)

    def transitions(self) -> np.ndarray:
        """Weights (K, K), which are 0 where the column's activity may not follow the row's."""
        weights = 1 - np.eye(len(self.activities))
        for row, activity in zip(weights, self.activities, strict=True):
            if activity.next is not None:
                row[:] = [activity.next.get(name, 0) for name in self.names]
        return weights
