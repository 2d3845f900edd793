"""An HSMM's run: on sensors, on those and a progress model's observables, or on a network's predictions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from orray.data.dataset import digest
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.documents import Document, read_document
from orray.evaluation.predictions import Prediction
from orray.pipelines.hsmm import MODEL
from orray.pipelines.progress import say
from orray.pipelines.segmenting.cases import read_case
from orray.pipelines.segmenting.config import HsmmConfig
from orray.pipelines.segmenting.observing import OBSERVER, Observer
from orray.pipelines.segmenting.sensing import observables_stamp
from orray.pipelines.segmenting.smoothing import network_evidence, predictions_stamp
from orray.pipelines.serving.activity import ActivityModel
from orray.pipelines.serving.bundle import Bundle
from orray.pipelines.serving.cases import Case, CaseReader
from orray.pipelines.serving.marks import Marks, pack_marks
from orray.pipelines.serving.model import Model, decided, lacking_channel
from orray.pipelines.serving.thumbnails import thumbnails
from orray.temporal.hsmm import HSMM, TaskGraph
from orray.temporal.hsmm.dynamics import Impossible
from orray.temporal.observables import Observables


class HsmmModel(Model):
    kind = "hsmm"

    @classmethod
    def pack(cls, run: Run) -> Bundle:
        config, hsmm = HsmmConfig.parse(run.settings()), read_document(run.path(MODEL))
        graph = TaskGraph.parse(hsmm["graph"])
        about: Document = {"classes": graph.names, "hsmm": hsmm}

        def check(stamp: str, folder: str) -> None:
            if digest(stamp, graph.model_dump() if config.graph else None) != run.origin()["start"]:
                raise OrrayError(
                    f"{folder} has changed since {run.uri} was made from it. Run `orray hsmm` anew."
                )

        if config.smooth:
            network = Run(config.smooth)
            check(predictions_stamp(network), network.uri)
            return replace(
                Bundle.of(cls.kind, run, {}, **about), parts={"network": ActivityModel.pack(network)}
            )
        about["observer"], parts = read_document(run.path(OBSERVER)), {}
        if config.observables:
            learned = Observables.read(config.observables)
            check(observables_stamp(learned), config.observables)
            about["marks"], parts["progress"] = pack_marks(config.observables, learned)
        return replace(Bundle.of(cls.kind, run, {}, **about), parts=parts)

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        card, self.config = bundle.card, bundle.config(HsmmConfig)
        self.hsmm = HSMM.from_parameters(**card["hsmm"]["parameters"])
        self.hsmm.graph = TaskGraph.parse(card["hsmm"]["graph"])
        self.network = ActivityModel(bundle.parts["network"]) if "network" in bundle.parts else None
        self.marks = Marks(card["marks"], bundle.parts["progress"]) if "marks" in card else None
        self.parts |= {"network": self.network} if self.network else {}
        self.parts |= {"progress": self.marks.model} if self.marks else {}
        self.streams = self.network.streams if self.network else ("sensors",)
        if not self.network:
            self.observer = Observer.parse(card["observer"])

    def lack(self, case: Case) -> str | None:
        if self.network:
            return self.network.lack(case)
        if self.marks and not self.marks.video(case.having):
            say(f"Case {case.name!r} has no video for the learned observables, so only its sensors count.")
        return lacking_channel(case, tuple(self.observer.channels))

    def apply(self, case: CaseReader, out: str | None) -> Iterator[Prediction]:
        if self.network:
            yield from map(self._smooth, self.network.apply(case, out))
            return
        learned = self.marks.observe(case) if self.marks else None
        read = read_case(self.config, case.dataset, case.having([]), (), self.observer.channels, learned)
        evidence = self.hsmm.evidence(self.observer(self.config, read))
        found = self._segment(
            case.name, evidence, np.isfinite(read.latest).any(1) | (read.learned >= 0).any(1)
        )
        shown = thumbnails(case, case.having([]))
        yield Prediction(case.name, "", read.time, 1 / self.config.rate, thumbnails=shown, **found)

    def _smooth(self, rough: Prediction) -> Prediction:
        assert self.network and rough.labels is not None and rough.confidence is not None
        names = self.network.classes
        likeliest = np.where(rough.labels[:, None] == np.arange(len(names)), rough.confidence[:, None], 0)
        evidence = network_evidence(self.hsmm, names, likeliest)
        return replace(rough, **self._segment(rough.case, evidence, rough.labels >= 0))

    def _segment(self, case: str, evidence: np.ndarray, seen: np.ndarray) -> Document:
        try:
            posteriors, path = self.hsmm.dynamics.expect(evidence)[1], self.hsmm.dynamics.decode(evidence)[1]
        except Impossible:
            raise OrrayError(
                f"No way from start to end of the model's task graph fits case {case!r}. It may be cut short."
            ) from None
        return decided(posteriors.astype(np.float32), seen, path)
