"""`orray predict`: any trained model on a dataset or on raw files, to tables, masks and a page."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from orray import storage
from orray.config import Uri
from orray.engine import hardware
from orray.engine.allocator import keep_freed_memory
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.actions import CLIPS, write_clips
from orray.evaluation.documents import ORIGIN
from orray.evaluation.people import TIMELINES, time_in_actions, write_people
from orray.evaluation.prediction_page import prediction_page
from orray.evaluation.predictions import Prediction, write_intervals, write_mask_list, write_remaining
from orray.pipelines import placement
from orray.pipelines.ingest_config import parse_flags
from orray.pipelines.progress import say
from orray.pipelines.provenance import provenance
from orray.pipelines.serving.cases import Case
from orray.pipelines.serving.model import Model
from orray.pipelines.serving.source import AutoEngine, RawConfig, engine_for
from orray.pipelines.trained import load

PAGE = "timeline.html"


class PredictConfig(RawConfig):
    model: Uri
    """A run of finetune, hsmm or progress pretraining, or a bundle from `orray export`."""
    data: Uri
    """A dataset, one video or sensor table, or raw files, read as ingest read the training data."""
    out: Uri
    """The folder for the tables, the masks and timeline.html."""
    engine: AutoEngine = "auto"
    device: hardware.DeviceName = "auto"
    """With auto, GPUs if there are any."""


def predict(
    model: storage.Location, data: storage.Location, out: storage.Location, **settings: Any
) -> dict[str, Any]:
    """Write the predictions, unless that is done, and return the summary."""
    config = parse_flags(PredictConfig, settings, model=model, data=data, out=out)
    placement.check_lasting(config.out)
    trained, run = load(config.model), Run(config.out)
    source = trained.open(
        config.data, config.model_dump(include=set(RawConfig.model_fields), exclude_none=True)
    )
    dataset, stamp = source.dataset, trained.portable().digest
    origin = run.origin() if storage.exists(run.path(ORIGIN)) and run.summary() else None
    if origin and (origin["dataset"], origin["start"]) != (dataset.index.fingerprint, stamp):
        raise OrrayError(f"{run.uri} holds results for another model or other data. Choose a new --out.")
    with run.claim(config.model_dump(mode="json"), dataset.index.fingerprint, start=stamp, free=["model"]):
        if summary := run.summary():
            say(f"{run.uri} is already complete.")
            return summary
        for uri in storage.walk(run.path("masks")):  # An interrupted run's, which may be of another model.
            storage.remove(uri)
        engine = engine_for(config.engine, source.cases)
        with placement.mapper(engine, run.uri, source.inputs, config.device, "cases") as apply:
            found = apply(partial(_predict_case, trained, config.device, run.uri), source.cases)
            predictions = [prediction for own in found for prediction in own]
        about = {"model": config.model, "kind": trained.kind, "metrics": {}, "classes": trained.classes}
        about |= _write(run, trained, predictions)
        simulated = {"data": dataset.simulated, "model": trained.bundle.card["provenance"]["simulated"]}
        page = prediction_page(run.uri, predictions, trained.kind, trained.classes, simulated)
        storage.write(run.path(PAGE), page.encode(errors="replace"))
        summary = run.finish(provenance(dataset) | about)
    say(f"Predicted {len(source.cases):,} case(s). See {run.path(PAGE)}")
    return summary


def _predict_case(model: Model, device: hardware.DeviceName, out: str, case: Case) -> list[Prediction]:
    keep_freed_memory()
    return model.to(device).run(case, out)


def _write(run: Run, model: Model, predictions: Sequence[Prediction]) -> dict[str, Any]:
    """The tables of this kind of model. Returns what the summary says of them."""
    if model.kind in ("segmentation", "progress"):
        (write_remaining if model.kind == "progress" else write_mask_list)(run.uri, predictions)
        return {}
    write_intervals(run.uri, predictions, model.classes)
    write_people(run.path(TIMELINES), [each.timeline for each in predictions], model.classes)
    times = [time_in_actions(each.timeline, model.classes, 1 / each.period) for each in predictions]
    if model.kind != "action":
        return {"timelines": times}
    write_clips(run.path(CLIPS), [clip for each in predictions for clip in each.clips], model.classes)
    return {"people": times}
