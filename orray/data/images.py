"""Brings the images of one instant to one size, and to the integers that shards store."""

from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np
from PIL import Image

from orray.data.depth import DepthUnit, not_measured
from orray.data.scaler import scale_array
from orray.data.stills import DEEP_MODES, blamed, opened
from orray.errors import OrrayError

FINEST = {"depth": 20, "intensity": 2}  # The least median that is rounded to whole numbers.
MODES = {"intensity": "L", "video": "RGB"}  # Of what is averaged, unless it has 16 bits.


def shrunk_size(width: int, height: int, short_side: int) -> tuple[int, int]:
    shrink = min(1, short_side / min(width, height))
    return round(width * shrink), round(height * shrink)


def common_size(sizes: Mapping[str, tuple[int, int]], short_side: int) -> tuple[int, int]:
    """Of the images of one instant, from the width and height of each file. None is enlarged."""
    smallest = min(sizes, key=lambda uri: sizes[uri])
    width, height = sizes[smallest]
    for uri, (wide, high) in sizes.items():
        if abs(wide * height / (high * width) - 1) > 0.01:
            raise OrrayError(
                f"{uri} is {wide}x{high} but {smallest} is {width}x{height}. "
                "The images of a frame must show the same view."
            )
    return shrunk_size(width, height, short_side)


def load_frame(
    paths: Mapping[str, str], page: int | None, short_side: int, unit: DepthUnit
) -> dict[str, np.ndarray]:
    """The images of one instant by stream, each (H, W), or (H, W, 3) for `video`."""
    with ExitStack() as files:
        images = {stream: files.enter_context(opened(uri, page)) for stream, uri in paths.items()}
        size = common_size({paths[stream]: image.size for stream, image in images.items()}, short_side)
        return {stream: conform(image, paths[stream], stream, size, unit) for stream, image in images.items()}


def conform(image: Image.Image, uri: str, stream: str, size: tuple[int, int], unit: DepthUnit) -> np.ndarray:
    deep = image.mode in DEEP_MODES
    if stream == "depth" and not deep:
        raise not_measured(uri, "an 8-bit image")
    if stream == "video" and deep:
        raise OrrayError(f"{uri} has 16 bits a pixel, and 'video' keeps 8. Give it as depth or intensity.")
    if stream == "mask" and not deep and image.mode not in ("1", "L", "P"):
        raise OrrayError(f"{uri} is a colour image; a mask holds one class number a pixel.")
    with blamed(uri):
        values = _averaged(image, stream, size) if stream in MODES else _sampled(image, size)
    if values.dtype.itemsize == 1:
        return values.astype(np.uint8, copy=False)
    return _integers(unit.millimetres(values) if stream == "depth" else values, uri, stream, unit.scale)


def _averaged(image: Image.Image, stream: str, size: tuple[int, int]) -> np.ndarray:
    if image.mode in DEEP_MODES:
        image = image.convert("I") if image.mode == "I;16B" else image  # Pillow resizes native order only.
        return np.asarray(image.resize(size, Image.Resampling.BOX))
    if size != image.size:
        # A JPEG then decodes straight to grey, and at a half, a quarter or an eighth of its size.
        image.draft(MODES[stream], size)
    values = np.asarray(image if image.mode == MODES[stream] else image.convert(MODES[stream]))
    return values if size == image.size else scale_array(values, stream, size)


def _sampled(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """The nearest pixels. Averaging would invent surfaces between near and far, and new classes."""
    columns, rows = (
        (2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(size, image.size, strict=True)
    )
    return np.asarray(image)[rows].take(columns, 1)


def _integers(values: np.ndarray, uri: str, stream: str, depth_scale: float) -> np.ndarray:
    if values.dtype == np.uint16:
        return values
    if values.dtype.kind == "f":
        # Rounding would wipe out metres, or amplitudes between 0 and 1.
        if (
            stream != "mask"
            and (positive := values[values > 0]).size
            and (usual := np.median(positive[:: positive.size // 1000 + 1])) < FINEST[stream]
        ):
            fix = "Scale them to 16 bits."
            if stream == "depth":
                fix = f"The scale is {depth_scale:g} mm a unit; for metres, use --depth-scale 1000."
            raise OrrayError(f"{uri} gives values around {usual:.3g}, too small to round. {fix}")
        values = np.rint(values)
    if not 0 <= values.min() <= values.max() <= np.iinfo(np.uint16).max:
        fix = f" The scale is {depth_scale:g} mm a unit: check --depth-scale." if stream == "depth" else ""
        raise OrrayError(
            f"{uri} gives values from {values.min()} to {values.max()}, outside 0 to 65535.{fix}"
        )
    return values.astype(np.uint16)
