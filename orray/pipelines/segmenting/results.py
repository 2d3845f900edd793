"""Scores of segmented cases, the paper's Table 1 among them, and the files that hold the segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orray import storage
from orray.data.activities import UNLABELLED
from orray.evaluation.activity import Timeline, score_timelines
from orray.evaluation.scores import count_pairs, defined_mean, iou, per_class, plain
from orray.evaluation.segments import segments
from orray.evaluation.text import as_csv


@dataclass(frozen=True)
class Segmented:
    """The posteriors of a case, and its best path (T,), which need not follow their peaks."""

    posteriors: Timeline
    path: np.ndarray
    rate: float

    @property
    def name(self) -> str:
        return self.posteriors.case

    @property
    def decided(self) -> Timeline:
        """With every probability 0 but that of the path."""
        timeline = self.posteriors
        chosen = self.path[:, None] == np.arange(timeline.probabilities.shape[1])
        return Timeline(
            timeline.case, timeline.time, timeline.truth, timeline.probabilities.clip(1e-30) * chosen
        )

    @property
    def is_annotated(self) -> bool:
        return bool((self.posteriors.truth != UNLABELLED).any())

    def iou(self) -> np.ndarray:
        """(K,) over the labelled steps; NaN for an activity that is in neither truth nor path."""
        truth, classes = self.posteriors.truth, self.posteriors.probabilities.shape[1]
        return iou(count_pairs(truth[truth != UNLABELLED], self.path[truth != UNLABELLED], classes))


def score(cases: Sequence[Segmented], classes: Sequence[str]) -> dict[str, Any]:
    """Of the best paths, except average precision, which ranks steps by their posteriors."""
    scores = score_timelines([case.decided for case in cases], classes)
    ranked = score_timelines([case.posteriors for case in cases], classes)
    for name, figures in scores["by_case"].items():
        figures["map"] = ranked["by_case"][name]["map"]
    by_activity = np.stack([case.iou() for case in cases], 1)
    mean = np.array([*map(defined_mean, by_activity)])
    deviation = np.sqrt([*map(defined_mean, np.square(by_activity - mean[:, None]))])
    spreads = per_class(classes, {"mean": mean, "std": deviation})
    for name, figures in scores["by_class"].items():
        figures |= {"ap": ranked["by_class"][name]["ap"], "iou": spreads[name]["mean"]}
    scores["metrics"] |= {"map": ranked["metrics"]["map"]} | plain({"miou": defined_mean(mean)})
    return scores | {"iou": spreads}


def write_segments(uri: str, cases: Sequence[Segmented], classes: Sequence[str]) -> None:
    rows = []
    for case in cases:
        time = case.posteriors.time
        edges = np.r_[time, time[-1] + 1 / case.rate].round(6)
        for label, start, stop in zip(*segments(case.path), strict=True):
            rows.append([case.name, edges[start], edges[stop], classes[label]])
    storage.write(uri, as_csv(["case", "start", "end", "label"], rows).encode())
