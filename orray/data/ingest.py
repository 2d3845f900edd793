"""From a manifest to the draft of a dataset: its recordings and labels, on each case's one clock."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from orray.data.bodies.track import Track, track_jobs
from orray.data.dataset import Interval
from orray.data.frames import frame_jobs
from orray.data.labels import Extent, frame_intervals, read_intervals, typical_period
from orray.data.manifest import Manifest, Take
from orray.data.sensors import read_sensors, sensor_jobs
from orray.data.splits import assign_splits
from orray.data.video import index_video, video_jobs
from orray.data.writer import Draft, ShardJob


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
    size: int,
    depth_scale: float,
    fps: float | None,
    label_table: str | None = None,
) -> Draft:
    jobs = list(frame_jobs(manifest.frames, size, depth_scale))
    labels: list[Interval] = []
    spans = defaultdict(list)
    for (case, camera), frames in sorted(manifest.frames.items()):
        times = [frame.time for frame in frames]
        period = typical_period(times, 1 / (fps or 1))
        labels += frame_intervals(case, camera, times, [frame.label for frame in frames], period)
        spans[case].append(_Span(times[0], times[-1] + period, camera))

    channel_orders: dict[frozenset[str], list[str]] = {}
    takes = [take for take in manifest.takes if take.stream != "joints"]
    for take in sorted(takes, key=lambda take: (take.case, take.camera, take.stream)):
        shards, span = (
            _video(take, size, fps) if take.stream == "video" else _sensors(take, fps, channel_orders)
        )
        jobs += shards
        spans[take.case].append(span)
        if take.label:
            labels.append(Interval(take.case, take.camera, "", span.start, span.end, take.label))

    for take, person, track in people:
        jobs += track_jobs(track, take.case, take.camera, person)
        span = _Span(
            float(track.times[0]), float(track.times[-1]) + 1 / track.fps, take.camera, person=person
        )
        spans[take.case].append(span)
        if take.label:
            labels.append(Interval(take.case, take.camera, person, span.start, span.end, take.label))

    extents = {case: _extent(manifest, found) for case, found in spans.items()}
    for (case, person, uri), table in manifest.label_tables.items():
        labels += read_intervals(uri, extents, manifest.spellings, case, table.offset, person)
    if label_table:
        labels += read_intervals(label_table, extents, manifest.spellings)

    masked = {job.recording.case for job in jobs if "mask" in job.recording.streams}
    cases = assign_splits(manifest.groups, manifest.splits, masked | {label.case for label in labels})
    inputs = [uri for frames in list(manifest.frames.values())[:1] for uri in frames[0].paths.values()]
    inputs += [take.uri for take in manifest.takes if take.stream == "video"][:1]
    return Draft(cases, sorted(set(labels)), jobs, inputs)


def _video(take: Take, size: int, fps: float | None) -> tuple[list[ShardJob], _Span]:
    video = index_video(take.uri)
    jobs = video_jobs(video, take.stamp, take.case, take.camera, take.offset, size, fps)
    return jobs, _Span(take.offset, take.offset + video.duration, take.camera)


def _sensors(
    take: Take, fps: float | None, orders: dict[frozenset[str], list[str]]
) -> tuple[list[ShardJob], _Span]:
    sensors = read_sensors(take.uri, fps)
    # Models know a channel by its place, so tables with the same ones take the order of the first.
    sensors = sensors.ordered(orders.setdefault(frozenset(sensors.channels), sensors.channels))
    start, last = (sensors.times[[0, -1]] + take.offset).tolist()
    end = last + typical_period(sensors.times, 1 / (fps or 1))
    return sensor_jobs(sensors, take.case, take.camera, take.offset), _Span(start, end, take.camera, take)


def _extent(manifest: Manifest, spans: list[_Span]) -> Extent:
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
    return Extent(min(span.start for span in spans), max(span.end for span in spans), cameras, people)
