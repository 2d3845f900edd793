"""From a manifest's `joints` cells to each case's people, on its clock."""

import posixpath
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from orray import storage
from orray.data.bodies.files import read_tracks
from orray.data.bodies.plain import Conventions
from orray.data.bodies.track import Track
from orray.data.skeletons import UNNAMED
from orray.data.takes import Manifest, Take
from orray.errors import OrrayError

DEFAULT_FPS = 30
MAX_BODY = 10  # Metres. A person in centimetres is ten times that, and more.
SUFFIXES = {**dict.fromkeys(("phalp", "vibe", "wham"), (".pkl", ".joblib")), "smpl": (".npz",)}
# What the tools save beside their tracks: PHALP's costs, and AMASS's body shapes.
_BYPRODUCTS = ("_distance.pkl", "/shape.npz", "_stagei.npz")
# These are in a folder that is named after the video.
_STOCK_NAMES = ("vibe_output", "wham_output")


def folder_manifest(source: str, layout: str, withdrawn: Container[str]) -> Manifest:
    """The manifest that lists one file, or all under a folder, each as a case named by its path."""
    uris = sorted(storage.walk(source))
    if uris != [source]:
        uris = [uri for uri in uris if uri.endswith(SUFFIXES[layout]) and not uri.endswith(_BYPRODUCTS)]
        uris = [uri for uri in uris if "/." not in uri.removeprefix(source)]
    if not uris:
        raise OrrayError(f"{source} holds no {SUFFIXES[layout][0]} file. Check the folder and --layout.")
    manifest = Manifest(source, withdrawn)
    for uri in uris:
        path = posixpath.splitext(uri)[0]
        path = posixpath.dirname(path) if posixpath.basename(path) in _STOCK_NAMES else path
        case = path.removeprefix(f"{source}/") if path.startswith(f"{source}/") else posixpath.basename(path)
        if case in manifest.groups:
            raise OrrayError(f"{source} has two files for the case {case!r}, one being {uri}. Rename that.")
        if manifest.admit(case):
            manifest.takes.append(Take(0, "joints", case, "", 0.0, uri, ""))
    return manifest


class People:
    """Reads the tracks of a manifest, and gathers `notes` on what it had to assume."""

    def __init__(
        self, manifest: Manifest, fps: float | None, frame_rate: float | None, conventions: Conventions
    ) -> None:
        self.manifest, self.fps, self.frame_rate, self.conventions = manifest, fps, frame_rate, conventions
        self.notes: dict[str, str] = {}  # The first on each subject.
        self._first_unnamed: tuple[str, int] | None = None

    def __iter__(self) -> Iterator[tuple[Take, str, Track]]:
        lines: dict[tuple[str, str, str], int] = {}
        takes = [take for take in self.manifest.takes if take.stream == "joints"]
        for take in sorted(takes, key=lambda take: (take.case, take.camera, take.person)):
            tracks = read_tracks(take.uri, partial(self._rate, take), self.conventions)
            for person, track in sorted(self._chosen(take, tracks).items()):
                if (other := lines.setdefault((take.case, take.camera, person), take.line)) != take.line:
                    raise self.manifest.fault(
                        take.line,
                        f"the same case, camera and person as line {other}. "
                        "Give each track its own 'person', or each clip its own 'case'",
                    )
                if track.poses is None and track.joints is not None:
                    self._check_plain(take.uri, track.joints)
                yield take, person, replace(track, times=track.times + take.offset)

    def _rate(self, take: Take) -> float:
        if rate := take.fps or self.frame_rate:
            return rate
        if not self.fps:
            self.notes["rate"] = f"Taking tracks to have {DEFAULT_FPS} frames a second. If not, give --fps."
        elif any(other.stream == "video" for other in self.manifest.takes):
            raise self.manifest.fault(
                take.line, "--fps thins the videos, so give the frame rate of these joints in an 'fps' column"
            )
        return self.fps or DEFAULT_FPS

    def _chosen(self, take: Take, tracks: dict[str, Track]) -> dict[str, Track]:
        """A row's `person` names the file's only track, or picks one of several by its id."""
        if not take.person:
            return tracks
        if len(tracks) == 1:
            return dict.fromkeys([take.person], *tracks.values())
        if take.person not in tracks:
            raise self.manifest.fault(
                take.line,
                f"{take.uri} tracks the people {', '.join(tracks)}, not {take.person!r}. "
                "Name one of them, or leave 'person' empty for all",
            )
        return {take.person: tracks[take.person]}

    def _check_plain(self, uri: str, joints: np.ndarray) -> None:
        size = np.median((np.nanmax(joints, 1) - np.nanmin(joints, 1)).max(1))
        if size > MAX_BODY:
            self.notes.setdefault("unit", f"The body in {uri} is {size:,.0f} m across. Is --unit right?")
        if self.conventions.skeleton != UNNAMED:
            return
        first, count = self._first_unnamed = self._first_unnamed or (uri, joints.shape[1])
        self.notes["names"] = f"The {count} joints have no names. To choose among them, give --skeleton."
        if joints.shape[1] != count:
            raise OrrayError(
                f"{uri} has {joints.shape[1]} joints, but {first} has {count}. "
                "Save every array as frames x joints x 3, with the same joints."
            )
