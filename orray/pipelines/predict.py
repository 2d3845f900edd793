"""`orray predict`: what the people in a dataset do, by a model that `orray finetune` has trained."""

from functools import partial
from typing import Any

from orray import storage
from orray.config import Config, Engine, Uri
from orray.data.body import BodyConfig, tracked
from orray.data.dataset import Dataset, Recording
from orray.data.track_clips import unlabelled_clips
from orray.data.tracks import TrackReader, Tracks
from orray.engine import hardware
from orray.engine.allocator import keep_freed_memory
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.actions import CLIPS, Clip, write_clips
from orray.evaluation.people import TIMELINES, PersonTimeline, time_in_actions, write_people
from orray.methods.actions import ActionClassifier
from orray.models.weights import weights_digest
from orray.pipelines import placement
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.progress import say
from orray.pipelines.recognition import Recogniser, restored
from orray.pipelines.training import provenance


class PredictConfig(Config):
    model: Uri
    """A finished run of `orray finetune` on tracked people."""
    data: Uri
    """A dataset of tracked people. Its labels and splits play no part."""
    out: Uri
    """The folder for timelines.parquet, clips.parquet and summary.json."""
    engine: Engine = "ray"
    device: hardware.DeviceName = "auto"
    """With auto, GPUs if there are any."""


def predict(
    model: storage.Location, data: storage.Location, out: storage.Location, **settings: Any
) -> dict[str, Any]:
    """Write a timeline for each person, and return the summary, with their time in each action."""
    config = PredictConfig.parse(settings, {"model": model, "data": data, "out": out})
    placement.check_lasting(config.out)
    classifier, trained = load_actions(config.model)
    dataset, run = Dataset.open(config.data), Run(config.out)
    recordings, classes = tracked(dataset), classifier.classes
    classifier.encoder.embedding.body.check(dataset, recordings)
    stamp = weights_digest(classifier.heads)
    with run.claim(config.model_dump(), dataset.index.fingerprint, start=stamp, free=["model"]):
        if summary := run.summary():
            say(f"{run.uri} is already complete.")
            return summary
        follow = partial(_follow, classifier, trained.body, dataset.uri, config.device)
        with placement.mapper(config.engine, None, [Dataset.index_uri(dataset.uri)], config.device) as apply:
            timelines, clips = zip(*apply(follow, recordings), strict=True)
        write_people(run.path(TIMELINES), timelines, classes)
        write_clips(run.path(CLIPS), [clip for own in clips for clip in own], classes)
        people = [time_in_actions(each, classes, classifier.config.rate) for each in timelines]
        about = {"model": config.model, "metrics": {}, "classes": list(classes), "people": people}
        summary = run.finish(provenance(dataset) | about)
    say(f"Wrote the timelines of {len(people)} person(s). To see them: orray report {run.uri}")
    return summary


def load_actions(uri: str) -> tuple[ActionClassifier, FinetuneConfig]:
    """A finished run's model and settings."""
    run = Run(uri)
    if (settings := run.settings()).get("task") != "action":
        raise OrrayError(
            f"{uri} is not a run that recognises the actions of tracked people, the only kind that can "
            "predict. Make one with `orray finetune --recipe mesh-action`."
        )
    config = FinetuneConfig.parse(settings)
    if config.cross_validate:
        raise OrrayError(f"{uri} holds a model for each fold. Train one without --cross-validate.")
    if run.summary() is None:
        raise OrrayError(f"{uri} has not finished. Repeat the command that started it, then predict.")
    return restored(config, run), config


def _follow(
    model: ActionClassifier, config: BodyConfig, root: str, device: hardware.DeviceName, person: Recording
) -> tuple[PersonTimeline, list[Clip]]:
    keep_freed_memory()
    tracks = Tracks.open(root, config, model.encoder.embedding.body, [person])
    recogniser = Recogniser(model.to(hardware.local_device(device)), TrackReader(tracks), model.classes)
    return recogniser.timeline(0), recogniser.clips(unlabelled_clips(tracks))
