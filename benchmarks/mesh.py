"""From ingested tracks to timelines: `orray predict` against a PyTorch loop over one clip at a time."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import orray
from benchmarks.rows import row
from orray.data.dataset import Dataset
from orray.data.shards import Rows, read_shard
from orray.data.track_clips import clip_times
from orray.data.tracks import resample
from orray.evaluation.people import NO_DATA, TIMELINES, read_people
from orray.pipelines.predict import predict
from orray.pipelines.recognition import smoothed

SECONDS = 3600
AGREEMENT = 0.999  # Batched and single products round differently, which can turn a near tie.


def timelines(_, seconds=SECONDS):
    """An hour of four simulated people at 30 fps. Both sides run in this process, on all its cores."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        taught = orray.simulate("mesh", work / "taught", cases=6, engine="local").uri
        hour = orray.simulate("mesh", work / "hour", cases=1, seconds=seconds, seed=1, engine="local").uri
        for recipe in ("mesh-action", "mesh-paper"):
            model, out = str(work / recipe), work / f"{recipe}-timelines"
            orray.finetune(taught, model, recipe, engine="local", device="cpu", train={"steps": 50})
            started = time.perf_counter()
            predict(model, hour, out, engine="local", device="cpu")
            ours = time.perf_counter() - started

            people = list(read_people(str(out / TIMELINES)))
            started = time.perf_counter()
            found = np.concatenate(list(clip_by_clip(model, hour, people)))
            theirs = time.perf_counter() - started
            expected = np.concatenate([each.prediction[each.prediction != NO_DATA] for each in people])
            if np.mean(found == expected) < AGREEMENT:
                raise RuntimeError(f"The two sides disagree on the timelines of {recipe}.")
            yield row(f"{len(found):,} windows of {recipe} against a clip-by-clip loop", ours, theirs, "s")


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
