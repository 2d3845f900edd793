"""The segmentation task: train on a share of the masked frames, choose on validation, score on test."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from orray.data.dataset import Dataset, Recording
from orray.data.masked import Frames, MaskedSource, find_masked
from orray.data.transforms import BOX_DRAWS
from orray.engine import hardware
from orray.engine.feed import to_device
from orray.engine.job import Job
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.masks import IGNORE, OVERLAYS, Overlay, confusion, evenly, score_masks, write_overlays
from orray.evaluation.pictures import stretch
from orray.methods.base import Method, Setting
from orray.methods.segmentation import Segmentation
from orray.models.deeplab import check_dilatable
from orray.models.encoders import build_encoder
from orray.ops.collectives import rank, sum_across_workers, world_size
from orray.pipelines import placement
from orray.pipelines.finetuning.config import Assignment, FinetuneConfig, across_folds
from orray.pipelines.start import Start
from orray.pipelines.training import train_stage

SHOWN = 8  # Test frames kept as overlays.
TASK_FRAMES = 512
BATCH_PIXELS = 1 << 17  # Of one modality as the encoder sees it, which bounds the activations' memory.


@dataclass(frozen=True)
class Outcome:
    """One fold. A case's counts are (C, C), and larger if its masks hold a class that training lacked."""

    classes: list[str]
    confusions: dict[str, np.ndarray]
    overlays: list[Overlay]
    validation: float | None
    labelled_frames: int


def annotated(config: FinetuneConfig, dataset: Dataset) -> set[str]:
    if "sensors" in config.inputs or config.views.frames > 1:
        raise OrrayError("Segmentation takes single images: no sensors in --inputs, and --views.frames 1.")
    check_dilatable(build_encoder(config.encoder.name, config.views.size, config.channels)[0])
    recordings = dataset.select((*config.inputs, "mask"))
    _declared_classes(recordings)
    return {recording.case for recording in recordings}


def fit(work: Assignment, start: Start) -> Outcome:
    config, dataset, fold, run = work.config, work.dataset, work.fold, work.run
    recordings = dataset.select((*config.inputs, "mask"))
    (pool, trained), (val, validated), (test, tested) = (
        find_masked(dataset.uri, [each for each in recordings if each.case in cases], config.inputs)
        for cases in map(set, (fold.train, fold.val, fold.test))
    )
    declared = _declared_classes(pool.recordings + val.recordings)
    _check_values(trained | validated | tested, declared)
    if trained <= {IGNORE} or tested <= {IGNORE}:
        raise OrrayError(f"The training or the test masks of {dataset.uri} hold only {IGNORE}, for ignore.")
    classes = declared or [str(number) for number in range(max((trained | validated) - {IGNORE}) + 1)]
    if len(classes) < 2:
        raise OrrayError(f"The training masks of {dataset.uri} hold class 0 only; segmenting takes two.")

    labelled = pool.labelled(config.labels, config.seed)
    source = MaskedSource(labelled, config.train.batch_size, config.seed, BOX_DRAWS)
    build = partial(_build, config, start, len(classes))
    validate = partial(_validate, val, classes) if validated - {IGNORE} else None
    job = Job(config.train, config.seed, build, source, run, validate)
    subject = f"DeepLab on {config.encoder.name} ({start.label}), {len(labelled):,} of {len(pool):,} masks"
    train_stage(job, config, subject, "frames", work.report)

    state, method = run.chosen(), build()
    method.load_state_dict(state["method"])
    size = max(len(classes), max(tested - {IGNORE}) + 1)
    confusions, overlays = _test(config, method.eval(), test, size)
    return Outcome(classes, confusions, overlays, state["best"] if validate else None, len(labelled))


def score(outcomes: Sequence[Outcome], run: Run) -> dict[str, Any]:
    confusions = {case: counts for outcome in outcomes for case, counts in outcome.confusions.items()}
    size, named = max(map(len, confusions.values())), max((each.classes for each in outcomes), key=len)
    classes = named + [str(number) for number in range(len(named), size)]
    overlays = [overlay for outcome in outcomes for overlay in outcome.overlays]
    write_overlays(run.path(OVERLAYS), [overlays[index] for index in evenly(len(overlays), SHOWN)])
    padded = {case: np.pad(counts, (0, size - len(counts))) for case, counts in confusions.items()}
    return score_masks(padded, classes) | across_folds(outcomes, "labelled_frames")


def _declared_classes(recordings: Iterable[Recording]) -> list[str]:
    lists = {tuple(each.details["mask_classes"]) for each in recordings if "mask_classes" in each.details}
    if len(lists) > 1:
        raise OrrayError("The recordings name different mask classes, so their masks cannot be pooled.")
    return list(lists.pop()) if lists else []


def _check_values(values: Collection[int], declared: list[str]) -> None:
    limit = len(declared) or IGNORE
    if strays := sorted(value for value in values if value >= limit and value != IGNORE):
        raise OrrayError(f"A mask holds {strays[0]}, but classes are 0 to {limit - 1}, and {IGNORE} ignores.")


def _build(config: FinetuneConfig, start: Start, classes: int, _: Setting | None = None) -> Segmentation:
    return Segmentation(start.encoder(), config.inputs, classes, config.views, config.frozen)


def _predictions(
    method: Segmentation, frames: Frames
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Each frame's case, first input, mask and predicted mask, at the stored resolution."""
    device = next(method.parameters()).device
    for piece in frames.pieces(max(1, min(32, BATCH_PIXELS // method.views.size**2))):
        arrays = piece.read()
        batch = to_device({name: array[:, None] for name, array in arrays.items() if name != "mask"}, device)
        for index, (case, predicted) in enumerate(zip(piece.cases, method.predict(batch), strict=True)):
            own = np.s_[index, : predicted.shape[0], : predicted.shape[1]]
            yield case, arrays[method.inputs[0]][own], arrays["mask"][own], predicted


def _validate(frames: Frames, classes: list[str], method: Method) -> float:
    """mIoU. Each worker scores its own stretch of the frames, which may be empty."""
    assert isinstance(method, Segmentation)
    own = frames[rank() * len(frames) // world_size() : (rank() + 1) * len(frames) // world_size()]
    counts = np.zeros((len(classes), len(classes)), np.int64)
    for _, _, truth, predicted in _predictions(method, own):
        counts += confusion(truth, predicted, len(classes))
    total = sum_across_workers(torch.from_numpy(counts).to(next(method.parameters()).device))
    return score_masks({"": total.cpu().numpy()}, classes)["metrics"]["miou"]


def _test(
    config: FinetuneConfig, method: Segmentation, frames: Frames, classes: int
) -> tuple[dict[str, np.ndarray], list[Overlay]]:
    shown = np.isin(np.arange(len(frames)), evenly(len(frames), SHOWN))
    parts = [slice(first, first + TASK_FRAMES) for first in range(0, len(frames), TASK_FRAMES)]
    tasks = [(frames[part], shown[part]) for part in parts]
    confusions: dict[str, np.ndarray] = {}
    overlays = []
    with placement.mapper(config.engine, None, [Dataset.index_uri(frames.root)], config.device) as apply:
        for counts, pictures in apply(partial(_test_piece, method, config.device, classes), tasks):
            confusions |= {case: confusions.get(case, 0) + count for case, count in counts.items()}
            overlays += pictures
    return confusions, overlays


def _test_piece(
    method: Segmentation, device: hardware.DeviceName, classes: int, task: tuple[Frames, np.ndarray]
) -> tuple[dict[str, np.ndarray], list[Overlay]]:
    hardware.place(method, hardware.local_device(device))
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((classes, classes), np.int64))
    overlays = []
    for (case, image, truth, predicted), shown in zip(_predictions(method, task[0]), task[1], strict=True):
        counts[case] += confusion(truth, predicted, classes)
        if shown:
            overlays.append(Overlay(case, _grey(image), truth.astype(np.uint8), predicted))
    return dict(counts), overlays


def _grey(image: np.ndarray) -> np.ndarray:
    """Bytes to look at. The root lifts the dark parts of a 16-bit image, and hot pixels are clipped."""
    values = image.mean(-1) if image.ndim == 3 else image.astype(float)
    return (255 * stretch(values if image.dtype == np.uint8 else np.sqrt(values))).astype(np.uint8)
