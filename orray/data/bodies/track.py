"""One tracked person, as every reader gives them and as they are stored."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from orray.data.arrays import array_jobs
from orray.data.dataset import Recording
from orray.data.skeletons import SKELETONS, UNNAMED
from orray.data.writer import ShardJob

CHUNK_ROWS = 1024  # About 1 MB with poses.

Up = Literal["y", "-y", "z", ""]


@dataclass(frozen=True, kw_only=True)
class Track:
    """A row is an instant at which the person was seen."""

    times: np.ndarray  # (N,) seconds, strictly rising.
    fps: float
    skeleton: str
    frame: Literal["room", "camera", "body"]
    up: Up
    joints: np.ndarray | None = None  # (N, J, 3) metres, NaN for a missing joint.
    poses: np.ndarray | None = None  # (N, P, 3, 3): the global orientation, then SMPL's local rotations.
    root: np.ndarray | None = None  # (N, 3): the person's place in the room or before the camera.


def track_jobs(track: Track, case: str, camera: str = "", person: str = "", **more: Any) -> list[ShardJob]:
    """The shards of one recording of kind "joints". `more` joins its details, as simulated=True does."""
    given = {"joints": track.joints, "poses": track.poses, "root": track.root}
    streams = {
        name: np.ascontiguousarray(rows, np.float32) for name, rows in given.items() if rows is not None
    }
    details = {"skeleton": track.skeleton, "fps": float(track.fps), "frame": track.frame, "up": track.up}
    if track.joints is not None:
        numbers = [str(place) for place in range(track.joints.shape[1])]
        details["joints"] = numbers if track.skeleton == UNNAMED else SKELETONS[track.skeleton]
    if track.poses is not None:
        details["poses"] = SKELETONS["smpl"][: track.poses.shape[1]]
    recording = Recording(
        case=case,
        camera=camera,
        person=person,
        kind="joints",
        streams=tuple(streams),
        rows=len(track.times),
        chunk_rows=CHUNK_ROWS,
        details=details | more,
    )
    return array_jobs(recording, track.times.astype(np.float64), streams)
