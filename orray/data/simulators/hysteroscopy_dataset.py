"""Simulated myomectomies as the draft of a dataset."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from orray.data.dataset import Case, Interval, Recording, digest
from orray.data.sensors import sensor_jobs
from orray.data.shards import Rows, rows_per_chunk
from orray.data.simulators.hysteroscopy import Trial
from orray.data.splits import draw_splits
from orray.data.writer import Draft, ShardJob


def draft_cases(count: int, seconds: float, fps: float, size: int, seed: int) -> Draft:
    trials = {f"trial-{index:04d}": Trial(seed, index, seconds) for index in range(count)}
    splits = draw_splits(trials)
    cases, labels, jobs = {}, [], []
    for name, trial in trials.items():
        cases[name] = Case(split=splits[name], group=trial.surgeon)
        labels += [Interval(name, "", "", *interval) for interval in trial.intervals]
        video = Recording(
            case=name,
            camera="scope",
            streams=("video",),
            rows=math.ceil(trial.duration * fps),
            chunk_rows=rows_per_chunk(3 * size**2),
            details={"simulated": True},
        )
        for shard in range(video.shards):
            render = partial(_render, trial, video.shard_span(shard), fps, size)
            jobs.append(ShardJob(video, shard, digest(seconds, fps, size, seed), render))
        for job in sensor_jobs(trial.sensors(), name):
            details = job.recording.details | {"on_change": True, "simulated": True}
            jobs.append(replace(job, recording=job.recording.model_copy(update={"details": details})))
    return Draft(cases, labels, jobs)


def _render(trial: Trial, rows: range, fps: float, size: int) -> Rows:
    times = np.array(rows) / fps
    return Rows(times, {"video": [trial.render(time, size) for time in times.tolist()]})
