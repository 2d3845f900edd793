"""Simulated tracks of people as the draft of a dataset."""

from functools import partial

import numpy as np

from orray.data.bodies.track import track_jobs
from orray.data.dataset import Case, Interval, digest
from orray.data.shards import Rows
from orray.data.simulators import mesh
from orray.data.splits import draw_splits
from orray.data.writer import Draft, ShardJob


def draft_cases(count: int, seconds: float, fps: float, seed: int) -> Draft:
    scenes = {f"case-{index:04d}": mesh.Case(seed, index, seconds, fps) for index in range(count)}
    cases = {name: Case(split=split) for name, split in sorted(draw_splits(scenes).items())}
    labels, jobs = [], []
    for name, scene in scenes.items():
        for number, script in enumerate(scene.scripts):
            person, times = f"person-{number}", scene.seen(number)
            labels += [Interval(name, "", person, *interval) for interval in script.intervals]
            # One row describes the recording. The others wait for their shard, to bound the memory.
            (first,) = track_jobs(scene.track(number, times[:1]), name, person=person, simulated=True)
            recording = first.recording.model_copy(update={"rows": len(times)})
            for shard in range(recording.shards):
                load = partial(_track, scene, number, times[recording.shard_span(shard)])
                jobs.append(ShardJob(recording, shard, digest(seconds, fps, seed), load))
    return Draft(cases, labels, jobs)


def _track(scene: mesh.Case, person: int, times: np.ndarray) -> Rows:
    (job,) = track_jobs(scene.track(person, times), "")
    return job.load()
