"""SMPL's tree of 24 joints, with bones of our own. A body's x is its left, y is up and z is forward.

Time is the last axis, so that every operation runs along contiguous memory.
"""

import numpy as np

from orray.data.skeletons import SKELETONS

JOINTS = SKELETONS["smpl"]
# Each joint's parent, and its offset from there in metres when the arms are stretched out sideways.
_BONES = {
    "spine1": ("pelvis", (0, 0.11, -0.02)),
    "spine2": ("spine1", (0, 0.13, 0.01)),
    "spine3": ("spine2", (0, 0.06, 0.02)),
    "neck": ("spine3", (0, 0.21, -0.03)),
    "head": ("neck", (0, 0.09, 0.05)),
    "hip": ("pelvis", (0.07, -0.09, 0)),
    "knee": ("hip", (0.03, -0.39, 0)),
    "ankle": ("knee", (-0.01, -0.4, -0.03)),
    "foot": ("ankle", (0.02, -0.06, 0.12)),
    "collar": ("spine3", (0.08, 0.12, -0.02)),
    "shoulder": ("collar", (0.1, 0.03, -0.01)),
    "elbow": ("shoulder", (0.27, -0.01, -0.02)),
    "wrist": ("elbow", (0.25, 0.01, 0)),
    "hand": ("wrist", (0.08, -0.01, -0.01)),
}
TO_ROOM = [2, 0, 1]  # The room's x, y and z are the forward, left and up of a body with no yaw.


def pair(part: str) -> list[int]:
    return [JOINTS.index(f"{side}_{part}") for side in ("left", "right")]


class Body:
    """One person's build."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.size = rng.uniform(0.9, 1.1)
        lengths = {part: self.size * rng.uniform(0.95, 1.05) for part in _BONES}
        self.parents, self.offsets = [-1], np.zeros((len(JOINTS), 3), np.float32)
        for joint, name in enumerate(JOINTS[1:], 1):
            side, _, part = name.rpartition("_")
            parent, offset = _BONES[part]
            self.parents.append(JOINTS.index(parent if parent in JOINTS else f"{side}_{parent}"))
            self.offsets[joint] = np.multiply(offset, lengths[part]) * (-1 if side == "right" else 1, 1, 1)

    def joints(self, poses: np.ndarray) -> np.ndarray:
        """Forward kinematics: places (J, 3, N) about the pelvis, from local rotations (J, 3, 3, N)."""
        turned, places = poses.copy(), np.zeros_like(poses[:, 0])
        for joint, parent in enumerate(self.parents[1:], 1):
            places[joint] = places[parent] + np.einsum("ijn,j->in", turned[parent], self.offsets[joint])
            turned[joint] = np.einsum("ijn,jkn->ikn", turned[parent], poses[joint])
        return places


def rotations(angles: np.ndarray) -> np.ndarray:
    """Matrices (J, 3, 3, N) from intrinsic yaw (y), pitch (x) and roll (z) in radians (3, J, N)."""
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
    entries = [
        *(cy * cr + sy * sp * sr, sy * sp * cr - cy * sr, sy * cp),
        *(cp * sr, cp * cr, -sp),
        *(cy * sp * sr - sy * cr, sy * sr + cy * sp * cr, cy * cp),
    ]
    return np.stack(entries, axis=1).reshape(len(cy), 3, 3, -1)
