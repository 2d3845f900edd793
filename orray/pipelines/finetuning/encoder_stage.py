"""The first two stages of activity recognition: fine-tune the encoder on clips, then run it over videos."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import safetensors.torch
import torch

from orray import storage
from orray.data.activities import LabelledClips, Track, classes_of
from orray.data.dataset import Interval
from orray.data.plan import Plan, Sampling
from orray.data.reader import ShardSource, usual_period
from orray.data.transforms import BOX_DRAWS
from orray.engine.job import Job
from orray.engine.run import Run
from orray.methods.base import Setting
from orray.methods.clips import ClipClassifier
from orray.models.weights import weights_digest
from orray.pipelines.finetuning.config import Assignment, FinetuneConfig
from orray.pipelines.finetuning.features import FeatureStore
from orray.pipelines.start import Start
from orray.pipelines.training import train_stage

PREFIX, ENCODER = "encoder.", "encoder.safetensors"
PERIOD = "period"  # Beside its weights: the seconds between the frames that it was trained on.


def image_features(
    work: Assignment, start: Start, intervals: Mapping[str, list[Interval]], labelled: Collection[str]
) -> FeatureStore:
    """Features of the fold's `labelled`, validation and test cases, from an encoder tuned on the first."""
    config, cases = work.config, (*labelled, *work.fold.val, *work.fold.test)
    encoder, width = start.encoder()
    if config.frozen:
        store = FeatureStore.under(work.features, config, work.dataset, start.key)
    else:
        state = _tune(work, start, intervals, labelled)
        encoder.load_state_dict(
            {name.removeprefix(PREFIX): state[name] for name in state if name.startswith(PREFIX)}
        )
        store = FeatureStore.under(work.run.path("features"), config, work.dataset, weights_digest(encoder))
    if not config.cross_validate:  # Even a frozen one, so that the run predicts without what it started from.
        videos = [video for video in work.dataset.select(config.image_inputs) if video.case in labelled]
        period = torch.tensor(usual_period(work.dataset.uri, videos))
        weights = encoder.state_dict(prefix=PREFIX) | {PERIOD: period}
        storage.write(work.run.path(ENCODER), safetensors.torch.save(weights))
    store.fill(cases, lambda: (encoder, width))
    return store


def _tune(
    work: Assignment, start: Start, intervals: Mapping[str, list[Interval]], labelled: Collection[str]
) -> dict[str, torch.Tensor]:
    config, views, classes = work.config, work.config.views, classes_of(intervals, labelled)
    videos = [video for video in work.dataset.select(config.image_inputs) if video.case in labelled]
    sampling = Sampling(config.image_inputs, views.frames, views.stride, BOX_DRAWS)
    clips = ShardSource(work.dataset.uri, Plan(videos, sampling, config.train.batch_size, config.seed))
    tracks = [
        Track.of([each for each in intervals[video.case] if each.camera in ("", video.camera)], classes)
        for video in videos
    ]
    source = LabelledClips(clips, tracks, config.temporal.clock.anchor(views.frames))
    run = Run(work.run.path("encoder"))
    job = Job(config.train, config.seed, partial(_classifier, config, start, classes), source, run)
    train_stage(job, config, f"{config.encoder.name} on the clips of {len(labelled)} case(s)", "clips")
    return run.chosen()["method"]


def _classifier(config: FinetuneConfig, start: Start, classes: Sequence[str], _: Setting) -> ClipClassifier:
    return ClipClassifier(*start.encoder(), config.image_inputs, config.views, classes)
