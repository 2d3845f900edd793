"""`orray changepoints`: find the events that a progress model marks, and turn them into observables."""

from functools import partial
from typing import Any, cast

from pydantic import Field, PositiveFloat, ValidationError

from orray import storage
from orray.config import Config, Engine, Uri
from orray.data.dataset import Dataset, digest
from orray.data.playlist import STREAMS, Video
from orray.engine.hardware import DeviceName
from orray.engine.run import Run
from orray.errors import OrrayError, suggestion
from orray.evaluation.documents import CONFIG, ORIGIN, read_document
from orray.methods.progress import Progress
from orray.models.weights import weights_digest
from orray.pipelines import placement
from orray.pipelines.marking.analysis import SEEDS, Analysis, Analyst
from orray.pipelines.marking.choice import CHOICE, observed, propose, read_choice
from orray.pipelines.marking.page import Page
from orray.pipelines.marking.store import ActivationStore
from orray.pipelines.progress import say
from orray.pipelines.trained import load
from orray.temporal.observables import Observables, Series

ANALYSIS, PAGE = "analysis.json", "changepoints.html"
MOST_STUDIED = 64


class ChangepointsConfig(Config):
    model: Uri
    """A run of `orray pretrain --method progress`."""
    data: Uri
    """The dataset. Test cases get observables, but take no part in choosing them."""
    out: Uri
    """The folder for the page, observables.yaml and the observables. Repeat the command after an edit."""
    changes: PositiveFloat = 10
    """Change points to find in a trial, in the mean."""
    events: int = Field(1, ge=1, le=SEEDS)
    """Events to choose automatically."""
    camera: str | None = None
    """Whose video to use; by default a case's first."""
    engine: Engine = "ray"
    device: DeviceName = "auto"
    """With auto, GPUs if there are any."""


def changepoints(
    model: storage.Location, data: storage.Location, out: storage.Location, **settings: Any
) -> Observables:
    """Analyse the model unless that is done, and make the observables that observables.yaml lists."""
    config = ChangepointsConfig.parse(settings, {"model": model, "data": data, "out": out})
    placement.check_lasting(config.out)
    dataset, run, source = Dataset.open(config.data), Run(config.out), Run(config.model)
    if source.settings().get("method.name") != "progress":
        raise OrrayError(f"{source.uri} is not a run of `orray pretrain --method progress`.")
    method = cast(Progress, load(source.uri).method)
    videos = _videos(dataset, config.camera, method.config.rate)
    untested = [video for video in videos if dataset.index.cases[video.recording.case].split != "test"]
    if not (studied := sorted(untested, key=lambda video: digest(video.recording.case))[:MOST_STUDIED]):
        raise OrrayError(f"Every video of {dataset.uri} is of a test case, which leaves none to study.")
    seen = sorted({*source.origin()["cases"], *(video.recording.case for video in studied)})
    stamp = digest(weights_digest(method.encoder), weights_digest(method.decoder))
    analyst = Analyst(ActivationStore(run.path("activations")), videos, studied, config.changes)
    with run.claim(config.model_dump(), dataset.index.unlabelled_fingerprint, seen, stamp, free=["model"]):
        if not storage.exists(run.path(ANALYSIS)):
            storage.write(run.path(ANALYSIS), _analyse(config, analyst).model_dump_json().encode())
        analysis, chosen = _read_analysis(run.path(ANALYSIS)), []
        if not storage.exists(run.path(CHOICE)):
            storage.write(run.path(CHOICE), propose(analysis, config.events))
        try:
            chosen = read_choice(run.path(CHOICE), analysis)
        finally:  # The page is what helps to mend a choice.
            page = Page(analysis, analyst.store, studied).render(run.uri, chosen, dataset.simulated)
            storage.write(run.path(PAGE), page.encode())
        names = tuple(entry.title for entry in chosen)
        series = {
            video.recording.case: Series(video.time, observed(analysis, analyst.store, video, chosen))
            for video in videos
        }
        observables = Observables(
            names, (2,) * len(names), series, tuple(seen), dataset.index.unlabelled_fingerprint
        )
        observables.write(run.uri)
    say(f"Observables: {', '.join(names)}. See {run.path(PAGE)}; for others, edit {CHOICE} and repeat.")
    return observables


def _analyse(config: ChangepointsConfig, analyst: Analyst) -> Analysis:
    _keep_model(Run(config.model), kept := Run(storage.join(config.out, "model")))
    mapper = partial(placement.mapper, config.engine, config.out, [Dataset.index_uri(config.data)])
    with placement.cluster(config.engine):
        with mapper(config.device, "videos") as apply:
            layers, *_ = apply(partial(analyst.store.fill, kept.uri, config.device), analyst.videos)
        with mapper("cpu", "layers") as apply:
            return analyst.analyse(layers, apply)


def _videos(dataset: Dataset, camera: str | None, rate: float) -> list[Video]:
    """One for each case that has any."""
    recordings = sorted(dataset.select(STREAMS), key=lambda each: each.camera, reverse=True)
    if not (by_case := {each.case: each for each in recordings if camera in (None, each.camera)}):
        hint = suggestion(str(camera), {each.camera for each in recordings})
        raise OrrayError(f"{dataset.uri} has no video from a camera {camera!r}.{hint}")
    return [Video.of(dataset.uri, by_case[case], rate) for case in sorted(by_case)]


def _keep_model(source: Run, kept: Run) -> None:
    """Units mean nothing under other weights, so the observables keep their own copy."""
    for name in (CONFIG, ORIGIN):
        storage.write(kept.path(name), storage.read(source.path(name)))
    state = source.chosen()
    kept.save(state["step"], state)


def _read_analysis(uri: str) -> Analysis:
    try:
        return Analysis.model_validate(read_document(uri))
    except ValidationError:
        raise OrrayError(f"{uri} is damaged. Delete it and repeat the command.") from None
