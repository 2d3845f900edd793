"""Which parts of a tracked person a model sees, and in which axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from orray.config import Config, Listed
from orray.data.dataset import Dataset, Recording
from orray.data.reader import Arrays
from orray.data.skeletons import UNNAMED, choose_joints
from orray.errors import OrrayError

# Rotations, by a recording's vertical axis, after which y points up.
_UPRIGHT = {
    "-y": np.array([[1, 0, 0], [0, -1, 0], [0, 0, -1]], np.float32),
    "z": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], np.float32),
}
_MEANINGS = {"joints": "joint positions", "poses": "poses (joint rotations)"}

Parts = Annotated[list[str], Listed, AfterValidator(lambda parts: [] if parts in (["none"], [""]) else parts)]


class BodyConfig(Config):
    joints: Parts = Field(["all"])
    """Whose positions to use: all, none, groups such as pelvic,arm,cranial, or joints such as left_wrist."""
    poses: Parts = Field([])
    """Whose rotations to use, named in the same way."""
    without: Parts = Field([])
    """Groups or joints to leave out of both."""
    seconds: float = Field(5, ge=0.1)
    """Length of the clips into which longer actions are cut."""
    whole: NonNegativeFloat = 0
    """Seconds up to which a track that shows a single action stays one clip, however long those are."""
    frames: int = Field(32, ge=2)
    """Frames to which a clip of a tracked person is resampled."""
    rate: PositiveFloat | None = None
    """Frames a second to keep, as if the camera were slower; by default all."""
    max_gap: NonNegativeFloat = 1
    """Seconds for which a person may go unseen before that is a gap."""

    @model_validator(mode="after")
    def _has_an_input(self) -> Self:
        if not self.joints and not self.poses:
            raise ValueError("joints and poses cannot both be none")
        return self


@dataclass(frozen=True)
class Body:
    """The chosen joints by name, so that any skeleton that has them fits. If `upright`, y is up.

    Joints that have only numbers mean the same only in another skeleton of as many: `unnamed` counts them.
    """

    joints: tuple[str, ...]
    poses: tuple[str, ...]
    upright: bool
    unnamed: int = 0

    @classmethod
    def choose(cls, config: BodyConfig, dataset: Dataset, recordings: Sequence[Recording]) -> Body:
        def names(stream: str, wanted: list[str]) -> tuple[str, ...]:
            if not wanted:
                return ()
            known = _names(dataset, recordings[0], stream)
            if not (places := {*choose_joints(known, wanted)} - {*choose_joints(known, config.without)}):
                raise OrrayError(f"--body.without leaves nothing of --body.{stream}.")
            return tuple(known[place] for place in sorted(places))

        upright = all(recording.details["up"] for recording in recordings)
        body = cls(
            names("joints", config.joints), names("poses", config.poses), upright, _unnamed(recordings[0])
        )
        body.check(dataset, recordings)
        return body

    @property
    def streams(self) -> dict[str, tuple[str, ...]]:
        return {name: parts for name, parts in (("joints", self.joints), ("poses", self.poses)) if parts}

    @property
    def turns_pelvis(self) -> bool:
        """Whether the first pose is an orientation in an upright room. The others are always local."""
        return self.upright and self.poses[:1] == ("pelvis",)

    @property
    def row_bytes(self) -> int:
        return 8 + 4 * (3 * len(self.joints) + 9 * len(self.poses))

    def check(self, dataset: Dataset, recordings: Sequence[Recording]) -> None:
        for recording in recordings:
            where = f"Case {recording.case!r} of {dataset.uri}"
            for stream, wanted in self.streams.items():
                known = _names(dataset, recording, stream)
                if lacking := [name for name in wanted if name not in known]:
                    raise OrrayError(
                        f"{where} has the skeleton {recording.details['skeleton']!r}, which lacks the joint "
                        f"{lacking[0]!r}. Train with --body.{stream} naming only what all skeletons have."
                    )
            if self.unnamed != (count := _unnamed(recording)):
                raise OrrayError(
                    f"{where} has {count} unnamed joints, not {self.unnamed}. Ingest all with one --skeleton."
                )
            if self.upright and not recording.details["up"]:
                raise OrrayError(
                    f"{where} does not say which axis is up, as this model needs. Ingest with --up."
                )

    def take(self, recording: Recording, streams: Arrays) -> Arrays:
        """`joints` (N, J, 3) and `poses` (N, P, 3, 3) of this body, from a recording's."""
        taken = {
            name: streams[name].take([recording.details[name].index(part) for part in parts], 1)
            for name, parts in self.streams.items()
        }
        if self.upright and self.joints:
            taken["joints"] = stood_up(recording, taken["joints"])
        if self.turns_pelvis:
            taken["poses"][:, 0] = stood_up(recording, taken["poses"][:, 0].mT).mT
        return taken


def stood_up(recording: Recording, points: np.ndarray) -> np.ndarray:
    """Points (..., 3) of a recording, turned so that y is up if it says which axis is."""
    turn = _UPRIGHT.get(recording.details["up"])
    return points if turn is None else (points.reshape(-1, 3) @ turn.T).reshape(points.shape)


def tracked(dataset: Dataset) -> list[Recording]:
    if not (recordings := [each for each in dataset.index.recordings if each.kind == "joints"]):
        raise OrrayError(f"{dataset.uri} has no tracked people. Ingest some, or try `orray simulate mesh`.")
    return recordings


def _unnamed(recording: Recording) -> int:
    return len(recording.details["joints"]) if recording.details["skeleton"] == UNNAMED else 0


def _names(dataset: Dataset, recording: Recording, stream: str) -> list[str]:
    if stream not in recording.streams:
        (other,) = _MEANINGS.keys() - {stream}
        raise OrrayError(
            f"Case {recording.case!r} of {dataset.uri} has no {_MEANINGS[stream]}, only {_MEANINGS[other]}. "
            f"Train with --body.{stream} none --body.{other} all."
        )
    return recording.details[stream]
