"""Progress pretraining's videos, its folds, and its error beside that of knowing only the elapsed time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any, cast

import numpy as np
import torch

from orray.data.dataset import Dataset, digest
from orray.data.playlist import STREAMS, Playlist, Video
from orray.data.regimes import VAL_SHARE
from orray.engine.feed import to_device
from orray.engine.job import Job
from orray.engine.prefetch import prefetch
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.methods.base import Batch, Method
from orray.methods.progress import DRAWS, Progress, ProgressConfig
from orray.ops.collectives import rank, sum_across_workers, world_size
from orray.pipelines.material import Material
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.trained import load
from orray.pipelines.training import train_stage
from orray.temporal.elapsed import remaining_by_elapsed


def whole_videos(config: PretrainConfig, dataset: Dataset) -> Material:
    method = cast(ProgressConfig, config.method)
    if config.probe:
        raise OrrayError("--method progress is validated by its own error, so it takes no --probe.")
    dataset.select(STREAMS, "train")
    videos = [Video.of(dataset.uri, recording, method.rate) for recording in dataset.select(STREAMS)]
    train, val, test = (
        [video for video in videos if dataset.index.cases[video.recording.case].split == split]
        for split in ("train", "val", "test")
    )
    cases = _shuffled_cases(train + val)
    if method.folds > len(cases):
        raise OrrayError(f"{len(cases)} case(s) cannot make {method.folds} folds. Lower --method.folds.")
    if not val:
        train, val = _apart(train, cases[: round(VAL_SHARE * len(cases))])
    assess = partial(_assess, config, train, val, test)
    validate = partial(_validate, val) if val else None
    return Material(_playlist(config, train), sorted(cases), "windows", validate, True, assess)


def pieces(method: Progress, video: Video) -> Iterator[Batch]:
    """A video in batches (1, frames, ...) on the method's device."""
    rows, size = video.rows(), method.piece
    for frames in prefetch(video.frames(rows[None, at : at + size]) for at in range(0, len(rows), size)):
        yield to_device(frames, method.carried.device)


def _shuffled_cases(videos: Sequence[Video]) -> list[str]:
    """In an order that no seed changes, so that rival settings meet the same folds."""
    return sorted({video.recording.case for video in videos}, key=partial(digest, "progress"))


def _apart(videos: Sequence[Video], held: Sequence[str]) -> tuple[list[Video], list[Video]]:
    return (
        [video for video in videos if video.recording.case not in held],
        [video for video in videos if video.recording.case in held],
    )


def _playlist(config: PretrainConfig, videos: Sequence[Video]) -> Playlist:
    return Playlist(videos, cast(ProgressConfig, config.method).window, DRAWS, config.batch_size, config.seed)


def _error(method: Method, videos: Sequence[Video]) -> float:
    """The mean over videos of each one's mean absolute error. Workers share the videos."""
    model = cast(Progress, method)
    own = videos[rank() :: world_size()]
    total = sum(float(np.abs(model.play(pieces(model, video)) - video.remaining).mean()) for video in own)
    return sum_across_workers(torch.tensor(float(total), device=model.carried.device)).item() / len(videos)


def _elapsed_error(train: Sequence[Video], videos: Sequence[Video]) -> float:
    guess = remaining_by_elapsed([video.length for video in train], max(video.length for video in videos))
    return mean(float(np.abs(guess[: video.length] - video.remaining).mean()) for video in videos)


def _validate(videos: Sequence[Video], method: Method) -> float:
    return 1 - _error(method, videos)


def _assess(
    config: PretrainConfig, train: list[Video], val: list[Video], test: list[Video], job: Job
) -> dict[str, Any]:
    errors: dict[str, float] = {}
    if folds := cast(ProgressConfig, config.method).folds:
        ours, elapsed = zip(*(_fold(config, job, train + val, n, folds) for n in range(folds)), strict=True)
        errors |= {"validation_mae": mean(ours), "validation_elapsed_mae": mean(elapsed)}
    elif val:
        best = job.run.chosen()["best"]
        errors |= {"validation_mae": 1 - best, "validation_elapsed_mae": _elapsed_error(train, val)}
    if errors:
        errors["progress"] = errors["validation"] = 1 - errors["validation_mae"]
    if test:
        # On a cluster, this process need not have the GPU that the workers had.
        method = load(job.run.uri, "cpu" if config.device == "cpu" else "auto").method
        errors |= {"mae": _error(method, test), "elapsed_mae": _elapsed_error(train, test)}
    return errors


def _fold(
    config: PretrainConfig, job: Job, videos: list[Video], number: int, folds: int
) -> tuple[float, float]:
    """The two errors on one fold. The model's is its last: the best would be chosen on this very fold."""
    train, held = _apart(videos, _shuffled_cases(videos)[number::folds])
    run, validate = Run(job.run.path(f"folds/{number}")), partial(_validate, held)
    fold = replace(job, source=_playlist(config, train), run=run, validate=validate, keeps_best=False)
    train_stage(fold, config, f"fold {number + 1} of {folds}", "windows")
    return 1 - run.last_row()["validation"], _elapsed_error(train, held)
