"""Cuts tracks into clips: along their labels, or along the spans in which the person was seen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from orray.data.activities import UNLABELLED, Track
from orray.data.dataset import Dataset, Interval, Recording
from orray.data.groups import by_case
from orray.data.tracks import Outline, Tracks

# `track` is a place among the recordings. A clip that `slides` has more of its track on either side.
CLIP = np.dtype([("track", int), ("start", float), ("end", float), ("label", int), ("slides", bool)])
SLACK_PERIODS = 1.5  # A label that misses a track's ends by no more frames than this covers all of it.


def intervals_of(dataset: Dataset, recordings: Sequence[Recording]) -> list[list[Interval]]:
    """For each tracked person, their own labels and those of everyone in their case."""
    cases = by_case(each for each in dataset.labels() if each.end > each.start)
    return [
        [
            each
            for each in cases[track.case]
            if each.person in ("", track.person) and each.camera in ("", track.camera)
        ]
        for track in recordings
    ]


def are_cut(tracks: Tracks, intervals: Sequence[list[Interval]]) -> bool:
    """Whether every labelled track is a single action from end to end, and each case shows only one."""
    shown = defaultdict(set)
    for recording, outline, own in zip(tracks.recordings, tracks.outlines, intervals, strict=True):
        slack = SLACK_PERIODS / recording.details["fps"]
        for each in own:
            shown[each.case].add(each.label)
            if each.start > outline.spans[0, 0] + slack or each.end < outline.spans[-1, 1] - slack:
                return False
    return all(len(labels) == 1 for labels in shown.values())


def labelled_clips(
    tracks: Tracks, intervals: Sequence[list[Interval]], classes: Sequence[str], cut: bool
) -> np.ndarray:
    """CLIP records of one action each. In an uncut track, a clip that is mostly a gap is left out."""
    clips, config = [], tracks.config
    for track, (outline, own) in enumerate(zip(tracks.outlines, intervals, strict=True)):
        for start, end, label in _actions(Track.of(own, classes), outline):
            pieces = _pieces(
                start, end, end - start if cut and end - start <= config.whole else config.seconds
            )
            seen = np.diff(outline.seen(pieces)) / np.diff(pieces)
            clips += [(track, *piece, label, not cut) for piece in pieces[cut | (seen[:, 0] >= 0.5)]]
    return np.array(clips, CLIP)


def unlabelled_clips(tracks: Tracks, seconds: float) -> np.ndarray:
    """CLIP records of about `seconds` that cover all that was seen."""
    clips = []
    for track, outline in enumerate(tracks.outlines):
        for start, end in outline.spans:
            pieces = _pieces(start, end, seconds)
            clips += [(track, *piece, UNLABELLED, len(pieces) > 1) for piece in pieces]
    return np.array(clips, CLIP)


def clip_times(start: np.ndarray, end: np.ndarray, frames: int) -> np.ndarray:
    """(N,) and (N,) seconds to the instants (N, frames) at which a model sees those clips."""
    return np.linspace(start, end, frames, endpoint=False, axis=-1)


def _actions(labels: Track, outline: Outline) -> Iterator[tuple[float, float, int]]:
    """The runs of one label, as far as they lie within the track."""
    changes = np.flatnonzero(np.diff(labels.labels))
    edges = labels.edges[changes].clip(outline.spans[0, 0], outline.spans[-1, 1])
    for (start, end), label in zip(pairwise(edges), labels.labels[changes[1:]], strict=True):
        if label != UNLABELLED and end > start:
            yield start, end, label


def _pieces(start: float, end: float, seconds: float) -> np.ndarray:
    """(K, 2): clips of `seconds`, spread evenly; or the whole, if that is under one and a half of them."""
    if (count := round((end - start) / seconds)) <= 1:
        return np.array([[start, end]])
    return np.linspace(start, end - seconds, count)[:, None] + [0, seconds]
