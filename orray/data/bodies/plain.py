"""An array of frames x joints x 3, with what the user says about it."""

from typing import NamedTuple

import numpy as np

from orray.data.bodies.track import Track, Up, pelvis
from orray.data.skeletons import SKELETONS, UNNAMED

METRES = {"m": 1, "cm": 0.01, "mm": 0.001}


class Conventions(NamedTuple):
    skeleton: str = UNNAMED
    unit: str = "m"
    up: Up = ""


def read_plain(array: np.ndarray, fps: float, conventions: Conventions) -> dict[str, Track]:
    skeleton, unit, up = conventions
    _check_shape(array.shape, skeleton)
    if array.dtype.kind not in "iuf":
        raise ValueError(f"it holds {array.dtype.name}, not real numbers")
    joints = array.astype(np.float32) * METRES[unit]
    root = pelvis(joints, skeleton)
    # Where a body is pinned to the origin, its positions say nothing of its place in the room.
    anchors = joints if skeleton == UNNAMED else root[:, None]
    pinned = (np.abs(np.nan_to_num(anchors)) < 1e-6).all((0, 2)) & np.isfinite(anchors).any((0, 2))
    track = Track(
        times=np.arange(len(joints)) / fps,
        fps=fps,
        skeleton=skeleton,
        frame="body" if pinned.any() else "room",
        up=up,
        joints=joints,
        root=None if pinned.any() else root,
    )
    return {"": track}


def _check_shape(shape: tuple[int, ...], skeleton: str) -> None:
    """Nothing is rearranged on a guess: frames and joints swapped would still train, and learn nonsense."""
    count = len(SKELETONS.get(skeleton, ()))
    if len(shape) > 3:
        fix = "Save one file for each clip and person"
    elif len(shape) < 3:
        fix = "Reshape it"
    elif shape[2] != 3 and 3 in shape[:2]:
        fix = "Transpose it"
    elif shape[2] == 2:
        fix = "For positions in an image, add a third coordinate of zeros"
    elif shape[2] != 3 or not shape[1]:
        fix = "Keep only x, y and z"
    elif count and shape[1] != count:
        fix = f"The skeleton {skeleton} has {count} joints: transpose it, or give another --skeleton"
    else:
        return
    raise ValueError(f"its shape is {shape}, not frames x {count or 'joints'} x 3. {fix}")
