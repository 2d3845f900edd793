"""Small pictures of activations over a trial, and of the frames around an instant."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from orray.evaluation.pictures import colour, data_uri, inline

WIDTH, HEIGHT, FRAME_HEIGHT = 500, 60, 64


def trace_plot(
    traces: Sequence[np.ndarray], changes: Sequence[int], onsets: Sequence[int], threshold: float | None
) -> str:
    """Each trace (T,) fills the height. Changes are grey, and onsets and the first's threshold red."""
    steps, shapes = len(traces[0]), []

    def line(points: np.ndarray, shade: str) -> None:
        path = " ".join(f"{x * WIDTH / steps:.1f},{HEIGHT * (0.95 - 0.9 * y):.0f}" for x, y in points)
        shapes.append(f'<polyline points="{path}" stroke="{shade}" vector-effect="non-scaling-stroke"/>')

    for marks, shade in ((changes, "#b9c0ca"), (onsets, "#c82d2d")):
        for step in marks:
            line(np.array([[step, -1], [step, 2]]), shade)
    for number, trace in enumerate(traces):
        low, span = trace.min(), np.ptp(trace) or 1
        shown = np.linspace(0, steps - 1, min(steps, WIDTH)).astype(int)
        line(np.c_[shown, (trace[shown] - low) / span], colour(number))
        if threshold is not None and not number:
            line(np.c_[[0, steps], [(threshold - low) / span] * 2], "#eab0b0")
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio="none"'
    return data_uri(f'<svg {frame} fill="none">{"".join(shapes)}</svg>'.encode(), "svg+xml")


def film_strip(frames: np.ndarray) -> str:
    """Colour frames (N, H, W, 3), side by side."""
    image = Image.fromarray(np.hstack(list(frames)))
    image.thumbnail((image.width, FRAME_HEIGHT))
    return inline(image, "jpeg")
