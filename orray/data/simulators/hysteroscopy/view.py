"""The picture in the endoscope. Colours are RGB from 0 to 1, and the image spans -1 to 1."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from .anatomy import MAX_CHIPS, Anatomy, scope_axes
from .gestures import State

TEXELS = 192
MAX_BUBBLES = 6
Colour = np.ndarray | tuple[float, float, float]
HAEMOGLOBIN = np.array([0.22, 1, 0.9], np.float32)[:, None]  # What it absorbs of each colour.
BLOOD, WOUND, CHAR, CHIP = (0.62, 0.07, 0.06), (0.95, 0.85, 0.68), (0.35, 0.22, 0.1), (0.93, 0.8, 0.72)
STEEL, SPARK, BUBBLE = (0.72, 0.77, 0.82), (1, 0.8, 0.35), (0.95, 0.95, 1)


class View:
    """The colours, optics and light of one trial."""

    def __init__(self, rng: np.random.Generator, anatomy: Anatomy) -> None:
        self.anatomy = anatomy
        self.pigment = _pigment(rng)
        self.wall = (0.95, 0.6, 0.54) * rng.uniform(0.88, 1.08, 3)
        self.myoma = (0.98, 0.78, 0.7) * rng.uniform(0.9, 1.05, 3)
        self.lamp = rng.uniform(0.85, 1.2) * rng.uniform(0.94, 1.06, (3, 1))
        self.field = rng.uniform(0.92, 1)  # The radius of the circle of light.
        self.focal = 1 / math.tan(math.radians(rng.uniform(40, 48)))
        self.noise = rng.uniform(0.008, 0.02)
        # Chips and bubbles sway, each from its own phase, so that their places do not tell the time.
        self.rates = rng.uniform(0.2, 1.2, (MAX_CHIPS + MAX_BUBBLES, 3))
        self.phases = rng.uniform(0, math.tau, self.rates.shape)

    def render(self, state: State, time: float, size: int, rng: np.random.Generator) -> np.ndarray:
        """A frame (size, size, 3) uint8."""
        canvas = _Canvas(size)
        tip, axes = np.array([state.x, state.y, state.z]), scope_axes(state.rotation)
        rays = axes.T.astype(np.float32) @ np.stack([canvas.u, canvas.v, np.full_like(canvas.u, self.focal)])
        distance = self._tissue(canvas, state, tip, rays / np.linalg.norm(rays, axis=0))
        sway = np.sin(self.rates * time + self.phases)

        def floating(place: np.ndarray, radius: float, colour: Colour, opacity: float, blur: float) -> None:
            right, down, ahead = axes @ (place - tip)
            if ahead > 2:
                scale = self.focal / ahead
                canvas.blob(right * scale, down * scale, radius * scale, colour, opacity, blur)

        for number in range(math.ceil(min(state.chips, MAX_CHIPS))):
            place, grown = self.anatomy.chips[number] + 2 * sway[number], min(1, state.chips - number)
            for end in (0, 1.2):  # Two lumps make a strip.
                floating(place + end * sway[number - 1], 1.2 * grown, CHIP, 0.9, 0.3)
        floating(0.8 * self.anatomy.myoma + sway[0], 4, BLOOD, min(0.9, 8 * state.bleeding), 1.5)
        canvas.paint(BLOOD, 1 - np.exp(-state.blood * distance / 18))
        _draw_loop(canvas, state)
        for number, (across, up, swell) in enumerate(sway[MAX_CHIPS:][: int(MAX_BUBBLES * state.gas)]):
            radius = 0.05 + 0.008 * number + 0.015 * swell
            canvas.blob(0.7 * across, 0.4 * up - 0.35, radius, BUBBLE, 0.6, 0.3)

        radius = np.hypot(canvas.u, canvas.v)
        light = (1 - 0.35 * radius**2) * ((self.field - radius) * size / 2).clip(0, 1)
        image = canvas.pixels * light * self.lamp.astype(np.float32)
        image += self.noise * rng.standard_normal(image.shape, np.float32)
        return np.ascontiguousarray((255 * image.T).clip(0, 255), np.uint8).reshape(size, size, 3)

    def _tissue(self, canvas: _Canvas, state: State, tip: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Paint the wall and the myoma along unit `rays` (3, P). Returns their distance (P,)."""
        anatomy = self.anatomy
        radius = anatomy.myoma_radius * state.myoma ** (1 / 3)
        origin, radii, centre = (
            part.astype(np.float32)[:, None] for part in (tip, anatomy.radii, anatomy.myoma)
        )
        _, wall = _unit_sphere(origin / radii, rays / radii)
        myoma, _ = _unit_sphere((origin - centre) / radius, rays / radius)
        on_myoma = (myoma > 0) & (myoma < wall)
        distance = np.where(on_myoma, myoma, wall)
        points = origin + distance * rays
        normals = np.where(on_myoma, (points - centre) / radius, points / radii)

        # A stereographic map, so that the pattern sticks to the surface as the scope moves.
        chart = np.where(on_myoma, 0.4 * normals[:2], normals[:2] / (1.3 + normals[2]))
        pigment = map_coordinates(self.pigment, chart * TEXELS / 1.5, order=1, mode="grid-wrap")
        canvas.paint(self.wall, 1)
        canvas.paint(self.myoma, on_myoma)
        # Cuts lay the myoma bare, and leave a bed where it stood.
        from_myoma = np.linalg.norm(points - centre, axis=0) / anatomy.myoma_radius
        wound = (12 * (1 - from_myoma)).clip(0, 1)
        canvas.paint(WOUND, 0.8 * wound)
        canvas.paint(CHAR, wound * (3 * (state.char + pigment - 0.9)).clip(0, 1) * state.char)
        canvas.pixels *= np.exp(-HAEMOGLOBIN * pigment * (1 - 0.6 * wound))

        # The lamp sits at the tip. The camera's gain makes up for most of the distance.
        facing = np.abs((normals * rays).sum(0)) / np.linalg.norm(normals, axis=0)
        light = (0.45 + 0.65 * facing) * (distance.mean() / distance).clip(0, 2) ** 0.45
        light *= np.where(
            on_myoma, 1, 1 - 0.4 * np.exp(-6 * np.abs(from_myoma - radius / anatomy.myoma_radius))
        )
        for ostium in anatomy.ostia:
            light *= 1 - 0.9 * np.exp(-((points - ostium.astype(np.float32)[:, None]) ** 2).sum(0) / 7)
        canvas.pixels *= light
        return distance


class _Canvas:
    """Pixels (3, P) at the places `u` and `v` (P,), rightwards and downwards."""

    def __init__(self, size: int) -> None:
        self.step = 2 / size
        self.v, self.u = (np.indices((size, size), np.float32).reshape(2, -1) + 0.5) * self.step - 1
        self.pixels = np.zeros((3, size * size), np.float32)

    def paint(self, colour: Colour, opacity: np.ndarray | float, band: slice = slice(None)) -> None:
        self.pixels[:, band] += (np.array(colour, np.float32)[:, None] - self.pixels[:, band]) * opacity

    def blob(self, u: float, v: float, radius: float, colour: Colour, opacity: float, blur: float) -> None:
        """A disc whose edge fades over `blur` times its radius."""
        u, v, radius = float(u), float(v), float(radius)  # Keeps the pixels in single precision.
        edge = blur * radius + self.step
        reach = radius + edge / 2
        # Only the rows that it touches.
        band = slice(*self.v.searchsorted(np.array([v - reach, v + reach], np.float32)))
        inside = reach - np.sqrt((self.u[band] - u) ** 2 + (self.v[band] - v) ** 2)
        self.paint(colour, float(opacity) * (inside / edge).clip(0, 1), band)


def _draw_loop(canvas: _Canvas, state: State) -> None:
    """A U of wire on two arms. It turns with the scope, and looks smaller the further out it is."""
    if not state.loop:
        return
    radius, level = 0.42 - 0.2 * state.loop, 0.9 - 0.85 * state.loop**0.6
    across, down = np.abs(canvas.u), canvas.v - level
    wire = np.where(down > 0, np.abs(np.hypot(across, down) - radius), 1)
    # The arms run from the ends of the U back to the sheath, at the sides of the picture.
    along = (0.8 * (across - radius) + 0.6 * down).clip(0)
    arms = np.hypot(across - radius - 0.8 * along, down - 0.6 * along) - 0.06 * along
    cover = ((0.1 * radius - np.minimum(wire, arms)) / canvas.step + 0.5).clip(0, 1)
    canvas.paint(STEEL, cover * min(1, 10 * state.loop))
    if state.cut_pedal or state.coag_pedal:
        canvas.paint(SPARK, (0.8 if state.cut_pedal else 0.4) * np.exp(-wire / 0.05))


def _unit_sphere(origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far along `rays` (3, P) from `origin` (3, 1) the sphere begins and ends. -1 for a miss."""
    square, middle = (rays**2).sum(0), -(origin * rays).sum(0)
    discriminant = middle**2 - square * ((origin**2).sum() - 1)
    half = np.sqrt(discriminant.clip(0))
    return np.where(discriminant > 0, (middle - half) / square, -1), (middle + half) / square


def _pigment(rng: np.random.Generator) -> np.ndarray:
    """Blood in the lining (TEXELS, TEXELS), as a tile: blotches, and vessels along the zeros of noise."""

    def noise(scale: float) -> np.ndarray:
        field = gaussian_filter(rng.standard_normal((TEXELS, TEXELS), np.float32), scale, mode="wrap")
        return field / field.std()

    vessels = sum(np.exp(-((noise(scale) / 0.12) ** 2)) * (0.6 + 0.4 * noise(9)).clip(0) for scale in (6, 10))
    return (0.2 + 0.08 * noise(5) + 0.04 * noise(1) + rng.uniform(0.3, 0.6) * vessels).clip(0)
