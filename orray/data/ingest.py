"""From a manifest to the draft of a dataset: its recordings and labels, on each case's one clock."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from orray.data.bodies.track import Track, track_jobs
from orray.data.dataset import Case, Interval
from orray.data.decoding import Decoding
from orray.data.frames import frame_jobs, unstacked
from orray.data.label_format import LabelFormat
from orray.data.label_times import MAX_OVERRUN, Extent
from orray.data.labels import frame_intervals, read_intervals, typical_period
from orray.data.sensors import read_sensors, sensor_jobs
from orray.data.takes import Manifest, Take
from orray.data.video import PIXEL_BYTES, video_jobs
from orray.data.writer import Draft, ShardJob
from orray.errors import OrrayError

MISMATCH = 0.05  # Of a video's length, by which its labels may be longer or shorter without a note.


class _Span(NamedTuple):
    """The seconds that one recording covers."""

    start: float
    end: float
    camera: str
    sensors: Take | None = None
    person: str | None = None  # Of a track.


def draft_manifest(
    manifest: Manifest,
    people: Iterable[tuple[Take, str, Track]],
    decoding: Decoding,
    frame_rate: float | None,
    form: LabelFormat,
) -> Draft:
    """`frame_rate` is that of the frames and rows that have no times, if it is not `decoding.fps`."""
    rate = frame_rate or decoding.fps
    scales = {f"{case}/{camera}": scale for (case, camera), scale in manifest.depth_scales.items()}
    decoding = replace(decoding, depth_scales={**decoding.depth_scales, **scales})
    sequences = {key: unstacked(frames, rate or 1) for key, frames in manifest.frames.items()}
    jobs = list(frame_jobs(sequences, decoding))
    labels = list(manifest.labels)
    spans = defaultdict(list)
    for (case, camera), frames in sorted(sequences.items()):
        times = [frame.time for frame in frames]
        period = typical_period(times, 1 / (rate or 1))
        labels += frame_intervals(case, camera, times, [frame.label for frame in frames], period)
        spans[case].append(_Span(times[0], times[-1] + period, camera))

    filmed = sorted((take for take in manifest.takes if take.stream in PIXEL_BYTES), key=_place)
    for (case, camera), group in groupby(filmed, lambda take: (take.case, take.camera)):
        shards, start, end = video_jobs(takes := list(group), decoding, manifest.notes)
        jobs += shards
        spans[case].append(_Span(start, end, camera))
        labels += [Interval(case, camera, "", start, end, take.label) for take in takes if take.label]

    channel_orders: dict[frozenset[str], list[str]] = {}
    for take in sorted((take for take in manifest.takes if take.stream == "sensors"), key=_place):
        # The rate to which videos are thinned says nothing of a table's.
        shards, span = _sensors(manifest, take, frame_rate if filmed else rate, channel_orders)
        jobs += shards
        spans[take.case].append(span)
        if take.label:
            labels.append(Interval(take.case, take.camera, "", span.start, span.end, take.label))
    jobs += [job for case, sensors in manifest.sensors.items() for job in sensor_jobs(sensors, case)]

    for take, person, track in people:
        jobs += track_jobs(track, take.case, take.camera, person)
        span = _Span(
            float(track.times[0]), float(track.times[-1]) + 1 / track.fps, take.camera, person=person
        )
        spans[take.case].append(span)
        if take.label:
            labels.append(Interval(take.case, take.camera, person, span.start, span.end, take.label))

    extents = {case: _extent(manifest, case, found) for case, found in spans.items()}
    for case, (uri, end) in manifest.label_ends.items():
        _check_length(manifest, uri, end, extents[case].end - extents[case].start)
    readers = Counter(uri for _, uri in {(case, uri) for case, _, uri in manifest.label_tables})
    for (case, person, uri), table in manifest.label_tables.items():
        own, shared = table.form or form, readers[uri] > 1
        labels += read_intervals(
            uri, extents, manifest.spellings, case, table.offset, person, own, shared=shared
        )

    cases = {
        case: Case(split=manifest.splits.get(case, "train"), group=group)
        for case, group in manifest.groups.items()
    }
    inputs = [uri for frames in list(sequences.values())[:1] for uri in frames[0].paths.values()]
    inputs += [take.uri for take in filmed[:1]]
    return Draft(cases, sorted(set(labels)), jobs, inputs, frozenset(cases.keys() - manifest.splits), extents)


def _check_length(manifest: Manifest, uri: str, labelled: float, filmed: float) -> None:
    finding = f"{uri} covers {labelled:.1f} s, but its video lasts {filmed:.1f} s"
    if not 1 / MAX_OVERRUN < labelled / filmed < MAX_OVERRUN:
        raise OrrayError(
            f"{finding}. If its frames count at another rate than the layout's, or it covers only a part, "
            "move it out of the source and give it as --labels, with --label.fps."
        )
    if abs(labelled - filmed) > MISMATCH * filmed:
        manifest.notes.append(f"{finding}. Was the video cut, or saved at another speed?")


def _place(take: Take) -> tuple[str, str, bool]:
    return take.case, take.camera, take.stream == "depth"


def _sensors(
    manifest: Manifest, take: Take, fps: float | None, orders: dict[frozenset[str], list[str]]
) -> tuple[list[ShardJob], _Span]:
    sensors = read_sensors(take.uri, fps, manifest.spellings)
    if sensors.zero is not None:
        manifest.zeros.setdefault(take.case, sensors.zero - take.offset)
    # Models know a channel by its place, so tables with the same ones take the order of the first.
    sensors = sensors.ordered(orders.setdefault(frozenset(sensors.channels), sensors.channels))
    start, last = (sensors.times[[0, -1]] + take.offset).tolist()
    end = last + typical_period(sensors.times, 1 / (fps or 1))
    return sensor_jobs(sensors, take.case, take.camera, take.offset), _Span(start, end, take.camera, take)


def _extent(manifest: Manifest, case: str, spans: list[_Span]) -> Extent:
    filmed = [span for span in spans if not span.sensors]
    for span in spans if filmed else ():
        if span.sensors and not any(span.start < other.end and other.start < span.end for other in filmed):
            raise manifest.fault(
                span.sensors.line,
                f"the sensors run from {span.start:.12g} to {span.end:.12g} s, when no camera does. "
                "Give them a row whose 'time' moves them onto the cameras' clock",
            )
    cameras = frozenset(span.camera for span in spans)
    people = frozenset(span.person for span in spans if span.person is not None)
    start, end = min(span.start for span in spans), max(span.end for span in spans)
    return Extent(start, end, cameras, people, manifest.zeros.get(case))
