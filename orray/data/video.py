"""Videos as recordings: packets are indexed once, then each shard seeks to its own frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from orray.data.dataset import Recording, digest
from orray.data.decoding import Decoding
from orray.data.depth import DepthUnit, not_measured
from orray.data.images import common_size, conform
from orray.data.pairing import half_period, paired, thinned
from orray.data.scaler import scale_frame
from orray.data.shards import Rows, rows_per_chunk
from orray.data.takes import Take
from orray.data.video_index import Video, damaged, index_video, is_avi, is_deep_grey, logged_errors, opened
from orray.data.writer import ShardJob
from orray.errors import OrrayError

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

PIXEL_BYTES = {"video": 3, "intensity": 2, "depth": 2}


@dataclass(frozen=True)
class _Stretch:
    """The part of a video that one shard decodes: from a keyframe to the last frame wanted."""

    uri: str
    keyframe: int
    seek: int | None  # None near the start of the file.
    stamps: np.ndarray
    wanted: np.ndarray
    times: np.ndarray  # Of the wanted frames, on the case's clock.

    def only(self, rows: np.ndarray) -> _Stretch:
        stamps = self.stamps[self.stamps <= self.wanted[rows[-1]]]
        return replace(self, stamps=stamps, wanted=self.wanted[rows], times=self.times[rows])


def video_jobs(
    takes: Sequence[Take], decoding: Decoding, notes: list[str]
) -> tuple[list[ShardJob], float, float]:
    """The shards of a camera's videos, one a stream, and when they start and end on the case's clock."""
    case, camera, offset = takes[0].case, takes[0].camera, takes[0].offset
    videos = {take.stream: _fit_for(take.stream, index_video(take.uri)) for take in takes}
    times = {take.stream: videos[take.stream].times + take.offset for take in takes}
    places = paired(
        times, half_period(times), lambda name, at: f"{videos[name].uri} at {times[name][at]:.2f} s", notes
    )
    lead = takes[0].stream
    kept = thinned(videos[lead].times[places[lead]], decoding.fps)
    size = common_size({video.uri: (video.width, video.height) for video in videos.values()}, decoding.size)
    chunk_rows = rows_per_chunk(sum(map(PIXEL_BYTES.__getitem__, videos)) * size[0] * size[1])
    recording = Recording(
        case=case, camera=camera, streams=tuple(videos), rows=len(kept), chunk_rows=chunk_rows
    )
    jobs, unit = [], decoding.depth_unit(case, camera)
    for shard in range(recording.shards):
        rows = kept[recording.shard_span(shard)]
        stretches = {name: _stretch(video, places[name][rows], times[name]) for name, video in videos.items()}
        files = [(take.uri, take.stamp, stretches[take.stream].times.tolist()) for take in takes]
        source = digest(files, recording.streams, size, unit.scale, chunk_rows)
        load = partial(_load, stretches, size, unit, shard == 0)
        jobs.append(ShardJob(recording, shard, source, load, stretches[lead].times.tolist()))
    return jobs, offset, offset + videos[lead].duration


def _fit_for(stream: str, video: Video) -> Video:
    if stream == "depth" and not video.deep_grey:
        raise not_measured(video.uri, "an 8-bit or colour video")
    if stream == "depth" and not video.lossless:
        raise OrrayError(f"{video.uri} has a lossy codec, which invents depth at edges. Record it in FFV1.")
    if stream == "video" and video.deep_grey:
        raise OrrayError(
            f"{video.uri} is 16-bit grey, and 'video' keeps 8 bits. Give it as depth or intensity."
        )
    return video


def _stretch(video: Video, frames: np.ndarray, times: np.ndarray) -> _Stretch:
    wanted = video.stamps[frames]
    key = int(np.searchsorted(video.keyframes[:, 0], wanted[0], "right")) - 1
    keyframe = int(video.keyframes[key, 0])
    # One keyframe early, as MPEG streams misdate the first packets after a seek. Those are not decoded.
    seek = int(video.keyframes[key - 1, 1]) if key > 1 else None
    stamps = video.stamps[np.searchsorted(video.stamps, keyframe) : frames[-1] + 1]
    return _Stretch(video.uri, keyframe, seek, stamps, wanted, times[frames])


def _load(
    stretches: dict[str, _Stretch],
    size: tuple[int, int],
    unit: DepthUnit,
    is_first: bool,
    rows: np.ndarray | None = None,
) -> Rows:
    if rows is not None:
        stretches = {name: stretch.only(rows) for name, stretch in stretches.items()}
    streams = {name: _images(stretch, name, size, unit) for name, stretch in stretches.items()}
    if "depth" in streams and is_first:
        unit.check(streams["depth"], stretches["depth"].uri)
    return Rows(next(iter(stretches.values())).times, streams)


def _pixels(frame: VideoFrame, uri: str, stream: str, size: tuple[int, int], unit: DepthUnit) -> np.ndarray:
    if is_deep_grey(frame.format):
        # The plane as it stands: a conversion would stretch 10 or 12 bits to 16.
        plane = np.frombuffer(frame.planes[0], ">u2" if frame.format.is_big_endian else "<u2")
        grey = plane.reshape(frame.height, -1)[:, : frame.width].astype(np.uint16)
        values = conform(Image.fromarray(grey), uri, stream, size, unit)
    else:
        values = scale_frame(frame, stream, size)
    return np.rot90(values, round(frame.rotation / 90))


def _images(stretch: _Stretch, stream: str, size: tuple[int, int], unit: DepthUnit) -> list[np.ndarray]:
    images: list[np.ndarray] = []
    with opened(stretch.uri) as container, logged_errors() as log:
        # Decoders give frames in the order shown, so the index says which must come next.
        for stamp, frame in zip(stretch.stamps, _decode(container, stretch), strict=False):
            # AVI has no presentation times: between keyframes, its stamps follow the order of storage.
            misplaced = frame.pts != stamp and (frame.key_frame or not is_avi(container))
            # FFV1 fills a slice that fails its checksum from the frame before, and only logs it.
            if frame.is_corrupt or misplaced or any(origin == "ffv1" for _, origin, _ in log):
                break
            if stamp == stretch.wanted[len(images)]:
                images.append(_pixels(frame, stretch.uri, stream, size, unit))
    if len(images) < len(stretch.wanted):
        raise damaged(stretch.uri, f"the frame at {stretch.times[len(images)]:.2f} s cannot be decoded")
    return images


def _decode(container: InputContainer, stretch: _Stretch) -> Iterator[VideoFrame]:
    stream = container.streams.video[0]
    stream.codec_context.thread_count = 1  # Shards are what runs in parallel.
    if stretch.seek is not None:
        container.seek(stretch.seek, stream=stream)
    packets = dropwhile(lambda packet: packet.pts != stretch.keyframe, container.demux(stream))
    frames = (frame for packet in packets for frame in stream.decode(packet))
    # An open group of pictures starts with frames that belong to the one before.
    return dropwhile(lambda frame: frame.pts != stretch.stamps[0], frames)
