"""What every fold shares: the settings, the data, and the checks that need no fitting."""

from dataclasses import dataclass

import numpy as np

from orray.data.activities import UNLABELLED, classes_of, intervals_by_case
from orray.data.dataset import Dataset, Interval
from orray.errors import OrrayError, suggestion
from orray.evaluation.activity import Timeline
from orray.pipelines.segmenting.cases import truth
from orray.pipelines.segmenting.config import HsmmConfig
from orray.pipelines.segmenting.results import Segmented
from orray.pipelines.segmenting.splitting import Roles
from orray.temporal.hsmm import HSMM, TaskGraph
from orray.temporal.hsmm.dynamics import Impossible


@dataclass(frozen=True)
class Study:
    """`classes` are all the activities, of which a fold's model may know only some."""

    config: HsmmConfig
    dataset: Dataset
    intervals: dict[str, list[Interval]]
    graph: TaskGraph | None
    classes: list[str]

    @classmethod
    def open(cls, config: HsmmConfig) -> Study:
        dataset = Dataset.open(config.data)
        if not (intervals := intervals_by_case(dataset)):
            raise OrrayError(f"{dataset.uri} has no activity labels. Annotate at least one training case.")
        graph, labels = (
            TaskGraph.read(config.graph) if config.graph else None,
            classes_of(intervals, intervals),
        )
        return cls(config, dataset, intervals, graph, sorted({*labels, *(graph.names if graph else ())}))

    def activities(self, roles: Roles) -> TaskGraph:
        labels = classes_of(self.intervals, roles.labelled)
        if self.graph and (unknown := [label for label in labels if label not in self.graph.names]):
            hint = suggestion(unknown[0], self.graph.names) or " Add it."
            raise OrrayError(
                f"The label {unknown[0]!r} is no activity of the graph {self.config.graph}.{hint}"
            )
        return self.graph or TaskGraph.of(labels)

    def labels(self, case: str, time: np.ndarray, graph: TaskGraph) -> np.ndarray:
        """The activities (T,) of a case that keeps its labels. Refuses steps that the graph forbids."""
        labels, names = truth(self.intervals[case], graph.names, time), graph.names
        if labels[0] != UNLABELLED and not graph.start()[labels[0]]:
            raise OrrayError(
                f"Case {case!r} starts with {names[labels[0]]!r}, which has no 'start' in "
                f"{self.config.graph}."
            )
        before, after = labels[:-1], labels[1:]
        changes = (before != after) & (before != UNLABELLED) & (after != UNLABELLED)
        for step in np.flatnonzero(changes & (graph.transitions()[before, after] == 0)):
            raise OrrayError(
                f"In case {case!r}, {names[after[step]]!r} follows {names[before[step]]!r} "
                f"at {time[step + 1]:g} s, which {self.config.graph} forbids. "
                "Mend either, or raise --rate if a short activity lies between."
            )
        return labels

    def impossible(self, case: str) -> OrrayError:
        return OrrayError(
            f"No way from start to end of the graph {self.config.graph} fits the length and labels of "
            f"case {case!r}. Allow more in the graph."
        )

    def segment(self, model: HSMM, case: str, time: np.ndarray, evidence: np.ndarray) -> Segmented:
        """From evidence (T, K) for the model's activities, to a timeline over all classes."""
        known = np.array([*map(self.classes.index, model.graph.names)])
        probabilities = np.zeros((len(time), len(self.classes)), np.float32)
        try:
            probabilities[:, known] = model.dynamics.expect(evidence)[1]
        except Impossible:
            raise self.impossible(case) from None
        timeline = Timeline(
            case, time, truth(self.intervals.get(case, ()), self.classes, time), probabilities
        )
        return Segmented(timeline, known[model.dynamics.decode(evidence)[1]], model.rate)
