"""Applies an action model to tracked people: to clips, and through a sliding window to whole tracks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from orray.data.activities import TICK, Track
from orray.data.body import stood_up
from orray.data.dataset import Interval
from orray.data.reader import Arrays
from orray.data.shards import read_shard
from orray.data.timelines import Clock
from orray.data.track_clips import clip_times
from orray.data.tracks import TrackReader, resample
from orray.engine.hardware import a_thread_for_each_core
from orray.evaluation.actions import Clip
from orray.evaluation.people import NO_DATA, PersonTimeline
from orray.evaluation.scores import widen
from orray.methods.actions import ActionClassifier
from orray.models.motion import MotionEncoder, stored_body
from orray.pipelines.finetuning.config import FinetuneConfig

BATCH = 64  # Clips. The activations of more would not stay in a core's cache.


def restored(config: FinetuneConfig, weights: Mapping[str, Any]) -> ActionClassifier:
    """The model with the `weights` that a run has trained: on the CPU, in evaluation mode."""
    encoder = MotionEncoder(config.network, stored_body(weights), config.body.frames)
    model = ActionClassifier(
        encoder, **weights["_extra_state"], config=config.action, distortion=config.distortion
    )
    model.load_state_dict(weights)
    return model.eval()


@dataclass(frozen=True)
class Recogniser:
    """Answers in terms of `classes`, which include the model's."""

    model: ActionClassifier
    reader: TrackReader
    classes: Sequence[str]

    def clips(self, clips: np.ndarray) -> list[Clip]:
        """From CLIP records."""
        tracks = self.reader.tracks

        def read(batch: np.ndarray) -> Arrays:
            times = clip_times(batch["start"], batch["end"], tracks.config.frames)
            return self.reader.clips(batch["track"], times)

        found, rows = [], clips[["track", "start", "end", "label"]].tolist()
        for (track, start, end, label), scores in zip(rows, self._classify(read, clips), strict=True):
            who = tracks.recordings[track]
            found.append(Clip(who.case, who.camera, who.person, start, end, label, scores))
        return found

    def timeline(self, track: int, intervals: Sequence[Interval] = ()) -> PersonTimeline:
        """Each instant at which the person was seen gets the action of the window around it."""
        tracks, rate, half = self.reader.tracks, self.model.config.rate, self.model.window / 2
        recording, spans = tracks.recordings[track], tracks.outlines[track].spans
        time = Clock(rate, 0, causal=False).between(spans[0, 0], spans[-1, 1] - 2 * TICK) / rate
        seen = np.searchsorted(spans.ravel(), time + TICK, "right") % 2 == 1

        def read(middles: np.ndarray) -> Arrays:
            times = clip_times(middles - half, middles + half, tracks.config.frames)
            return resample(self.reader.between(track, times[0, 0], times[-1, -1]), times)

        scores = smoothed(self.model, self._classify(read, time[seen]), seen)
        prediction, confidence = np.full(len(time), NO_DATA), np.full(len(time), np.nan, np.float32)
        prediction[seen], confidence[seen] = scores.argmax(1), scores.max(1)
        place = np.where(seen[:, None], self._places(track, time), np.float32("nan"))
        truth = Track.of(intervals, self.classes).at(time)
        who = recording.case, recording.camera, recording.person
        return PersonTimeline(*who, time, truth, prediction, confidence, place)

    def _places(self, track: int, time: np.ndarray) -> np.ndarray:
        """(T, 2) on the floor, as seen from above. Where no axis is known to be up, y is taken to be."""
        root, recording = self.reader.tracks.root, self.reader.tracks.recordings[track]
        place = np.full((len(time), 2), np.nan, np.float32)
        for shard in range(recording.shards) if "root" in recording.streams else ():
            rows = read_shard(recording.shard_uri(root, shard), ["root"])
            later = time >= rows.time[0] - TICK
            place[later] = stood_up(recording, resample(rows, time[later])["root"])[:, ::2] * [1, -1]
        return place

    def _classify(self, read: Callable[[np.ndarray], Arrays], items: np.ndarray) -> np.ndarray:
        """Probabilities (N, classes) of the clips that `read` gives for batches of the (N,) `items`."""
        device = self.model.encoder.embedding.mean.device

        def classify(first: int) -> np.ndarray:
            clips = read(items[first : first + BATCH])
            batch = {name: torch.from_numpy(values).to(device) for name, values in clips.items()}
            return self.model.predict(batch).cpu().numpy()

        scores = [np.empty((0, len(self.model.classes)), np.float32)]
        with a_thread_for_each_core() as pool:
            scores += pool.map(classify, range(0, len(items), BATCH))
        return widen(np.concatenate(scores), self.model.classes, self.classes)


def smoothed(model: ActionClassifier, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Probabilities (N, C), averaged with their neighbours in time. N of T instants were `seen`."""
    reach = round(model.config.smoothing * model.window * model.config.rate / 2)
    instants, totals = np.flatnonzero(seen), np.pad(scores, ((1, 0), (0, 0))).cumsum(0, float)
    first, stop = instants.searchsorted(instants - reach), instants.searchsorted(instants + reach, "right")
    return (totals[stop] - totals[first]) / (stop - first)[:, None]
