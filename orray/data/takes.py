"""What a source holds, case by case, before any of its files is opened."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from orray.data.dataset import Interval, Split
from orray.data.label_format import LabelFormat
from orray.data.sensors import Sensors
from orray.data.sheets import line_fault
from orray.data.spellings import Spellings
from orray.errors import OrrayError

IMAGE_STREAMS = ("intensity", "depth", "mask")
STILL_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".webp", ".npy")
VIDEO_ENDINGS = (
    ".mkv",
    ".mp4",
    ".avi",
    ".mov",
    ".nut",
    ".webm",
    ".m4v",
    ".mpg",
    ".mpeg",
    ".ts",
    ".mts",
    ".wmv",
)
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Frame(NamedTuple):
    time: float
    line: int
    label: str
    paths: dict[str, str]
    stamp: str  # Changes when any of the files does.
    page: int | None = None  # Where each file holds a stack of frames.


class Take(NamedTuple):
    """A file that holds a whole recording: a video, a sensor table or tracked people."""

    line: int
    stream: str
    case: str
    camera: str
    offset: float
    uri: str
    stamp: str
    label: str = ""  # Of all of it.
    person: str = ""
    fps: float | None = None


class LabelTable(NamedTuple):
    line: int = 0
    offset: float = 0
    form: LabelFormat | None = None  # Where a layout settles it.


@dataclass
class Manifest:
    """Read from a table, or made from the names of files, which have line 0."""

    uri: str
    withdrawn: Container[str] = ()
    skipped: set[str] = field(default_factory=set)  # The withdrawn cases that the source still has.
    groups: dict[str, str] = field(default_factory=dict)  # Of every case; "" for none.
    splits: dict[str, Split] = field(default_factory=dict)  # Of the cases that were given one.
    zeros: dict[str, float] = field(default_factory=dict)  # The time of day at a case's time 0.
    # By case and camera, in order of time.
    frames: dict[tuple[str, str], list[Frame]] = field(default_factory=lambda: defaultdict(list))
    depth_scales: dict[tuple[str, str], float] = field(default_factory=dict)
    takes: list[Take] = field(default_factory=list)
    # By case, person and URI.
    label_tables: dict[tuple[str, str, str], LabelTable] = field(default_factory=dict)
    labels: list[Interval] = field(default_factory=list)  # Read by a layout, as are the sensors.
    sensors: dict[str, Sensors] = field(default_factory=dict)
    # By case, a file of those labels that should last as long as its video, and the second at which it ends.
    label_ends: dict[str, tuple[str, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    spellings: Spellings = field(default_factory=Spellings)

    def fault(self, line: int, problem: str) -> OrrayError:
        return line_fault(self.uri, line, problem) if line else OrrayError(f"{self.uri}: {problem}.")

    def admit(self, case: str, line: int = 0, split: str = "", group: str = "") -> bool:
        """Take note of a case, unless it was withdrawn."""
        if case in self.withdrawn:
            self.skipped.add(case)
            return False
        if split:
            if split.lower() not in SPLITS:
                raise self.fault(line, f"the split {split!r} is not train, val or test")
            if self.splits.setdefault(case, SPLITS[split.lower()]) != SPLITS[split.lower()]:
                raise self.fault(line, f"case {case!r} is in both {self.splits[case]} and {split}")
        self.groups[case] = self.groups.get(case) or group
        if group and group != self.groups[case]:
            raise self.fault(line, f"case {case!r} is in both group {self.groups[case]!r} and {group!r}")
        return True

    def note_rate(self, rate: float) -> None:
        self.notes.append(f"Taking the images to come at {rate:g} a second. If not, give --frame-rate.")

    def check_cameras(self) -> None:
        """A camera has images, or a video, or one video each of intensity and depth."""
        filmed = ("video", "intensity", "depth")
        taken = {(*key, stream): frames[0].line for key, frames in self.frames.items() for stream in filmed}
        # A camera may track several people, who are known only once their files are read.
        for take in (take for take in self.takes if take.stream != "joints"):
            rivals = {"video": filmed, "sensors": ("sensors",)}.get(take.stream, (take.stream, "video"))
            for key in (key for stream in rivals if (key := (take.case, take.camera, stream)) in taken):
                other = f"line {taken[key]}" if taken[key] else "other files"
                raise self.fault(
                    take.line, f"the same case and camera as {other}. Give {take.uri} its own 'camera'"
                )
            taken[take.case, take.camera, take.stream] = take.line

    def camera_names(self) -> set[str]:
        """The names by which a flag may set a value for some cameras."""
        pairs = {*self.frames, *((take.case, take.camera) for take in self.takes)}
        return {name for case, camera in pairs for name in _names(case, camera)}

    def shift(self, offsets: Mapping[str, float]) -> None:
        for key, frames in self.frames.items():
            if offset := of_camera(offsets, *key):
                frames[:] = [frame._replace(time=frame.time + offset) for frame in frames]
        self.takes = [
            take._replace(offset=take.offset + (of_camera(offsets, take.case, take.camera) or 0))
            for take in self.takes
        ]


def of_camera(values: Mapping[str, float], case: str, camera: str) -> float | None:
    return next((values[name] for name in _names(case, camera) if name in values), None)


def _names(case: str, camera: str) -> tuple[str, ...]:
    """The narrowest first."""
    return f"{case}/{camera}", f"{case}/", camera, ""
