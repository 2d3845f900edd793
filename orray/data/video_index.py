"""What a video's packets tell without being decoded: when its frames come, and whether any are lost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from orray import storage
from orray.data.stills import check_pixels
from orray.errors import OrrayError

if TYPE_CHECKING:
    from av import VideoFormat
    from av.container import InputContainer

READ_BYTES = 1 << 20  # Each read is a request on object storage.


@dataclass(frozen=True)
class Video:
    """Stamps count ticks of the stream's clock."""

    uri: str
    tick: float
    stamps: np.ndarray  # (N,) of every frame, ascending.
    keyframes: np.ndarray  # (K, 2): the stamp of each, and where to seek for it.
    width: int
    height: int
    period: float  # Seconds that the last frame lasts.
    deep_grey: bool  # One channel of more than 8 bits.
    lossless: bool

    @property
    def times(self) -> np.ndarray:
        return (self.stamps - self.stamps[0]) * self.tick

    @property
    def duration(self) -> float:
        return float(self.times[-1] + self.period)


def index_video(uri: str) -> Video:
    stamps: list[int] = []
    keyframes, end = [], 0.0
    with opened(uri) as container, _demuxer_errors_raised(uri, container):
        stream = container.streams.video[0]
        coding = stream.codec_context
        check_pixels(uri, coding.width, coding.height)
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index != stream.index or not packet.size:
                continue
            if packet.is_corrupt:
                raise damaged(uri, f"frame {len(stamps) + 1} is incomplete")
            if packet.pts is None:
                raise OrrayError(f"{uri} has frames without times. Put the stream in an MP4 or MKV file.")
            if packet.is_keyframe:
                keyframes.append((packet.pts, packet.pts if packet.dts is None else packet.dts))
            # A file that was trimmed without re-encoding hides the frames before the cut.
            if keyframes and packet.pts >= keyframes[0][0] and not packet.is_discard:
                stamps.append(packet.pts)
        if not stamps or not coding.width or not coding.format:
            raise damaged(uri, "it has no frames")
        tick, ordered = float(stream.time_base or 0), np.unique(stamps)
        if len(ordered) < len(stamps):
            raise damaged(uri, "several frames have the same time")
        period = float(np.median(np.diff(ordered)) * tick) if len(ordered) > 1 else end
        # FFmpeg fits the duration of a cut AVI file to what is left, but keeps its count of frames.
        promised = stream.frames * tick if is_avi(container) else (container.duration or 0) / 1e6
        if end < promised - 2.5 * period:
            raise damaged(uri, f"it ends at {end:.2f} s of {promised:.2f} s")
        keys, kind = np.array(sorted(keyframes)), (is_deep_grey(coding.format), not coding.codec.lossy)
        return Video(uri, tick, ordered, keys, coding.width, coding.height, period, *kind)


def is_deep_grey(pixels: VideoFormat) -> bool:
    return len(pixels.components) == 1 and 8 < pixels.components[0].bits <= 16


@contextmanager
def opened(uri: str) -> Iterator[InputContainer]:
    import av

    with storage.reading(uri) as file:
        if not file.seek(0, os.SEEK_END):
            raise OrrayError(f"{uri} is empty.")
        file.seek(0)
        try:
            # A playlist posing as a video may not make FFmpeg fetch the addresses in it.
            options = {"protocol_whitelist": "none"}
            with av.open(file, "r", buffer_size=READ_BYTES, container_options=options) as container:
                if not container.streams.video:
                    raise OrrayError(f"{uri} has no video stream.")
                yield container
        except av.FFmpegError as error:
            raise OrrayError(f"{uri} is damaged, or is not a video: {error.strerror}.") from None


@contextmanager
def logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """The level, origin and text of each error that FFmpeg works around."""
    from av import logging

    level, skipped = logging.get_level(), logging.get_skip_repeated()
    logging.set_level(logging.ERROR)
    logging.set_skip_repeated(False)
    try:
        with logging.Capture() as log:
            yield log
    finally:
        logging.set_level(level)
        logging.set_skip_repeated(skipped)


@contextmanager
def _demuxer_errors_raised(uri: str, container: InputContainer) -> Iterator[None]:
    """A demuxer skips a damaged part and only logs it, which would pass for a pause in the recording."""
    with logged_errors() as log:
        yield
    for _, origin, message in log:
        if origin == container.format.name:
            raise damaged(uri, message.strip().rstrip("."))


def is_avi(container: InputContainer) -> bool:
    return container.format.name == "avi"


def damaged(uri: str, cause: str) -> OrrayError:
    return OrrayError(f"{uri} is damaged: {cause}. Replace it, or re-encode what is left of it.")
