"""The page of `orray predict`: each case's timeline, thumbnails, and time in each activity."""

from collections.abc import Sequence

import numpy as np

from orray.evaluation.documents import Document
from orray.evaluation.people import NO_DATA
from orray.evaluation.pictures import STRIP_COLUMNS, data_uri, strip
from orray.evaluation.predictions import Prediction
from orray.evaluation.rendering import render

SHOWN = 200
TITLES = {"segmentation": "Predicted masks", "progress": "Remaining progress"}


def prediction_page(
    folder: str, predictions: Sequence[Prediction], kind: str, classes: Sequence[str], simulated: Document
) -> str:
    """`simulated` says whether the `data` is, and whether that which trained the `model` was."""
    return render(
        "predictions.html",
        folder,
        TITLES.get(kind, "Predicted activities"),
        simulated["data"],
        classes=classes,
        cases=len({each.case for each in predictions}),
        seconds=sum(_end(each) - each.time[0] for each in predictions),
        hidden=max(0, len(predictions) - SHOWN),
        simulated_model=simulated["model"],
        drawn=[_draw(each, len(classes)) for each in predictions[:SHOWN]],
    )


def _end(prediction: Prediction) -> float:
    return prediction.time[-1] + prediction.period


def _draw(prediction: Prediction, classes: int) -> Document:
    time, first, last = prediction.time, prediction.time[0], _end(prediction)
    middles = np.linspace(first, last, 2 * STRIP_COLUMNS + 1)[1::2]
    columns, labels = np.searchsorted(time, middles, "right") - 1, prediction.labels
    drawn: Document = {
        "who": {"case": prediction.case, "camera": prediction.camera, "person": prediction.person},
        "ticks": np.linspace(first, last, 5).tolist(),
        "shares": None if prediction.shares is None else prediction.shares.tolist(),
        "strip": None,
        "curve": None if prediction.remaining is None else _path(prediction.remaining[columns]),
        "thumbnails": [
            {
                "time": each.time,
                "image": data_uri(each.jpeg, "jpeg"),
                "label": None if labels is None else int(labels[time[1:].searchsorted(each.time, "right")]),
            }
            for each in prediction.thumbnails
        ],
    }
    if labels is not None and prediction.confidence is not None:
        counts = np.bincount(labels + 1, minlength=classes + 1)
        sums = np.bincount(labels + 1, np.nan_to_num(prediction.confidence), classes + 1)
        order: list[int] = list(dict.fromkeys([*labels[labels != NO_DATA].tolist(), labels.min().item()]))
        drawn |= {"strip": strip(labels[columns]), "curve": _path(prediction.confidence[columns])}
        drawn["durations"] = [
            {
                "label": label,
                "seconds": counts[label + 1] * prediction.period,
                "share": counts[label + 1] / len(labels),
                "confidence": None if label == NO_DATA else sums[label + 1] / counts[label + 1],
            }
            for label in order
        ]
    return drawn


def _path(values: np.ndarray) -> str:
    """An SVG path through fractions, 100 units high, that breaks at NaN."""
    known = np.isfinite(values)
    moves = np.where(np.r_[False, known[:-1]], "L", "M")
    return "".join(f"{moves[x]}{x} {100 - 100 * values[x]:.1f}" for x in np.flatnonzero(known))
