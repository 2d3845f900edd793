"""One tracked person, as every reader gives them and as they are stored."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from orray.data.arrays import array_jobs
from orray.data.dataset import Recording
from orray.data.skeletons import SKELETONS, UNNAMED, choose_joints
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
    poses: np.ndarray | None = None  # (N, 24, 3, 3): the global orientation, then SMPL's local rotations.
    root: np.ndarray | None = None  # (N, 3): the person's place in the room or before the camera.

    @property
    def streams(self) -> dict[str, np.ndarray]:
        given = {"joints": self.joints, "poses": self.poses, "root": self.root}
        return {name: rows for name, rows in given.items() if rows is not None}


def seen_rows(track: Track) -> Track:
    """Without the rows that trackers fill with zeros or NaN, in order of time, and one row an instant."""
    for name, rows in track.streams.items():
        if track.times.shape != (len(rows),):
            raise ValueError(f"a track has {track.times.size} frames, but {name} for {len(rows)}")
    seen = np.isfinite(track.times)
    if track.poses is not None:
        seen &= np.isfinite(track.poses).all((1, 2, 3))
    if track.joints is not None:
        whole = np.isfinite(track.joints).all(2, keepdims=True)
        seen &= (whole & (track.joints != 0)).any((1, 2))
        track = replace(track, joints=np.where(whole, track.joints, np.nan))
    times, first = np.unique(track.times[seen], return_index=True)
    kept: dict[str, Any] = {name: rows[np.flatnonzero(seen)[first]] for name, rows in track.streams.items()}
    return replace(track, times=times, **kept)


def pelvis(joints: np.ndarray, skeleton: str) -> np.ndarray:
    """(N, J, 3) to (N, 3). Where there is no pelvis, the middle of the joints that there are."""
    middle = np.ma.masked_invalid(joints).mean(1).filled(np.nan)
    names = SKELETONS.get(skeleton, [])
    if not names:
        return middle
    hips = joints[:, choose_joints(names, ["pelvis" if "pelvis" in names else "hip"])].mean(1)
    return np.where(np.isfinite(hips), hips, middle)


def track_jobs(track: Track, case: str, camera: str = "", person: str = "", **more: Any) -> list[ShardJob]:
    """The shards of one recording of kind "joints". `more` joins its details, as simulated=True does."""
    streams = {name: np.ascontiguousarray(rows, np.float32) for name, rows in track.streams.items()}
    details = {"skeleton": track.skeleton, "fps": float(track.fps), "frame": track.frame, "up": track.up}
    if track.joints is not None:
        numbers = [str(place) for place in range(track.joints.shape[1])]
        details["joints"] = numbers if track.skeleton == UNNAMED else SKELETONS[track.skeleton]
    if track.poses is not None:
        details["poses"] = SKELETONS["smpl"]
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
