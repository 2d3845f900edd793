"""Timelines, masks and large matrices as small images, whose size does not grow with the data's."""

import base64
import colorsys
import io
from typing import Any

import numpy as np
from PIL import Image

from orray.data.activities import UNLABELLED
from orray.data.labels import typical_period
from orray.evaluation.activity import Timeline
from orray.evaluation.masks import IGNORE, Overlay
from orray.evaluation.text import duration

STRIP_COLUMNS, OVERLAY_SIDE = 1000, 256
BLUE, RED = (37, 99, 176), (200, 45, 45)
_COLOURS = "3b74b8 ee8a2b 3fa06a d1495b 8a68c2 e6c238 45bfd0 96603f f0a0c8 a5cf5a 23405f 9c2f7f"


def colour(index: int) -> str:
    """A colour for any class or row. Past the first dozen, hues step by the golden ratio."""
    if index < len(named := _COLOURS.split()):
        return f"#{named[index]}"
    shade = colorsys.hls_to_rgb(index * 0.618 % 1, (0.35, 0.72, 0.52)[index % 3], 0.55)
    return "#" + bytes(round(255 * part) for part in shade).hex()


def rgb(index: int) -> bytes:
    return bytes.fromhex(colour(index)[1:])


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def inline(image: Image.Image, kind: str, **options: Any) -> str:
    image.save(content := io.BytesIO(), kind, **options)
    return data_uri(content.getvalue(), kind)


def stretch(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, whatever a few outliers do. NaN stays."""
    known = values[~np.isnan(values)]
    low, high = np.percentile(known, [1, 99]) if known.size else (0, 1)
    return ((values - low) / (high - low or 1)).clip(0, 1)


def _encode(pixels: np.ndarray, kind: str = "png") -> str:
    """(H, W, 3 or 4) levels from 0 to 255."""
    return inline(Image.fromarray(pixels.astype(np.uint8)), kind)


def _paint(labels: np.ndarray, blank: int, opacity: int = 255) -> np.ndarray:
    """(...) class indices to (..., 4) RGBA, transparent where they are `blank`."""
    present, places = np.unique(labels, return_inverse=True)
    shades = [[*rgb(abs(int(i))), opacity * (i != blank)] for i in present]
    return np.array(shades)[places.reshape(labels.shape)]


def _tint(strength: np.ndarray, shade: tuple[int, int, int]) -> np.ndarray:
    """(...) fractions to (..., 4) RGBA."""
    return np.stack(np.broadcast_arrays(*shade, 255 * strength), -1)


def heat_map(fractions: np.ndarray) -> str:
    return _encode(_tint(fractions, BLUE))


def strip(labels: np.ndarray) -> str:
    """(T,) class indices as an image one pixel high, transparent at -1."""
    return _encode(_paint(labels[None], UNLABELLED))


def draw_timeline(timeline: Timeline) -> dict[str, str]:
    """Strips one pixel high: truth, prediction, and errors, darker where more frames are wrong."""
    time, truth, prediction = timeline.time, timeline.truth, timeline.prediction
    edges = np.linspace(time[0], time[-1] + typical_period(time, 1), STRIP_COLUMNS + 1)
    first = np.clip(np.searchsorted(time, edges[:-1], "right") - 1, 0, len(time) - 1)
    # A column shows one frame's class but all its frames' errors, so flicker cannot hide between columns.
    wrong = (truth != prediction) & (truth != UNLABELLED)
    errors = np.add.reduceat(wrong, first) / np.diff(first, append=len(time)).clip(1)
    return {
        "case": timeline.case,
        "length": duration(edges[-1] - edges[0]),
        "truth": strip(truth[first]),
        "prediction": strip(prediction[first]),
        "errors": _encode(_tint(np.sqrt(errors[None]), RED)),
    }


def draw_overlay(overlay: Overlay) -> dict[str, str]:
    """The frame, and translucent layers to lay over it: truth, prediction and errors."""
    stride = -(-max(overlay.image.shape) // OVERLAY_SIDE)
    image, truth, prediction = (
        layer[::stride, ::stride] for layer in (overlay.image, overlay.truth, overlay.prediction)
    )
    return {
        "case": overlay.case,
        "image": _encode(np.dstack([image] * 3), "jpeg"),
        "truth": _encode(_paint(truth, IGNORE, 150)),
        "prediction": _encode(_paint(prediction, IGNORE, 150)),
        "errors": _encode(_tint(0.85 * ((truth != prediction) & (truth != IGNORE)), RED)),
    }
