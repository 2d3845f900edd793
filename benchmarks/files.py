"""How the peers read and crop the image files that a manifest lists."""

import csv
import random

import numpy as np
from PIL import Image

from benchmarks.shape import MIN_AREA


def frames_of(manifest):
    with open(manifest) as file:
        return list(csv.DictReader(file))


def opened(frame, least=None):
    """Grey and depth images. With `least`, a JPEG is decoded straight to grey, and shrunk to no less."""
    intensity = Image.open(frame["intensity"])
    if least:
        intensity.draft("L", (least, least))
    return intensity.convert("L"), Image.open(frame["depth"])


def views(clip, size):
    """One random crop and flip of a list of (intensity, depth) images: (2, 1, [T,] size, size)."""
    side, stretch = random.uniform(MIN_AREA, 1) ** 0.5, random.uniform(3 / 4, 4 / 3) ** 0.5
    extent = np.minimum([side * stretch, side / stretch], 1)
    corner = (1 - extent) * [random.random(), random.random()]

    def crop(image, resampling):
        box = (*corner * image.size, *np.minimum(corner + extent, 1) * image.size)
        return np.asarray(image.resize((size, size), resampling, box))

    intensity = np.float32([crop(image, Image.Resampling.BILINEAR) for image, _ in clip]) / 255
    depth = np.float32([crop(image, Image.Resampling.NEAREST) for _, image in clip])
    pair = np.stack([intensity, np.where(depth == 65535, 0, depth) / 4000])
    pair = pair[:, None] if len(clip) > 1 else pair
    return (pair[..., ::-1] if random.random() < 0.5 else pair) * 4 - 2


class Pairs:
    """Frames, or clips of consecutive rows, for a DataLoader."""

    def __init__(self, manifest, size, frames=1, tuned=True):
        self.rows, self.size, self.frames = frames_of(manifest), size, frames
        self.least = 2 * size if tuned else None

    def __len__(self):
        return len(self.rows) - self.frames + 1

    def __getitem__(self, index):
        return views([opened(row, self.least) for row in self.rows[index : index + self.frames]], self.size)
