"""Small pictures from across a dataset: frames, sensor traces and stick figures."""

from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from orray.data.dataset import Dataset, Interval, Recording
from orray.data.groups import grouped
from orray.data.recordings import read_chunk
from orray.data.skeletons import parents
from orray.data.survey import spread
from orray.evaluation.documents import Document
from orray.evaluation.pictures import BLUE, RED, colour, inline, rgb, stretch
from orray.evaluation.text import who

RECORDINGS, FRAMES, SIDE, CHANNELS = 12, 6, 192, 8
_PAPER = "#f4f6f9"
_PLANES = {"z": ([0, 2], [1, -1]), "-y": ([0, 1], [1, 1])}  # The axes across and down, and their signs.


def contact_sheet(dataset: Dataset, labels: list[Interval]) -> Iterator[Document]:
    """Some recordings of each kind, each at moments spread over its length."""
    cases = dataset.index.cases
    recordings = sorted(dataset.index.recordings, key=lambda each: (cases[each.case].split, each.camera))
    for own in grouped(recordings, lambda each: each.kind).values():
        for recording in spread(own, RECORDINGS):
            view = [(recording.case, c, p) for c in ("", recording.camera) for p in ("", recording.person)]
            marks = [label for label in labels if label[:3] in view]
            yield {
                "name": who(recording.model_dump()),
                "split": cases[recording.case].split,
                "streams": recording.streams,
                "moments": [
                    _moment(dataset.uri, recording, row, marks)
                    for row in spread(range(recording.rows), FRAMES)
                ],
            }


def _moment(root: str, recording: Recording, row: int, labels: list[Interval]) -> Document:
    chunk, inside = divmod(row, recording.chunk_rows)
    rows = read_chunk(root, recording, chunk, recording.streams)
    if recording.kind == "images":
        found = {name: stream[inside] for name, stream in rows.streams.items()}
        images = [_frame(name, pixels) for name, pixels in found.items() if pixels is not None]
    elif "joints" in rows.streams:
        images = [_figure(rows.streams["joints"][inside], recording.details)]
    else:
        values, reach = rows.streams[recording.streams[0]], max(2, recording.rows // FRAMES // 2)
        near = values[max(0, inside - reach) : inside + reach]
        images = [_traces(near.reshape(len(near), -1))]
    time = float(rows.time[inside])
    active = dict.fromkeys(label.label for label in labels if label.start <= time < label.end)
    encoded = [inline(image, "jpeg", quality=85) for image in images]
    return {"time": time, "label": ", ".join(active), "images": encoded}


def _frame(stream: str, pixels: np.ndarray) -> Image.Image:
    """Depth without a reading is red."""
    stride = -(-max(pixels.shape[:2]) // (2 * SIDE))
    pixels = pixels[::stride, ::stride]
    if stream == "mask":
        shades = [[*rgb(number)] for number in range(255)] + [[255] * 3]
        pixels = np.array(shades, np.uint8)[pixels.clip(0, 255)]
    elif stream == "depth":
        tinted = colormaps["viridis_r"](stretch(np.where(pixels, pixels, np.nan)), bytes=True)[..., :3]
        pixels = np.where(pixels[..., None], tinted, RED).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        pixels = (255 * np.sqrt(stretch(pixels))).astype(np.uint8)  # Infrared falls off fast with distance.
    image = Image.fromarray(pixels)
    image.thumbnail((SIDE, SIDE))
    return image


def _traces(values: np.ndarray) -> Image.Image:
    """Some channels of (T, C), one above the other."""
    image = Image.new("RGB", (SIDE, SIDE), _PAPER)
    pen, channels = ImageDraw.Draw(image), spread(range(values.shape[1]), CHANNELS)
    values, across = values[np.linspace(0, len(values) - 1, SIDE).astype(int)], np.arange(SIDE)
    for lane, channel in enumerate(channels):
        down = (lane + 0.9 - 0.8 * stretch(values[:, channel])) * SIDE / len(channels)
        for x in across[1:][~np.isnan(np.diff(down))]:
            pen.line([(x - 1, down[x - 1]), (x, down[x])], colour(lane))
    return image


def _figure(joints: np.ndarray, details: Document) -> Image.Image:
    """(J, 3) from the side, upright if the track's `up` is right. Left limbs are red."""
    axes, signs = _PLANES.get(details["up"], ([0, 1], [1, -1]))
    flat, seen = joints[:, axes] * signs, ~np.isnan(joints).any(1)
    image = Image.new("RGB", (SIDE, SIDE), _PAPER)
    if seen.any():
        low, high = flat[seen].min(0), flat[seen].max(0)
        points = (((flat - (low + high) / 2) * 0.85 / ((high - low).max() or 1) + 0.5) * SIDE).tolist()
        pen, above = ImageDraw.Draw(image), parents(details["joints"]) or [-1] * len(joints)
        for joint in np.flatnonzero(seen):
            shade = RED if details["joints"][joint].startswith("left") else BLUE
            pen.circle(points[joint], 2.5, shade)
            if above[joint] >= 0 and seen[above[joint]]:
                pen.line([*points[joint], *points[above[joint]]], shade, 2)
    return image
