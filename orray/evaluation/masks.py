"""Scores of segmentation masks, and the file of example overlays.

Pixels are pooled over images before IoU is taken. mIoU is the mean over the classes that occur in the
truth or in the prediction, so a class that is only ever predicted counts as 0.
"""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orray import storage
from orray.errors import OrrayError
from orray.evaluation.scores import (
    count_pairs,
    defined_mean,
    iou,
    per_class,
    plain,
    precision_and_recall,
    ratio,
)

IGNORE = 255
OVERLAYS = "overlays.npz"
_LAYERS = ("image", "truth", "prediction")


def confusion(truth: np.ndarray, prediction: np.ndarray, classes: int) -> np.ndarray:
    """(C, C) pixel counts, rows being the truth, of two masks of one shape. IGNORE is not counted."""
    if truth.shape != prediction.shape:
        raise OrrayError(f"A mask of shape {truth.shape} cannot score one of shape {prediction.shape}.")
    scored = truth != IGNORE
    truth, prediction = truth[scored], prediction[scored]
    for kind, mask in {"true": truth, "predicted": prediction}.items():
        if mask.dtype.kind not in "iub":
            raise OrrayError(f"A {kind} mask must hold class numbers, not {mask.dtype}.")
        if len(strays := mask[(mask < 0) | (mask >= classes)]):
            raise OrrayError(f"A {kind} mask holds {strays[0]}, but the classes are 0 to {classes - 1}.")
    return count_pairs(truth, prediction, classes)


def _metrics(counts: np.ndarray) -> dict[str, float | None]:
    return plain({"miou": defined_mean(iou(counts)), "accuracy": ratio(counts.trace(), counts.sum())})


def score_masks(confusions: Mapping[str, np.ndarray], classes: Sequence[str]) -> dict[str, Any]:
    """`classes`, `metrics`, `by_class`, `by_case` and `confusion`, from each case's (C, C) counts."""
    for case, counts in confusions.items():
        if counts.shape != (len(classes), len(classes)):
            raise OrrayError(f"Case {case!r} has counts of shape {counts.shape} for {len(classes)} classes.")
    total = np.sum(list(confusions.values()), 0)
    if not total.any():
        raise OrrayError("There is nothing to score: no pixel of these cases has a label.")
    return {
        "classes": list(classes),
        "metrics": _metrics(total),
        "by_class": per_class(classes, {"iou": iou(total)} | precision_and_recall(total)),
        "confusion": total.tolist(),
        "by_case": {case: _metrics(counts) for case, counts in confusions.items()},
    }


@dataclass
class Overlay:
    """A frame to show: a grey uint8 image and two masks, (H, W) each."""

    case: str
    image: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray


def evenly(count: int, most: int) -> list[int]:
    """Which of `count` frames to show, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def write_overlays(uri: str, overlays: Sequence[Overlay]) -> None:
    arrays: dict[str, Any] = {"cases": np.array([overlay.case for overlay in overlays], str)}
    for index, overlay in enumerate(overlays):  # Under separate names, as cameras may differ in size.
        layers = [getattr(overlay, name) for name in _LAYERS]
        if overlay.image.dtype != np.uint8 or {layer.shape for layer in layers} != {overlay.image.shape[:2]}:
            raise OrrayError(
                f"An overlay of case {overlay.case!r} needs a uint8 image and masks, all (H, W)."
            )
        arrays |= {f"{name}_{index}": getattr(overlay, name).astype(np.uint8) for name in _LAYERS}
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    storage.write(uri, content.getvalue())


def read_overlays(uri: str) -> list[Overlay]:
    with storage.reading(uri) as file, np.load(io.BytesIO(file.read()), allow_pickle=False) as arrays:
        return [
            Overlay(str(case), *(arrays[f"{name}_{index}"] for name in _LAYERS))
            for index, case in enumerate(arrays["cases"])
        ]
