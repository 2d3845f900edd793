"""Line plots, as SVG images."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from orray.evaluation.pictures import colour, data_uri
from orray.evaluation.sweeps import Cell
from orray.evaluation.text import one_line, share

POINTS, LONGEST_NAME = 250, 44
MARKERS = "osD^vP<X>"
_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # Text stays text, so the browser finds a font for any script.
    "svg.hashsalt": "orray",  # The same results give the same bytes.
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.grid": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    **dict.fromkeys(["axes.spines.top", "axes.spines.right"], False),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], "#c3c9d2"),
    **dict.fromkeys(["axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], "#566070"),
}


@contextmanager
def _axes(size: tuple[float, float], simulated: bool) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        axes = Figure(size, layout="constrained").subplots()
        if simulated:  # In the image itself, which may be copied out of the page.
            axes.set_title("Simulated data", loc="right", fontsize=8, color="#96600a")
        yield axes


def _svg(axes: Axes) -> str:
    content = io.BytesIO()
    axes.figure.canvas.print_figure(content, format="svg", metadata={"Date": None, "Creator": None})
    return data_uri(content.getvalue(), "svg+xml")


def label_efficiency(grid: Mapping[str, Mapping[float, Cell]], score: str, simulated: bool) -> str:
    """Each row's mean against the share of labels, in a band of one standard deviation."""
    shares = sorted({labels for cells in grid.values() for labels in cells})
    with _axes((10, max(4.2, 0.25 * len(grid))), simulated) as axes:
        for index, cells in enumerate(grid.values()):
            # None becomes NaN, which leaves a gap at a failed cell.
            mean = 100 * np.array([cell.mean for cell in cells.values()], float)
            spread = 100 * np.array([cell.deviation or 0 for cell in cells.values()])
            marker, shade = MARKERS[index % len(MARKERS)], colour(index)
            axes.plot(list(cells), mean, marker=marker, markersize=5, linewidth=1.8, color=shade)
            axes.fill_between(list(cells), mean - spread, mean + spread, color=shade, alpha=0.1, linewidth=0)
            axes.vlines(list(cells), mean - spread, mean + spread, color=shade, alpha=0.5, linewidth=1)
        axes.set(xscale="log", xlabel="Share of labels", ylabel=f"{one_line(score)} on test, %")
        axes.set_xlim(shares[0] / 1.12, shares[-1] * 1.12)
        axes.set_xticks(shares, map(share, shares))
        axes.minorticks_off()
        legend = axes.legend(axes.lines, ["row"] * len(grid), loc="upper left", bbox_to_anchor=(1.01, 1))
        # Named afterwards, as matplotlib may drop a label that starts with an underscore.
        for text, row in zip(legend.get_texts(), map(one_line, grid), strict=True):
            text.set_text(row if len(row) <= LONGEST_NAME else f"{row[: LONGEST_NAME - 1]}…")
        return _svg(axes)


def training_curve(series: Sequence[tuple[float, float]], simulated: bool) -> str:
    """(step, value) pairs. A long series shows as means, in a band from the least to the greatest."""
    parts = np.array_split(np.array(series, float), min(len(series), POINTS))
    steps, mean = np.array([part.mean(0) for part in parts]).T
    low, high = np.array([(part[:, 1].min(), part[:, 1].max()) for part in parts]).T
    with _axes((4, 2.5), simulated) as axes:
        axes.fill_between(steps, low, high, color=colour(0), alpha=0.18, linewidth=0)
        axes.plot(steps, mean, color=colour(0), linewidth=1.4, marker="." if len(steps) < 30 else "")
        axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
        axes.set_xlabel("Step")
        return _svg(axes)
