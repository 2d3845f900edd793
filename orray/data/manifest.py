"""Reads a manifest, one row a frame or a recording, and finds its faults without opening its files."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Container
from functools import cache
from itertools import pairwise
from unicodedata import normalize

from orray import storage
from orray.data.clocks import CaseClocks
from orray.data.sheets import TABLE_ENDINGS
from orray.data.table import Table
from orray.data.takes import (
    IMAGE_STREAMS,
    SPLITS,
    STILL_ENDINGS,
    VIDEO_ENDINGS,
    Frame,
    LabelTable,
    Manifest,
    Take,
)
from orray.errors import OrrayError

STREAMS = (*IMAGE_STREAMS, "video", "sensors", "joints")
COLUMNS = ("case", "camera", "time", "clock", "split", "group", "label", *STREAMS)
BESIDE = {"joints": ("person", "fps"), "depth": ("depth_scale",)}  # Columns that are read only with these.
_SPLIT_FLAG = re.compile(
    "((is|in|for)[-_ ]?)?(test|train|holdout)(ing)?([-_ ]?set)?"
)  # A column of yes and no.


def find_manifest(source: str) -> str:
    names = [storage.join(source, f"manifest{ending}") for ending in TABLE_ENDINGS]
    match list(filter(storage.exists, names)):
        case [only]:
            return only
        case [first, second, *_]:
            raise OrrayError(f"There are both {first} and {second}. Name the one that you mean.")
    if os.path.isdir(source):
        raise OrrayError(f"{source} has no manifest.csv. Name the manifest, or give --pattern or --layout.")
    return source


def read_manifest(uri: str, fps: float | None, withdrawn: Container[str] = ()) -> Manifest:
    """Without a `time` column, the frames of a recording are taken in order at `fps`, or one a second."""
    table = Table.read(uri, ("case", *STREAMS))
    known = COLUMNS + tuple(name for stream in BESIDE if stream in table.columns for name in BESIDE[stream])
    table.check_spelling(known)
    _check_no_hidden_split(table)
    reader = _Reader(table, fps, manifest := Manifest(uri, withdrawn))
    for line, row in table.rows():
        reader.add(line, row)
    if ignored := [name for name in table.columns if name and name not in known]:
        manifest.notes.append(f"Ignoring the column(s) {', '.join(map(repr, ignored))}.")
    if not manifest.groups and not manifest.skipped:
        raise OrrayError(f"{uri} lists no frames or recordings.")
    for frames in manifest.frames.values():
        frames.sort(key=lambda frame: frame.time)
        _check_frames(manifest, frames)
    counted = "time" not in table.columns or table.unit("time") == "frames"
    if counted and not fps and any(len(frames) > 1 for frames in manifest.frames.values()):
        manifest.note_rate(1)
    if "group" not in table.columns:
        _group_by_person(manifest)
    manifest.check_cameras()
    return manifest


def _check_no_hidden_split(table: Table) -> None:
    """Ignoring a column of train and test, whatever its name, would train on the test cases."""
    if "split" not in table.columns:
        for name in (name for name in table.columns if name not in COLUMNS):
            cells = (SPLITS.get(row[name].lower()) for _, row in table.rows())
            if _SPLIT_FLAG.fullmatch(name) or "test" in cells:
                raise OrrayError(
                    f"{table.uri}: the column {name!r} marks test cases. "
                    "Call it 'split', and fill it with train, val and test."
                )


def _is_frame(stream: str, cell: str) -> bool:
    if stream in ("intensity", "depth"):
        return not cell.lower().endswith(VIDEO_ENDINGS)
    return stream == "mask" or (stream == "video" and cell.lower().endswith(STILL_ENDINGS))


class _Reader:
    def __init__(self, table: Table, fps: float | None, manifest: Manifest) -> None:
        self.table, self.fps, self.fault, self.manifest = table, fps or 1, table.fault, manifest
        self.clocks = CaseClocks(table, fps)
        manifest.zeros = self.clocks.zeros
        self.folder = cache(self.list_folder)  # One path and one request a folder, not one a file.
        self.sensor_tables: set[tuple[str, str, float]] = set()

    def add(self, line: int, row: dict[str, str]) -> None:
        if not row["case"]:
            raise self.fault(line, "the case is empty")
        self.manifest.spellings.check(self.table.uri, line, row, ("case", "camera", "group", "label"))
        if not self.manifest.admit(row["case"], line, row.get("split", ""), row.get("group", "")):
            return
        streams = [name for name in STREAMS if row.get(name)]
        images = [name for name in streams if _is_frame(name, row[name])]
        wholes = [name for name in streams if name not in images]
        if images and wholes:
            raise self.fault(line, f"{images[0]!r} is a frame and {wholes[0]!r} a recording; give each a row")
        if wholes:
            self.add_takes(line, row, wholes)
        elif set(images) - {"mask"}:
            self.add_frame(line, row, images)
        else:
            raise self.fault(line, "no file under 'intensity', 'depth', 'video', 'sensors' or 'joints'")
        if scale := self.positive(line, row, "depth_scale"):
            first = self.manifest.depth_scales.setdefault((row["case"], row.get("camera", "")), scale)
            if scale != first:
                raise self.fault(line, f"this camera's depth_scale is {first:g} in an earlier row")

    def positive(self, line: int, row: dict[str, str], column: str) -> float | None:
        value = self.table.number(line, column, row[column]) if row.get(column) else None
        if value is not None and value <= 0:
            raise self.fault(line, f"the {column} {row[column]!r} is not above 0")
        return value

    def add_frame(self, line: int, row: dict[str, str], streams: list[str]) -> None:
        if (label := row.get("label", "")).lower().endswith(TABLE_ENDINGS):
            raise self.fault(line, f"the label of a frame cannot be a table. Give {label} as --labels")
        files = {stream: self.find(line, row[stream]) for stream in streams}
        frames = self.manifest.frames[row["case"], row.get("camera", "")]
        time = self.clocks.seconds(line, row, self.fps) if "time" in row else len(frames) / self.fps
        paths = {stream: uri for stream, (uri, _) in files.items()}
        frames.append(Frame(time, line, label, paths, " ".join(stamp for _, stamp in files.values())))

    def add_takes(self, line: int, row: dict[str, str], streams: list[str]) -> None:
        case, label = row["case"], row.get("label", "")
        offset = self.clocks.seconds(line, row) if row.get("time") else 0.0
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
        return row.get("person", ""), self.positive(line, row, "fps")

    def names_table(self, label: str) -> bool:
        # Existence alone would not do: a folder is often named after its label, and a path may be misspelt.
        if label.lower().endswith(TABLE_ENDINGS):
            return True
        return posixpath.splitext(label)[1][1:].isalpha() and storage.exists(self.locate(label))

    def locate(self, cell: str) -> str:
        return storage.join(posixpath.dirname(self.table.uri), cell.replace("\\", "/"))

    def list_folder(self, written: str) -> tuple[str, dict[str, str]]:
        return (uri := self.locate(written)).rstrip("/"), storage.listing(uri)

    def find(self, line: int, cell: str) -> tuple[str, str]:
        written, slash, name = cell.replace("\\", "/").rpartition("/")
        folder, files = self.folder(written + slash)
        # macOS may store an accent apart from its letter.
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if spelling in files:
                return f"{folder}/{spelling}", files[spelling]
        raise self.fault(line, f"{self.locate(cell)} does not exist")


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
