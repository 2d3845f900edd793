"""Reads a manifest, one row a frame or a recording, and finds its faults without opening its files."""

import os
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

from orray import storage
from orray.data.dataset import Split
from orray.data.spellings import Spellings
from orray.data.table import Table, line_fault
from orray.errors import OrrayError

IMAGE_STREAMS = ("intensity", "depth", "mask")
WHOLE_STREAMS = ("video", "sensors", "joints")
COLUMNS = ("case", "camera", "time", "split", "group", "label", *IMAGE_STREAMS, *WHOLE_STREAMS)
TRACK_COLUMNS = ("person", "fps")  # Read only beside `joints`.
TABLE_ENDINGS = (".csv", ".tsv", ".txt")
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


class Take(NamedTuple):
    """A file that holds a whole recording: a video, a sensor table or tracked people."""

    line: int
    stream: str
    case: str
    camera: str
    offset: float
    uri: str
    stamp: str
    label: str  # Of all of it.
    person: str = ""
    fps: float | None = None


class LabelTable(NamedTuple):
    line: int
    offset: float


@dataclass
class Manifest:
    uri: str
    groups: dict[str, str] = field(default_factory=dict)  # Of every case; "" for none.
    splits: dict[str, Split] = field(default_factory=dict)  # Of the cases that were given one.
    # By case and camera, in order of time.
    frames: dict[tuple[str, str], list[Frame]] = field(default_factory=lambda: defaultdict(list))
    takes: list[Take] = field(default_factory=list)
    # By case, person and URI.
    label_tables: dict[tuple[str, str, str], LabelTable] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)  # Columns.
    spellings: Spellings = field(default_factory=Spellings)

    def fault(self, line: int, problem: str) -> OrrayError:
        return line_fault(self.uri, line, problem)


def find_manifest(source: str) -> str:
    inside = storage.join(source, "manifest.csv")
    if storage.exists(inside):
        return inside
    if os.path.isdir(source):
        raise OrrayError(f"{source} has no manifest.csv. Name the manifest, or give --layout.")
    return source


def read_manifest(uri: str, fps: float | None) -> Manifest:
    """Without a `time` column, the frames of a recording are taken in order at `fps`, or one a second."""
    table = Table.read(uri, "case")
    known = COLUMNS + (TRACK_COLUMNS if "joints" in table.columns else ())
    table.check_spelling(known)
    _check_no_hidden_split(table)
    reader = _Reader(table, fps or 1)
    for line, row in table.rows():
        reader.add(line, row)
    manifest = reader.manifest
    manifest.ignored = [name for name in table.columns if name and name not in known]
    if not manifest.groups:
        raise OrrayError(f"{uri} lists no frames or recordings.")
    for frames in manifest.frames.values():
        frames.sort(key=lambda frame: frame.time)
        _check_frames(manifest, frames)
    _check_cameras(manifest)
    if "group" not in table.columns:
        _group_by_person(manifest)
    return manifest


def _check_no_hidden_split(table: Table) -> None:
    """Ignoring a column of train and test, whatever its name, would train on the test cases."""
    if "split" not in table.columns:
        for name in (name for name in table.columns if name not in COLUMNS):
            if any(SPLITS.get(row[name].lower()) == "test" for _, row in table.rows()):
                raise OrrayError(f"{table.uri}: the column {name!r} marks test cases. Rename it to 'split'.")


class _Reader:
    def __init__(self, table: Table, fps: float) -> None:
        self.table, self.fps, self.fault = table, fps, table.fault
        self.manifest = Manifest(table.uri)
        self.listing = cache(storage.listing)  # One request a folder, not one a file.
        self.sensor_tables: set[tuple[str, str, float]] = set()

    def add(self, line: int, row: dict[str, str]) -> None:
        self.manifest.spellings.check(self.table.uri, line, row, ("case", "camera", "group", "label"))
        self.add_case(line, row)
        images = [name for name in IMAGE_STREAMS if row.get(name)]
        wholes = [name for name in WHOLE_STREAMS if row.get(name)]
        if images and wholes:
            raise self.fault(line, f"{images[0]!r} is a frame and {wholes[0]!r} a recording; give each a row")
        if wholes:
            self.add_takes(line, row, wholes)
        elif set(images) - {"mask"}:
            self.add_frame(line, row, images)
        else:
            raise self.fault(line, "no file under 'intensity', 'depth', 'video', 'sensors' or 'joints'")

    def add_case(self, line: int, row: dict[str, str]) -> None:
        if not (case := row["case"]):
            raise self.fault(line, "the case is empty")
        splits, groups = self.manifest.splits, self.manifest.groups
        if split := row.get("split"):
            if split.lower() not in SPLITS:
                raise self.fault(line, f"the split {split!r} is not train, val or test")
            if splits.setdefault(case, SPLITS[split.lower()]) != SPLITS[split.lower()]:
                raise self.fault(line, f"case {case!r} is in both {splits[case]} and {split}")
        group = row.get("group", "")
        groups[case] = groups.get(case) or group
        if group and group != groups[case]:
            raise self.fault(line, f"case {case!r} is in both group {groups[case]!r} and {group!r}")

    def add_frame(self, line: int, row: dict[str, str], streams: list[str]) -> None:
        if (label := row.get("label", "")).lower().endswith(TABLE_ENDINGS):
            raise self.fault(line, f"the label of a frame cannot be a table. Give {label} as --labels")
        files = {stream: self.find(line, row[stream]) for stream in streams}
        frames = self.manifest.frames[row["case"], row.get("camera", "")]
        time = self.table.seconds(line, "time", row["time"]) if "time" in row else len(frames) / self.fps
        paths = {stream: uri for stream, (uri, _) in files.items()}
        frames.append(Frame(time, line, label, paths, " ".join(stamp for _, stamp in files.values())))

    def add_takes(self, line: int, row: dict[str, str], streams: list[str]) -> None:
        case, label = row["case"], row.get("label", "")
        offset = self.table.seconds(line, "time", row["time"]) if row.get("time") else 0.0
        person, fps = self.read_track(line, row) if "joints" in streams else ("", None)
        if self.names_table(label):
            uri, _ = self.find(line, label)
            first = self.manifest.label_tables.setdefault((case, person, uri), LabelTable(line, offset))
            if first.offset != offset:
                raise self.fault(
                    line, f"line {first.line} has {label} at another time. Name it where its clock is shared"
                )
            label = ""
        for stream in streams:
            uri, stamp = self.find(line, row[stream])
            if stream == "sensors":
                # The rows of a case's cameras often repeat its one table.
                if (case, uri, offset) in self.sensor_tables:
                    continue
                self.sensor_tables.add((case, uri, offset))
            take = Take(line, stream, case, row.get("camera", ""), offset, uri, stamp, label)
            self.manifest.takes.append(take._replace(person=person, fps=fps) if stream == "joints" else take)

    def read_track(self, line: int, row: dict[str, str]) -> tuple[str, float | None]:
        self.manifest.spellings.check(self.table.uri, line, row, ("person",))
        fps = self.table.number(line, "fps", row["fps"]) if row.get("fps") else None
        if fps is not None and fps <= 0:
            raise self.fault(line, f"the fps {row['fps']!r} is not above 0")
        return row.get("person", ""), fps

    def names_table(self, label: str) -> bool:
        # Existence alone would not do: a folder is often named after its label, and a path may be misspelt.
        if label.lower().endswith(TABLE_ENDINGS):
            return True
        return posixpath.splitext(label)[1][1:].isalpha() and storage.exists(self.locate(label))

    def locate(self, cell: str) -> str:
        return storage.join(posixpath.dirname(self.table.uri), cell.replace("\\", "/"))

    def find(self, line: int, cell: str) -> tuple[str, str]:
        uri = self.locate(cell)
        folder, name = posixpath.split(uri)
        files = self.listing(folder)
        # macOS may store an accent apart from its letter.
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if spelling in files:
                return storage.join(folder, spelling), files[spelling]
        raise self.fault(line, f"{uri} does not exist")


def _check_frames(manifest: Manifest, frames: list[Frame]) -> None:
    for before, after in pairwise(frames):
        if before.time == after.time:
            raise manifest.fault(after.line, f"the same case, camera and time as line {before.line}")
        for stream in sorted((before.paths.keys() ^ after.paths.keys()) - {"mask"}):
            lacking, having = (after, before) if stream in before.paths else (before, after)
            raise manifest.fault(lacking.line, f"no {stream} file, though line {having.line} has one")


def _group_by_person(manifest: Manifest) -> None:
    """Clips of one person belong to one split, or the test would be of people seen in training."""
    people = defaultdict(set)
    for take in manifest.takes:
        if take.stream == "joints":
            people[take.case].add(take.person)
    manifest.groups |= {case: names.pop() for case, names in people.items() if len(names) == 1}


def _check_cameras(manifest: Manifest) -> None:
    lines = {(*key, "video"): frames[0].line for key, frames in manifest.frames.items()}
    # A camera may track several people, who are known only once their files are read.
    for take in (take for take in manifest.takes if take.stream != "joints"):
        if (other := lines.setdefault((take.case, take.camera, take.stream), take.line)) != take.line:
            raise manifest.fault(
                take.line, f"the same case and camera as line {other}. Give each recording its own 'camera'"
            )
