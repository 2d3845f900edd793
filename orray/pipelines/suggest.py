"""`orray suggest`: the unlabelled cases whose labels would cover most of what the labelled ones do not."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import PositiveInt

from orray import storage
from orray.config import Config, Uri
from orray.data.dataset import Dataset
from orray.data.survey import spread
from orray.engine import hardware
from orray.errors import OrrayError
from orray.evaluation.text import one_line
from orray.models.folding import settle
from orray.pipelines import placement
from orray.pipelines.progress import say
from orray.pipelines.serving.cases import Case
from orray.pipelines.serving.source import AutoEngine, Source, engine_for
from orray.pipelines.trained import Trained, load_pretrained

SAMPLES = 32  # Of each case.


class SuggestConfig(Config):
    model: Uri
    """A run of `orray pretrain` on images or video, or its bundle."""
    data: Uri
    """The dataset. Only its training cases are looked at."""
    count: PositiveInt = 5
    """Cases to suggest."""
    engine: AutoEngine = "auto"
    device: hardware.DeviceName = "auto"
    """With auto, GPUs if there are any."""


def suggest(model: storage.Location, data: storage.Location, **settings: Any) -> list[str]:
    """Print the cases to label next, the most useful first, and return them."""
    config = SuggestConfig.parse(settings, {"model": model, "data": data})
    trained, dataset = load_pretrained(config.model), Dataset.open(config.data)
    usable = {each.case for each in dataset.select(trained.streams, "train")}
    cases = [case for case in Source.of(dataset).cases if case.name in usable]
    known = {label.case for label in dataset.labels()} | {
        case.name for case in cases if case.having(["mask"])
    }
    if not (unlabelled := len(usable - known)):
        raise OrrayError(f"Every training case of {dataset.uri} has labels. Add cases with `orray ingest`.")
    settle(trained.method)
    inputs = [Dataset.index_uri(dataset.uri)]
    with placement.mapper(engine_for(config.engine, cases), None, inputs, config.device, "cases") as apply:
        samples = list(apply(partial(_sample, trained, config.device), cases))
    order = covering(samples, [case.name in known for case in cases], min(config.count, unlabelled))
    say(f"Of {unlabelled} unlabelled training case(s), beside {len(usable & known)} labelled, label next:")
    names = []
    for index, left in order:
        names.append(cases[index].name)
        print(f"{one_line(names[-1])}\t{left:.3f}")
    return names


def covering(
    cases: Sequence[np.ndarray], labelled: Sequence[bool], count: int
) -> Iterator[tuple[int, float]]:
    """Greedy facility location on samples (N, width) of each case. Unlike k-centre, it shuns a lone oddity.

    Each pick lowers most the samples' mean cosine distance to the nearest labelled one, which comes with it.
    """
    points = np.concatenate(cases)
    points = (points - points.mean(0)) / (points.std(0) + 1e-6)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-6)
    lengths = np.array([*map(len, cases)])
    weights = np.repeat(1 / (lengths * len(cases)), lengths)  # A short case counts as much as a long one.
    distances = np.stack(
        [1 - (points @ own.T).max(1) for own in np.split(points, lengths.cumsum()[:-1])]
    ).clip(0)
    taken = np.array(labelled)
    nearest = distances[taken].min(0, initial=2)
    for _ in range(count):
        left = np.where(taken, np.inf, np.minimum(distances, nearest) @ weights)
        best = int(left.argmin())
        taken[best], nearest = True, np.minimum(distances[best], nearest)
        yield best, float(left[best])


def _sample(model: Trained, device: hardware.DeviceName, case: Case) -> np.ndarray:
    """Features (N, width) from across the case's videos."""
    videos, features = case.having(model.streams), []
    limit = model.to(device).batch_frames(model.config.views.size)
    with case.opened() as reader:
        for video in videos:
            rows = np.array(spread(range(video.rows), -(-SAMPLES // len(videos))))
            clips = model.sampling.around(rows, video.rows)
            features += reader.each_batch(model.embed_batch, video, clips, model.streams, limit)
    return np.concatenate(features)
