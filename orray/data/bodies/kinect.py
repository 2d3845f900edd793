"""UTD-MHAD (Chen et al. 2015) and UTKinect-Action3D (Xia et al. 2012), as they are distributed."""

import posixpath
import re
from collections.abc import Iterator

import numpy as np

from orray import storage
from orray.data.bodies.track import Track, pelvis, seen_rows, track_jobs
from orray.data.dataset import Case, Interval
from orray.data.sheets import line_fault
from orray.data.spaced import read_numbers, spaced_fields
from orray.data.writer import Draft, ShardJob
from orray.errors import OrrayError

UTD_RATE = 30
UTD_ACTIONS = (
    *("swipe left", "swipe right", "wave", "clap", "throw", "cross arms", "basketball shoot", "draw x"),
    *("draw circle clockwise", "draw circle anticlockwise", "draw triangle", "bowling", "boxing"),
    *("baseball swing", "tennis swing", "arm curl", "tennis serve", "push", "knock", "catch"),
    *("pick up and throw", "jog", "walk", "sit to stand", "stand to sit", "lunge", "squat"),
)
# UTKinect's frame numbers go up by two for each frame of a 30 Hz camera, of which it kept about half.
UTKINECT_CLOCK, UTKINECT_RATE = 60, 15
JOINTS = 20
_UTD_CLIP = r"(a(?:[1-9]|1\d|2[0-7])_s\d+_t\d+)_skeleton\.mat"


def draft_utd_mhad(source: str) -> Draft:
    """A clip is a case, with one label over all of it."""
    from scipy.io import loadmat  # Slow to import, and other layouts need no SciPy.

    clips = _find(source, _UTD_CLIP, "a1_s1_t1_skeleton.mat")
    cases, labels, jobs = {}, [], []
    for clip, uri in clips.items():
        action, subject, _ = map(int, re.findall(r"\d+", clip))
        with storage.reading(uri) as file:
            stored = np.atleast_3d(loadmat(file).get("d_skel", ()))
        if stored.shape[:2] != (JOINTS, 3):
            raise OrrayError(f"{uri} has no 'd_skel' of {JOINTS} joints x 3 x frames.")
        frames = stored.shape[2]
        jobs += _jobs(
            uri, clip, np.arange(frames) / UTD_RATE, stored.transpose(2, 0, 1), "utd-mhad", UTD_RATE
        )
        labels.append(Interval(clip, "", "", 0.0, frames / UTD_RATE, UTD_ACTIONS[action - 1]))
        cases[clip] = _case(subject)
    return Draft(cases, labels, jobs)


def draft_utkinect(source: str) -> Draft:
    """An uncut recording is a case. Time outside its intervals is unlabelled."""
    recordings = _find(source, r"joints_(s\d+_e\d+)\.txt", "joints_s01_e01.txt")
    [label_file] = _find(source, r"(actionLabel)\.txt", "actionLabel.txt").values()
    jobs = []
    for name, uri in recordings.items():
        rows = read_numbers(uri, 1 + 3 * JOINTS)
        times, joints = rows[:, 0].astype(float) / UTKINECT_CLOCK, rows[:, 1:].reshape(-1, JOINTS, 3)
        jobs += _jobs(uri, name, times, joints, "kinect-v1", UTKINECT_RATE)
    cases = {name: _case(int(name[1:].partition("_")[0])) for name in recordings}
    return Draft(cases, [label for label in _read_actions(label_file) if label.case in cases], jobs)


def _find(source: str, pattern: str, example: str) -> dict[str, str]:
    """The files anywhere under `source` whose names match, by the pattern's group."""
    found: dict[str, str] = {}
    for uri in sorted(storage.walk(source)):
        match = re.fullmatch(pattern, posixpath.basename(uri))
        if match and found.setdefault(match[1], uri) != uri:
            raise OrrayError(f"{source} holds both {found[match[1]]} and {uri}. Name the folder of one copy.")
    if not found:
        raise OrrayError(f"{source} holds no file named like {example}. Check the folder and --layout.")
    return found


def _case(subject: int) -> Case:
    """The usual cross-subject protocol."""
    return Case(split="train" if subject % 2 else "test", group=f"s{subject}")


def _jobs(
    uri: str, case: str, times: np.ndarray, joints: np.ndarray, skeleton: str, fps: int
) -> list[ShardJob]:
    root = pelvis(joints, skeleton)
    track = Track(times=times, fps=fps, skeleton=skeleton, frame="camera", up="y", joints=joints, root=root)
    if not len((track := seen_rows(track)).times):
        raise OrrayError(f"{uri} has no frame in which a person is seen. Remove it.")
    return track_jobs(track, case)


def _read_actions(uri: str) -> Iterator[Interval]:
    """A line with a recording's name, then one for each action, such as `walk: 252 390`."""
    case = ""
    for line, fields in spaced_fields(uri):
        if len(fields) == 1 and not fields[0].endswith(":"):
            case = fields[0]
        elif fields[1:] != ["NaN", "NaN"]:  # As an action that was not performed is marked.
            match = re.fullmatch(r"(\w+): ?(\d+) (\d+)", " ".join(fields))
            if not case or not match or int(match[2]) > int(match[3]):
                raise line_fault(
                    uri, line, f"{' '.join(fields)!r} is not an action, a first frame and a last"
                )
            # The last frame is included.
            start, end = int(match[2]) / UTKINECT_CLOCK, (int(match[3]) + 1) / UTKINECT_CLOCK
            yield Interval(case, "", "", start, end, match[1])
