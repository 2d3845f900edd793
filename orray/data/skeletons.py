"""The known skeletons, in one vocabulary of joint names, and what follows from a list of such names."""

from collections.abc import Sequence

from orray.errors import OrrayError, suggestion

UNNAMED = "unnamed"  # The skeleton of plain arrays, whose joints are "0", "1", ...


def _left(*parts: str) -> list[str]:
    return [f"left_{part}" for part in parts]


def _right(*parts: str) -> list[str]:
    return [f"right_{part}" for part in parts]


def _pairs(*parts: str) -> list[str]:
    return [f"{side}_{part}" for part in parts for side in ("left", "right")]


_ARM, _LEG, _SOLE = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle"), ("big_toe", "small_toe", "heel")
_KINECT = [*_left(*_ARM, "hand"), *_right(*_ARM, "hand"), *_left(*_LEG, "foot"), *_right(*_LEG, "foot")]
_OPENPOSE = [
    *("nose", "neck", *_right(*_ARM), *_left(*_ARM), "pelvis", *_right(*_LEG), *_left(*_LEG)),
    *("right_eye", "left_eye", "right_ear", "left_ear", *_left(*_SOLE), *_right(*_SOLE)),
]
SKELETONS = {
    "smpl": [
        *("pelvis", *_pairs("hip"), "spine1", *_pairs("knee"), "spine2", *_pairs("ankle"), "spine3"),
        *(*_pairs("foot"), "neck", *_pairs("collar"), "head", *_pairs(*_ARM, "hand")),
    ],
    "openpose": _OPENPOSE,
    # OpenPose has nothing between neck and pelvis. PHALP and VIBE add these two from the mesh.
    "openpose-trunk": [*_OPENPOSE, "thorax", "spine"],
    "kinect-v1": ["pelvis", "spine", "neck", "head", *_KINECT],
    "utd-mhad": ["head", "neck", "spine", "pelvis", *_KINECT],
    "kinect-v2": [
        *("pelvis", "spine", "neck", "head", *_KINECT, "thorax"),
        *(*_left("hand_tip", "thumb"), *_right("hand_tip", "thumb")),
    ],
    "coco": ["nose", *_pairs("eye", "ear", *_ARM, *_LEG)],
    "h36m": [
        *("pelvis", *_right(*_LEG), *_left(*_LEG), "spine", "thorax", "neck", "head"),
        *(*_left(*_ARM), *_right(*_ARM)),
    ],
}
GROUPS = {
    "pelvic": ("pelvis", "hip"),
    "arm": (*_ARM, "hand", "hand_tip", "thumb"),
    "cranial": ("head", "nose", "eye", "ear"),
    "thorax": ("spine3", "thorax", "neck", "collar"),
    "spine": ("spine", "spine1", "spine2"),
    "leg": ("knee", "ankle", "foot", *_SOLE),
}
# A joint hangs from the nearest joint before it that the skeleton has, in the first chain that names it.
_CHAINS = (
    ("pelvis", "spine", "spine1", "spine2", "spine3", "thorax", "neck", "head", "nose", "eye", "ear"),
    ("pelvis", "spine", "neck", "spine3", "thorax", "collar", *_ARM, "hand", "hand_tip"),
    ("wrist", "hand", "thumb"),
    ("pelvis", *_LEG, "foot", "big_toe", "small_toe"),
    ("ankle", "heel"),
)


def choose_joints(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The places in `names`, ascending, of what is `wanted`: all, arm, left_wrist, or wrist for both."""
    chosen: set[int] = set()
    for word in wanted:
        parts = GROUPS.get(word, (word,))
        found = [place for place, name in enumerate(names) if word in ("all", name) or _part(name) in parts]
        if not found:
            groups = [group for group, parts in GROUPS.items() if set(parts) & set(map(_part, names))]
            known = ["all", *groups, *names]
            near = suggestion(word, [*known, *map(_part, names)])
            raise OrrayError(
                f"This skeleton has no joint or group {word!r}.{near} It has {', '.join(known)}."
                + ("" if groups else " To name its joints, ingest it with --skeleton.")
            )
        chosen.update(found)
    return sorted(chosen)


def parents(names: Sequence[str]) -> list[int] | None:
    """The place of each joint's parent, or -1 for a root (COCO has several). None for unknown joints."""
    found = []
    for name in names:
        chain = next((chain for chain in _CHAINS if _part(name) in chain), None)
        if chain is None:
            return None
        above = [joint for part in chain[: chain.index(_part(name))] for joint in (part, _side(name) + part)]
        found.append(next((names.index(joint) for joint in reversed(above) if joint in names), -1))
    return found


def _part(name: str) -> str:
    return name.removeprefix("left_").removeprefix("right_")


def _side(name: str) -> str:
    return name.removesuffix(_part(name))
