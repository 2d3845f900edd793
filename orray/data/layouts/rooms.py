"""4D-OR (Özsoy et al. 2022) and MM-OR (Özsoy et al. 2025), as they are distributed: one instant a second."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from orray import storage
from orray.data.label_format import LabelFormat
from orray.data.labels import frame_intervals
from orray.data.layouts.files import File, add_frames, files_under
from orray.data.takes import LabelTable, Manifest
from orray.errors import OrrayError

# The takes that their makers hold out. The others train.
HELD_OUT_4D_OR = {4: "val", 8: "val", 2: "test", 6: "test"}
HELD_OUT_MM_OR = dict.fromkeys((2, 7, 9), "val") | dict.fromkeys((4, 11, 36, 38), "test")
INSTANTS = "timestamp_to_pcd_and_frames_list.json"
_IMAGE = re.compile(
    r"(.*/|)(colorimage|depthimage|segmentation_export_\d+)/camera(\d+)_(?:color|depth)image-(\d+)\.\w+"
)
_STREAMS = {"colorimage": "intensity", "depthimage": "depth"}

Images = dict[int, dict[str, dict[int, File]]]  # By camera, stream and file number.


def add_4d_or(manifest: Manifest, fps: float | None) -> None:
    """Colour and depth are numbered apart, and each take's list of instants pairs them."""
    files = files_under(manifest.uri)
    phases = {posixpath.basename(path): file for path, file in files.items()}
    takes = _images(manifest, files)
    for folder, images in takes.items():
        if not (named := re.search(r"take(\d+)[^/]*$", storage.join(manifest.uri, folder))):
            raise manifest.fault(0, f"{folder or 'this'} is not named like export_holistic_take1_processed")
        case, number = f"take{named[1]}", int(named[1])
        if case in manifest.groups:
            raise manifest.fault(0, f"there are two copies of {case}. Name the folder of one")
        if not manifest.admit(case, split=HELD_OUT_4D_OR.get(number, "train")):
            continue
        with _json(storage.join(manifest.uri, folder + INSTANTS)) as listed:
            instants = {second: entry for second, (_, entry) in enumerate(listed)}
            key = lambda stream, camera: f"{'depth' if stream == 'depth' else 'color'}_{camera}"  # noqa: E731
            _add_cameras(manifest, case, images, instants, key, fps)
        if table := phases.get(f"phase_to_frames_{number}.json"):
            manifest.label_tables[case, "", table.uri] = LabelTable(form=LabelFormat(unit="frames", fps=1))


def add_mm_or(manifest: Manifest, fps: float | None) -> None:
    """A take is a file in take_jsons. Short ones share a folder, such as 015-018_PKA."""
    files = files_under(manifest.uri)
    folders = _images(manifest, files)
    takes = [found for path in files if (found := re.fullmatch(r"(.*/|)take_jsons/((\d+)\w*)\.json", path))]
    absent = []
    for found in takes:
        root, case, number = found[1], found[2], int(found[3])
        own = [folder for folder in folders if number in _numbers(folder.removeprefix(root))]
        if not own:
            absent.append(case)
        elif manifest.admit(case, split=HELD_OUT_MM_OR.get(number, "train")):
            with _json(files[found[0]].uri) as take:
                instants = _by_second(take["timestamps"])
                _add_cameras(manifest, case, folders[own[0]], instants, lambda *_: "azure", fps)
            if table := files.get(f"{root}take_timestamp_to_robot_phase/{case}.json"):
                with _json(table.uri) as stored:
                    seconds, names = zip(*_by_second(stored).items(), strict=True)
                    manifest.labels += frame_intervals(case, "", seconds, [str(it or "") for it in names], 1)
    if len(absent) == len(takes):
        raise manifest.fault(0, "there is no take_jsons folder that lists these takes. Name the folder above")
    if absent:
        manifest.notes.append(f"Leaving out the takes without images: {', '.join(absent)}.")


def _images(manifest: Manifest, files: Mapping[str, File]) -> dict[str, Images]:
    """By the folder of their take."""
    takes: dict[str, Images] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for path, file in files.items():
        if found := _IMAGE.fullmatch(path):
            takes[found[1]][int(found[3])][_STREAMS.get(found[2], "mask")][int(found[4])] = file
    if not takes:
        raise manifest.fault(0, "no file is named like colorimage/camera01_colorimage-000000.jpg")
    return takes


def _add_cameras(
    manifest: Manifest,
    case: str,
    images: Images,
    instants: Mapping[int, Mapping[str, Any]],
    key: Callable[[str, int], str],
    fps: float | None,
) -> None:
    """`key` says where an instant has the file number of a stream and camera."""
    added = False
    for camera, stored in sorted(images.items()):
        streams: dict[str, dict[float, File]] = {}
        for stream, files in stored.items():
            listed = {second: entry.get(key(stream, camera)) for second, entry in instants.items()}
            numbers = {second: int(number) for second, number in listed.items() if number is not None}
            streams[stream] = {second: files[number] for second, number in numbers.items() if number in files}
            if stream != "mask" and (lacking := len(numbers) - len(streams[stream])):
                manifest.notes.append(f"{case} lacks {lacking:,} {stream} file(s) of camera {camera}.")
        if any(own for stream, own in streams.items() if stream != "mask"):
            add_frames(manifest, (case, f"camera{camera:02d}"), streams, fps=fps)
            added = True
    if not added:
        raise manifest.fault(0, f"{case} has none of the images that its list of instants names")


def _numbers(folder: str) -> range:
    found = re.fullmatch(r"(\d+)(?:-(\d+))?_\w+/", folder)
    return range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)


def _by_second(entries: Any) -> dict[int, Any]:
    pairs = entries.items() if isinstance(entries, dict) else enumerate(entries)
    return dict(sorted((int(second), entry) for second, entry in pairs))


@contextmanager
def _json(uri: str) -> Iterator[Any]:
    try:
        yield json.loads(storage.read(uri))
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise OrrayError(f"{uri} is damaged, or is not of this layout. Download it again.") from None
