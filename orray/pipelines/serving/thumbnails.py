"""Small pictures of the frames that a prediction was made from."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from orray.data.dataset import Recording
from orray.data.reader import Arrays
from orray.evaluation.pictures import stretch
from orray.evaluation.predictions import Thumbnail
from orray.pipelines.serving.cases import CaseReader

SIDE = 192
SHOWN = ("video", "intensity", "depth")


def thumbnails(
    case: CaseReader, videos: Sequence[Recording], streams: Sequence[str] = SHOWN
) -> list[Thumbnail]:
    """Of the first of `videos`, in the plainest of these `streams` that it has."""
    for video in videos:
        for stream in (name for name in SHOWN if name in streams and name in video.streams):
            return [thumbnail(frame, picture(frame, stream)) for frame in case.glimpses(video, [stream])]
    return []


def picture(frame: Arrays, stream: str) -> Image.Image:
    """Of one frame (1, 1, ...). The root lifts the dark parts of a 16-bit image."""
    height, width = frame["size"][0, 0]
    step = max(1, max(height, width) // SIDE)
    pixels = frame[stream][0, 0, :height:step, :width:step]
    if pixels.dtype != np.uint8:
        pixels = (255 * stretch(np.sqrt(pixels, dtype=np.float32))).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def thumbnail(frame: Arrays, image: Image.Image) -> Thumbnail:
    image.save(content := io.BytesIO(), "jpeg", quality=80)
    return Thumbnail(frame["time"].item(), content.getvalue())
