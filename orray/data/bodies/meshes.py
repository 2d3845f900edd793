"""The output of mesh recovery, and SMPL parameters. Each reader gives the tracks of one file by their id."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from orray.data.bodies.track import Track, Up, pelvis

SMPL_JOINTS, BODY_JOINTS = 24, 22  # The last two are the hands.
MODEL_JOINTS = (BODY_JOINTS, SMPL_JOINTS, 52, 55)  # The last two are SMPL-H and SMPL-X.
OPENPOSE_JOINTS = 25
THORAX, SPINE = 40, 41  # Among both PHALP's 45 joints and VIBE's 49.
RATE_KEYS = ("mocap_framerate", "mocap_frame_rate", "fps")


def rotation_matrices(*parts: Any) -> np.ndarray:
    """(N, 24, 3, 3) from consecutive parts (N, ...) of a pose, all axis-angle vectors or all matrices."""
    from scipy.spatial.transform import Rotation  # Slow to import, and only poses need it.

    flat = np.concatenate([np.reshape(part, (len(part), -1)) for part in parts], 1, dtype=float)
    rows, width = flat.shape
    if width / 3 in MODEL_JOINTS:
        matrices = Rotation.from_rotvec(flat.reshape(rows, -1, 3)[:, :SMPL_JOINTS]).as_matrix()
    elif width / 9 in MODEL_JOINTS:
        matrices = flat.reshape(rows, -1, 3, 3)
    else:
        raise ValueError(f"a pose has {width} numbers, not the 72, 156 or 165 of SMPL, SMPL-H or SMPL-X")
    # The larger models go on with fingers or the jaw where SMPL has its hands, which then stay unturned.
    shared = SMPL_JOINTS if width in (3 * SMPL_JOINTS, 9 * SMPL_JOINTS) else BODY_JOINTS
    poses = np.tile(np.eye(3, dtype=np.float32), (rows, SMPL_JOINTS, 1, 1))
    poses[:, :shared] = matrices[:, :shared]
    return poses


def read_phalp(frames: Mapping[Any, Any], fps: float) -> dict[str, Track]:
    """PHALP and 4D-Humans: for each frame, lists with an entry for each person."""
    sightings = defaultdict(list)
    for frame in frames.values():
        lists = (frame[key] for key in ("tid", "tracked_time", "3d_joints", "camera", "smpl"))
        for person, unseen_for, joints, camera, smpl in zip(*lists, strict=True):
            if unseen_for == 0:  # Otherwise it is a copy of the last detection.
                placed = np.add(joints, np.reshape(camera, 3))
                sightings[str(person)].append(
                    (frame["time"], placed, smpl["global_orient"], smpl["body_pose"])
                )
    tracks = {}
    for person, rows in sightings.items():
        numbers, positions, orientations, bodies = map(np.array, zip(*rows, strict=True))
        skeleton, joints = _openpose(positions)
        tracks[person] = Track(
            times=numbers / fps,
            fps=fps,
            skeleton=skeleton,
            frame="camera",
            up="-y",
            joints=joints,
            poses=rotation_matrices(orientations, bodies),
            root=pelvis(joints, skeleton),
        )
    return tracks


def read_vibe(people: Mapping[Any, Any], fps: float) -> dict[str, Track]:
    """VIBE: the camera's axes, but each body at the origin. Its early versions saved no joints."""
    tracks = {}
    for person, saved in people.items():
        skeleton, joints = _openpose(saved["joints3d"]) if "joints3d" in saved else ("smpl", None)
        times, poses = np.divide(saved["frame_ids"], fps), rotation_matrices(saved["pose"])
        tracks[str(person)] = Track(
            times=times, fps=fps, skeleton=skeleton, frame="body", up="-y", joints=joints, poses=poses
        )
    return tracks


def read_wham(people: Mapping[Any, Any], fps: float) -> dict[str, Track]:
    """WHAM: poses and a path, in its world frame if the file has that."""
    tracks = {}
    for person, saved in people.items():
        world = "pose_world" in saved and "trans_world" in saved
        tracks[str(person)] = Track(
            times=np.divide(saved["frame_ids"], fps),
            fps=fps,
            skeleton="smpl",
            frame="room" if world else "camera",
            up="y" if world else "-y",
            poses=rotation_matrices(saved["pose_world" if world else "pose"]),
            root=np.reshape(saved["trans_world" if world else "trans"], (-1, 3)),
        )
    return tracks


def stated_rate(saved: Mapping[str, np.ndarray]) -> float | None:
    rate = _first(saved, *RATE_KEYS)
    if rate is not None and not 0 < float(rate.item()) < np.inf:
        raise ValueError(f"its frame rate is {rate}")
    return None if rate is None else float(rate.item())


def read_smpl(saved: Mapping[str, np.ndarray], fps: float, up: Up) -> dict[str, Track]:
    """One person's parameters, under AMASS's names or those of the smplx package."""
    parts = [_first(saved, "global_orient", "root_orient"), _first(saved, "body_pose", "pose_body")]
    if "poses" not in saved and any(part is None for part in parts):
        raise ValueError("it has neither 'poses' nor 'global_orient' and 'body_pose'")
    poses = rotation_matrices(saved["poses"]) if "poses" in saved else rotation_matrices(*parts)
    root = _first(saved, "trans", "transl")
    is_amass = any(key.startswith("mocap_") for key in saved)
    track = Track(
        times=np.arange(len(poses)) / fps,
        fps=fps,
        skeleton="smpl",
        frame="body" if root is None else "room",
        up=up or ("z" if is_amass else ""),
        poses=poses,
        root=None if root is None else root.reshape(-1, 3),
    )
    return {"": track}


def _first(saved: Mapping[str, np.ndarray], *keys: str) -> np.ndarray | None:
    return next((saved[key] for key in keys if key in saved), None)


def _openpose(positions: Any) -> tuple[str, np.ndarray]:
    """The skeleton and its joints (N, J, 3). Most of those after OpenPose's repeat them."""
    joints = np.asarray(positions, np.float32)
    if joints.shape[1:] == (OPENPOSE_JOINTS, 3):
        return "openpose", joints
    if joints.shape[1:] not in ((44, 3), (45, 3), (49, 3)):
        raise ValueError(f"a person's joints have the shape {joints.shape[1:]}, not (45, 3) or (49, 3)")
    return "openpose-trunk", joints[:, [*range(OPENPOSE_JOINTS), THORAX, SPINE]]
