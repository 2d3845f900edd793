"""Pretraining on tracked people: every clip of the training cases, whatever its label."""

from functools import partial
from typing import cast

from orray.data.body import tracked
from orray.data.clip_source import ClipSource
from orray.data.dataset import Dataset
from orray.data.track_clips import unlabelled_clips
from orray.data.tracks import Tracks
from orray.engine.job import Job
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.methods.masked_joints import MaskedJoints, MaskedJointsConfig, mask_draws
from orray.pipelines.material import Material
from orray.pipelines.motion_start import MotionStart, built_on, find_motion_start
from orray.pipelines.pretrain_config import PretrainConfig


def unlabelled_tracks(config: PretrainConfig, dataset: Dataset) -> tuple[Job, MotionStart, Material]:
    if config.probe:
        raise OrrayError("--probe is for images. To judge this run, fine-tune from it with a small --labels.")
    if not (
        recordings := [each for each in tracked(dataset) if dataset.index.cases[each.case].split == "train"]
    ):
        raise OrrayError(f"{dataset.uri} has no tracked person in its train split.")
    start = find_motion_start(config, dataset, recordings)
    tracks = Tracks.open(dataset.uri, config.body, start.body, recordings)
    batches = config.distortion, config.batch_size, config.seed, mask_draws(start.body)
    source = ClipSource(tracks, unlabelled_clips(tracks, config.body.seconds), config.body.seconds, *batches)
    method = partial(
        MaskedJoints, config=cast(MaskedJointsConfig, config.method), distortion=config.distortion
    )
    build = partial(built_on, start.encoder(source), method)
    job = Job(config, config.seed, build, source, Run(config.out))
    return job, start, Material(source, sorted({each.case for each in recordings}), "clips")
