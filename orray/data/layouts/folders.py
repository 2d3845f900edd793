"""The manifest of the files that match a pattern."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple
from unicodedata import normalize

from orray import storage
from orray.data.layouts.files import File, add_frames, files_under, natural
from orray.data.layouts.pattern import PER_SECOND, Pattern, stream_of
from orray.data.takes import VIDEO_ENDINGS, LabelTable, Manifest, Take
from orray.errors import OrrayError

MVOR = "{case}/{camera}/{stream}/{frame}.png"
DATES_FROM = 1e8  # Seconds. No recording lasts three years, so such times count from 1970.
DATES_UNTIL = 1e10  # The year 2286.


class _Match(NamedTuple):
    file: File
    stream: str
    time: float | None
    name: str  # What the wildcards stand for, which orders files that have neither number nor time.
    label: str


def add_matches(
    manifest: Manifest, pattern: str, streams: Mapping[str, str], frame_rate: float | None, fps: float | None
) -> None:
    """Frame numbers count at `frame_rate`, and frames are thinned to `fps`."""
    timed = any(f"{{{field}}}" in pattern for field in PER_SECOND)
    for case, cameras in _match(manifest, pattern, streams, frame_rate or 1).items():
        times = [each.time for matches in cameras.values() for each in matches if each.time is not None]
        if timed and min(times) > DATES_FROM:
            if (start := min(times)) > DATES_UNTIL:
                raise manifest.fault(
                    0,
                    f"the times of case {case!r} come to {start:.0f} s, which is centuries after 1970. "
                    "Name their unit, as in {time_ms}. For dates and times of day, use a manifest",
                )
            for matches in cameras.values():
                matches[:] = [each._replace(time=round((each.time or 0) - start, 6)) for each in matches]
        if all(each.stream == "labels" for matches in cameras.values() for each in matches):
            raise manifest.fault(0, f"case {case!r} has labels but no recording")
        for camera, matches in cameras.items():
            if stills := _add_takes(manifest, case, camera, matches):
                labels = {each.file.uri: each.label for each in stills}
                add_frames(
                    manifest, (case, camera), _by_time(stills, frame_rate or 1), not timed, fps, labels
                )
    if not timed and manifest.frames:
        manifest.note_rate(frame_rate or 1)
    manifest.check_cameras()


def add_recording(manifest: Manifest, stream: str) -> None:
    """The source is one file, and its name that of the case."""
    folder, name = posixpath.split(manifest.uri)
    case, stamp = normalize("NFC", posixpath.splitext(name)[0]), storage.listing(folder).get(name, "")
    if manifest.admit(case):
        manifest.takes.append(Take(0, stream, case, "", 0, manifest.uri, stamp))


def _match(
    manifest: Manifest, pattern: str, streams: Mapping[str, str], rate: float
) -> dict[str, dict[str, list[_Match]]]:
    expression, files, strays = Pattern(normalize("NFC", pattern), streams), files_under(manifest.uri), []
    wildcards = [key for key in expression.fields if key.startswith("any")]
    cases: dict[str, dict[str, list[_Match]]] = defaultdict(lambda: defaultdict(list))
    for path, file in files.items():
        if not (match := expression.match(normalize("NFC", path))):
            strays.append(path)
            continue
        fields = defaultdict(str, match.groupdict())
        if (stream := stream_of(file.uri, fields["stream"], streams)) == "skip":
            continue
        if manifest.admit(fields["case"], 0, fields["split"], fields["group"]):
            units = (PER_SECOND | {"frame": rate}).items()
            time = next((float(fields[field]) / unit for field, unit in units if fields[field]), None)
            stem = len(posixpath.splitext(match.string)[0])  # The streams may differ in their endings.
            wild = (match.string[match.start(key) : min(match.end(key), stem)] for key in wildcards)
            cases[fields["case"]][fields["camera"]].append(
                _Match(file, stream, time, "/".join(wild), fields["label"])
            )
    if not cases and not manifest.skipped:
        example = f" One of its paths is {next(iter(files))}." if files else ""
        raise OrrayError(f"No file under {manifest.uri} matches {pattern}.{example}")
    if strays:
        manifest.notes.append(f"Leaving out {len(strays):,} file(s) that do not match, such as {strays[0]}.")
    return cases


def _add_takes(manifest: Manifest, case: str, camera: str, matches: list[_Match]) -> list[_Match]:
    """Returns the files that are frames, and so not whole recordings."""
    stills, has_depth = [], any(each.stream == "depth" for each in matches)
    for each in matches:
        filmed = each.file.uri.lower().endswith(VIDEO_ENDINGS)
        if each.stream == "colour":
            each = each._replace(stream="video" if filmed and not has_depth else "intensity")
        if each.stream == "labels":
            manifest.label_tables[case, "", each.file.uri] = LabelTable(offset=each.time or 0)
        elif filmed or each.stream == "sensors":
            manifest.takes.append(Take(0, each.stream, case, camera, each.time or 0, *each.file, each.label))
        else:
            stills.append(each)
    return stills


def _by_time(stills: list[_Match], rate: float) -> dict[str, dict[float, File]]:
    ranks = {name: rank for rank, name in enumerate(sorted({each.name for each in stills}, key=natural))}
    streams: dict[str, dict[float, File]] = defaultdict(dict)
    for each in stills:
        time = ranks[each.name] / rate if each.time is None else each.time
        if (other := streams[each.stream].setdefault(time, each.file)) != each.file:
            raise OrrayError(
                f"{other.uri} and {each.file.uri} are the same {each.stream} frame. "
                "Tell them apart with {camera}, or leave one out with --streams NAME=skip."
            )
    return streams
