"""FFmpeg's area averaging of 8-bit images, which is three times as fast as Pillow's."""

import threading
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from av import VideoFrame
    from av.video.reformatter import VideoReformatter

PIXEL_FORMATS = {"intensity": "gray", "video": "rgb24"}


def scale_frame(frame: VideoFrame, stream: str, size: tuple[int, int]) -> np.ndarray:
    """(H, W) grey for `intensity`, and (H, W, 3) RGB for `video`."""
    scaler = _scaler(threading.get_ident())
    return scaler.reformat(frame, *size, PIXEL_FORMATS[stream], interpolation="AREA", threads=1).to_ndarray()


def scale_array(values: np.ndarray, stream: str, size: tuple[int, int]) -> np.ndarray:
    from av import VideoFrame

    return scale_frame(VideoFrame.from_numpy_buffer(values, PIXEL_FORMATS[stream]), stream, size)


@lru_cache(64)
def _scaler(thread: int) -> VideoReformatter:
    """One a thread, and kept, as setting up its filters takes longer than running them."""
    from av.video.reformatter import VideoReformatter

    return VideoReformatter()
