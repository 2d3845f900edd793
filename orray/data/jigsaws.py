"""One task of JIGSAWS (Gao et al. 2014), in the folders it is distributed in."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from orray import storage
from orray.data.dataset import Case, Interval
from orray.data.decoding import Decoding
from orray.data.sensors import Sensors, sensor_jobs
from orray.data.sheets import line_fault
from orray.data.spaced import read_numbers, spaced_fields
from orray.data.takes import Take
from orray.data.video import video_jobs
from orray.data.writer import Draft, ShardJob
from orray.errors import OrrayError

RATE = 30
CAMERAS = {"left video": "left", "right video": "right"}
# The folder of each part of a trial, and how its files' names end.
PARTS = {
    "kinematics": ("kinematics/AllGestures", ".txt"),
    "labels": ("transcriptions", ".txt"),
    "left video": ("video", "_capture1.avi"),
    "right video": ("video", "_capture2.avi"),
}
ARMS = ("master_left", "master_right", "robot_left", "robot_right")
MEASURES = (
    *"xyz",
    *(f"r{row}{column}" for row in "123" for column in "123"),
    *(f"{rate}_{axis}" for rate in ("velocity", "angular_velocity") for axis in "xyz"),
    "gripper",
)
CHANNELS = [f"{arm}_{measure}" for arm in ARMS for measure in MEASURES]
_TRIAL = re.compile(r"[A-Za-z]\w*_[A-Z]\d{3}")  # The letter is the surgeon.


def draft_jigsaws(source: str, decoding: Decoding, note: Callable[[str], None]) -> Draft:
    """A trial is a case and its surgeon the group. `note` is told what trials lack."""
    found, strays = _find_files(_task_folder(source))
    trials = {trial: files for trial, files in sorted(found.items()) if files.keys() != {"labels"}}
    if not trials:
        raise OrrayError(f"{source} has no kinematics or video of a trial, named like Suturing_B001.")
    remarks = [
        f"{trial} has no {' or '.join(part for part in PARTS if part not in files)}"
        for trial, files in trials.items()
        if len(files) < len(PARTS)
    ]
    remarks += [f"left out {trial}, which has only labels" for trial in sorted(found.keys() - trials.keys())]
    remarks += [f"left out {name}, which is not named like a trial" for name in strays]
    if remarks:
        note(f"Note: {'; '.join(remarks)}.")

    labels: list[Interval] = []
    jobs: list[ShardJob] = []
    for trial, files in trials.items():
        for part, (uri, stamp) in files.items():
            if part == "labels":
                labels += _read_gestures(uri, trial)
            elif part == "kinematics":
                jobs += sensor_jobs(_read_kinematics(uri), trial)
            else:
                jobs += video_jobs([Take(0, "video", trial, CAMERAS[part], 0, uri, stamp)], decoding, [])[0]
    cases = {trial: Case(split="train", group=trial[-4]) for trial in trials}
    inputs = [uri for uri, _ in next(iter(trials.values())).values()]
    return Draft(cases, labels, jobs, inputs, undecided=frozenset(cases))


def _task_folder(source: str) -> str:
    def is_task(folder: str) -> bool:
        return any(storage.exists(storage.join(folder, inside)) for inside, _ in PARTS.values())

    if is_task(source):
        return source
    tasks = [name for name in sorted(storage.listing(source)) if is_task(storage.join(source, name))]
    if len(tasks) > 1:
        raise OrrayError(f"{source} holds several JIGSAWS tasks ({', '.join(tasks)}). Name one's folder.")
    if not tasks:
        raise OrrayError(f"{source} is not a JIGSAWS task: it has no kinematics, transcriptions or video.")
    return storage.join(source, tasks[0])


def _find_files(task: str) -> tuple[dict[str, dict[str, tuple[str, str]]], list[str]]:
    """The URI and stamp of each trial's parts, and the files that belong to no trial."""
    found: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    seen, used = set(), set()
    for part, (folder, ending) in PARTS.items():
        for name, stamp in storage.listing(storage.join(task, folder)).items():
            path, trial = posixpath.join(folder, name), name.removesuffix(ending)
            if not name.startswith("."):
                seen.add(path)
            if name.endswith(ending) and _TRIAL.fullmatch(trial):
                found[trial][part] = storage.join(task, path), stamp
                used.add(path)
    return found, sorted(seen - used)


def _read_gestures(uri: str, trial: str) -> Iterator[Interval]:
    for line, fields in spaced_fields(uri):
        if len(fields) != 3 or not (fields[0] + fields[1]).isdecimal() or int(fields[0]) > int(fields[1]):
            raise line_fault(
                uri, line, f"{' '.join(fields)!r} is not a first frame, a last one and a gesture"
            )
        # Frames count from 1, and the last is included.
        yield Interval(trial, "", "", max(int(fields[0]) - 1, 0) / RATE, int(fields[1]) / RATE, fields[2])


def _read_kinematics(uri: str) -> Sensors:
    rows = read_numbers(uri, len(CHANNELS))
    return Sensors(np.arange(len(rows)) / RATE, rows, CHANNELS)
