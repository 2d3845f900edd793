"""The observables that `orray changepoints` chose, for a video that it has never seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from orray.data.dataset import Recording
from orray.data.playlist import STREAMS, Video
from orray.engine.feed import to_device
from orray.engine.prefetch import prefetch
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.documents import Document, read_document
from orray.pipelines.changepoints import ANALYSIS
from orray.pipelines.marking.analysis import Analysis
from orray.pipelines.marking.choice import CHOICE, Entry, observed, read_choice
from orray.pipelines.marking.store import ActivationStore
from orray.pipelines.serving.bundle import Bundle
from orray.pipelines.serving.cases import CaseReader, in_batches
from orray.pipelines.serving.progress import ProgressModel
from orray.temporal.activations import Activations, record
from orray.temporal.blends import SUFFIX
from orray.temporal.observables import Observables, Series


def pack_marks(folder: str, learned: Observables) -> tuple[Document, Bundle]:
    """The choice in a folder, with the layers that it names but not their cases, and the progress model."""
    run = Run(folder)
    analysis = Analysis.model_validate(read_document(run.path(ANALYSIS)))
    chosen, store = read_choice(run.path(CHOICE), analysis), ActivationStore(run.path("activations"))
    for case, series in learned.series.items():
        video = Video("", Recording(case=case, streams=STREAMS, rows=0, chunk_rows=1), 1, 0, 0)
        if not np.array_equal(observed(analysis, store, video, chosen), series.values):
            raise OrrayError(f"{run.path(CHOICE)} was edited after the HSMM was trained. Undo the edit.")
    layers = {each.layer: analysis.layers[each.layer].model_copy(update={"changes": {}}) for each in chosen}
    marks = {
        "camera": run.settings()["camera"],
        "chosen": [each.model_dump() for each in chosen],
        "analysis": Analysis(layers=layers, events=[]).model_dump(),
    }
    return marks, ProgressModel.pack(Run(run.path("model")))


class Marks:
    def __init__(self, marks: Document, progress: Bundle) -> None:
        self.model, self.camera = ProgressModel(progress), marks["camera"]
        self.analysis, self.chosen = (
            Analysis.model_validate(marks["analysis"]),
            [*map(Entry.parse, marks["chosen"])],
        )

    def video(self, having: Callable[[Sequence[str]], list[Recording]]) -> Recording | None:
        """That of the training data's camera, or of one that has no name."""
        videos = [each for each in having(STREAMS) if not self.camera or each.camera in (self.camera, "")]
        return min(videos, key=lambda each: each.camera, default=None)

    def observe(self, case: CaseReader) -> Observables:
        series, method = {}, self.model.method
        if recording := self.video(case.having):
            video = Video.of(case.root, recording, method.config.rate)
            rows = video.rows()
            shards = np.split(rows, np.flatnonzero(np.diff(rows // recording.shard_rows)) + 1)
            read = ((case.frames(recording, np.unique(own), STREAMS), own) for own in shards)
            passes = (
                partial(method.embed, to_device(batch, self.model.device))
                for frames, own in prefetch(read)
                for batch in in_batches(frames, frames["row"], own[:, None], method.piece)
            )
            wanted = {each.layer.removesuffix(SUFFIX) for each in self.chosen}
            found = [
                {name: it[name] for name in wanted} for it in record(method.encoder, method.decoder, passes)
            ]
            store = _Recorded("", {name: np.concatenate([it[name] for it in found]) for name in wanted})
            series[case.name] = Series(video.time, observed(self.analysis, store, video, self.chosen))
        names = tuple(each.title for each in self.chosen)
        return Observables(names, (2,) * len(names), series, (), "")


@dataclass(frozen=True)
class _Recorded(ActivationStore):
    layers: Activations

    def read(self, video: Video, layer: str) -> np.ndarray:
        return self.layers[layer]
