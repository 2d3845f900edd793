"""From ingested tracks to timelines: `orray predict` against a PyTorch loop over one clip at a time."""

from functools import partial

import numpy as np
import torch

import orray
from benchmarks.rows import agree, race
from orray.data.dataset import Dataset
from orray.data.shards import Rows, read_shard
from orray.data.track_clips import clip_times
from orray.data.tracks import resample
from orray.evaluation.people import NO_DATA, TIMELINES, read_people
from orray.pipelines.recognition import smoothed

RECIPES = {"mesh-action": "the default network", "mesh-paper": "the paper's Mixer"}
AGREEMENT = 0.99  # Batched and single products round differently, which can turn a near tie.


def suite(bench):
    """Four simulated people at 30 fps."""
    for recipe, title in RECIPES.items():
        model = bench.make(orray.finetune, bench.tracks, recipe=recipe, train={"steps": 20})
        for seconds in bench.sizes(20, 180):
            data = bench.make(orray.simulate, "mesh", cases=1, seconds=seconds, seed=1)
            yield _race(bench, f"predict, {seconds} s of tracks by {title}", model, data)


def _race(bench, title, model, data):
    ours = partial(bench.call, orray.predict, model, data)
    people = list(read_people(f"{ours()}/{TIMELINES}"))
    expected = np.concatenate([each.prediction[each.prediction != NO_DATA] for each in people])
    return race(
        f"{title}, against a clip-by-clip loop",
        ours,
        lambda: np.concatenate(list(clip_by_clip(model, data, people))),
        check=lambda _, found: agree(expected, found, AGREEMENT),
    )


def clip_by_clip(run, data, people):
    """The same model and windows. Each track is read once, and the loop is told where the gaps are."""
    loaded, dataset = orray.load(run), Dataset.open(data)
    model, config, body, half = loaded.method, loaded.config, loaded.body, loaded.method.window / 2
    offsets = clip_times(-half, half, config.body.frames)
    for recording, person in zip(dataset.index.recordings, people, strict=True):
        middles = person.time[seen := person.prediction != NO_DATA]
        shards = [read_shard(recording.shard_uri(data, n), ["joints"]) for n in range(recording.shards)]
        times = np.concatenate([shard.time for shard in shards])
        joints = np.concatenate([body.take(recording, shard.streams)["joints"] for shard in shards])
        firsts = (np.searchsorted(times, middles - half) - 1).clip(0).tolist()
        lasts = (np.searchsorted(times, middles + half) + 1).tolist()
        scores = []
        for middle, first, last in zip(middles, firsts, lasts, strict=True):
            clip = resample(Rows(times[first:last], {"joints": joints[first:last]}), middle + offsets)
            scores.append(model.predict({"joints": torch.from_numpy(clip["joints"])[None]}).numpy())
        yield smoothed(model, np.concatenate(scores), seen).argmax(1)
