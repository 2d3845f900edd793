"""Cholec80 (Twinanda et al. 2017), as it is distributed, or with its phases as numbers."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from orray.data.dataset import Interval
from orray.data.labels import frame_intervals, typical_period
from orray.data.layouts.files import File, files_under
from orray.data.sensors import Sensors
from orray.data.sheets import line_fault
from orray.data.spaced import spaced_fields
from orray.data.takes import Manifest, Take
from orray.errors import OrrayError

RATE = 25
LAST_TRAINING, LAST_VALIDATION = 32, 40
PHASES = (
    *("Preparation", "CalotTriangleDissection", "ClippingCutting", "GallbladderDissection"),
    *("GallbladderPackaging", "CleaningCoagulation", "GallbladderRetraction"),
)
_NAME = re.compile(r"(video\d+)(\.mp4|-phase\.txt|-tool\.txt)")


def add_cholec80(manifest: Manifest) -> None:
    """The phases are labels. The tools in view are sensors, lest they be taken for more phases."""
    cases: dict[str, dict[str, File]] = defaultdict(dict)
    for path, file in files_under(manifest.uri).items():
        found = _NAME.fullmatch(posixpath.basename(path))
        if found and (other := cases[found[1]].setdefault(found[2], file)) != file:
            raise manifest.fault(0, f"there are both {other.uri} and {file.uri}. Take one out")
    if len(unfilmed := [case for case, parts in cases.items() if ".mp4" not in parts]) == len(cases):
        raise manifest.fault(0, "no file is named like video01.mp4. Check the folder and --layout")
    if unfilmed:
        manifest.notes.append(
            f"Leaving out the labels of {len(unfilmed)} absent video(s), such as {unfilmed[0]}."
        )
    for case, parts in cases.items():
        number = int(case.removeprefix("video"))
        split = "train" if number <= LAST_TRAINING else "val" if number <= LAST_VALIDATION else "test"
        if ".mp4" in parts and manifest.admit(case, split=split):
            manifest.takes.append(Take(0, "video", case, "", 0, *parts[".mp4"]))
            if phases := parts.get("-phase.txt"):
                manifest.labels += _read_phases(phases.uri, case)
                manifest.label_ends[case] = phases.uri, manifest.labels[-1].end
            if tools := parts.get("-tool.txt"):
                manifest.sensors[case] = _read_tools(tools.uri)


def _read(uri: str, allowed: str) -> tuple[list[str], list[float], list[list[str]]]:
    """The names after `Frame` in the header, if there is one, then each row's time and other cells."""
    rows = list(spaced_fields(uri))
    header = rows.pop(0)[1] if rows and rows[0][1][0].lower() == "frame" else []
    if not rows:
        raise OrrayError(f"{uri} is empty.")
    times: list[float] = []
    for line, (frame, *cells) in rows:
        if (
            not frame.isdecimal()
            or len(cells) != max(len(header) - 1, 1)
            or not re.fullmatch(allowed, " ".join(cells))
        ):
            raise line_fault(
                uri, line, f"{' '.join([frame, *cells])!r} is not a frame number and its annotation"
            )
        if times and int(frame) / RATE <= times[-1]:
            raise line_fault(uri, line, f"frame {frame} is not after the one before it")
        times.append(int(frame) / RATE)
    return header[1:], times, [fields[1:] for _, fields in rows]


def _read_phases(uri: str, case: str) -> Iterator[Interval]:
    """Other names than Cholec80's are kept, as labs use its layout for their own phases."""
    names = {key: name for number, name in enumerate(PHASES) for key in (name.lower(), str(number))}
    _, times, rows = _read(uri, r"[0-6]|[^\W\d].*")
    phases = [names.get(name.lower(), name) for (name,) in rows]
    return frame_intervals(case, "", times, phases, typical_period(times, 1 / RATE))


def _read_tools(uri: str) -> Sensors:
    tools, times, rows = _read(uri, "[01]( [01])*")
    return Sensors(np.array(times), np.array(rows, np.float32), tools or ["tool"])
