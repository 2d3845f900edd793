"""`orray finetune`: train on a share of the labels, choose on validation cases, score on test cases."""

from types import ModuleType
from typing import Any

from orray import storage
from orray.config import read_recipe
from orray.data.body import tracked
from orray.data.dataset import Dataset
from orray.data.regimes import Fold, group_folds, stored_fold
from orray.engine.events import write_hyperparameters
from orray.engine.loop import Report
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.text import score_line
from orray.models.encoders import check_encoder
from orray.pipelines import placement
from orray.pipelines.finetuning import action, activity, segmentation
from orray.pipelines.finetuning.config import Assignment, FinetuneConfig
from orray.pipelines.motion_start import MotionStart, find_motion_start
from orray.pipelines.progress import say
from orray.pipelines.provenance import provenance
from orray.pipelines.start import Start, find_start

# Each has `annotated`, `fit` and `score`.
TASKS: dict[str, ModuleType] = {"activity": activity, "segmentation": segmentation, "action": action}


def finetune(
    data: storage.Location,
    out: storage.Location,
    recipe: storage.Location = "activity-small",
    **settings: Any,
) -> dict[str, Any]:
    """Fine-tune and evaluate, or resume doing so, and return the run's summary."""
    config = FinetuneConfig.parse(read_recipe(recipe), settings, {"data": data, "out": out})
    summary = run_finetune(config, storage.join(config.out, "features"))
    say(score_line(summary))
    say(f"Finished: {config.out}")
    return summary


def prepare(config: FinetuneConfig, dataset: Dataset) -> tuple[list[Fold], Start | MotionStart]:
    """Everything that can be refused without training."""
    placement.check_lasting(config.out)
    if "video" in config.inputs and len(config.image_inputs) > 1:
        raise OrrayError("One encoder cannot take colour video beside intensity or depth. Change --inputs.")
    if config.image_inputs:
        config.check_batch(config.train.batch_size)
        check_encoder(config.encoder.name, config.views.size, config.views.frames)
    annotated = TASKS[config.task].annotated(config, dataset)
    split = dataset, annotated, config.validation
    folds = group_folds(*split) if config.cross_validate else [stored_fold(*split)]
    if config.task == "action":
        return folds, find_motion_start(config, dataset, tracked(dataset), folds)
    return folds, find_start(config, dataset, folds)


def run_finetune(
    config: FinetuneConfig, features: str, report: Report | None = None, notes: dict[str, Any] | None = None
) -> dict[str, Any]:
    """`features` is the folder of frozen features, and `notes` are shown in TensorBoard's HParams tab."""
    dataset, run = Dataset.open(config.data), Run(config.out)
    folds, start = prepare(config, dataset)
    seen = {case for fold in folds for case in (*fold.train, *fold.val)} | set(start.cases)
    with run.claim(config.model_dump(mode="json"), dataset.index.fingerprint, sorted(seen), start.stamp):
        if summary := run.summary():
            return summary
        if notes:
            write_hyperparameters(run, notes)
        task, outcomes = TASKS[config.task], []
        with placement.cluster(config.engine if config.image_inputs or config.task == "action" else "local"):
            for number, fold in enumerate(folds):
                if config.cross_validate:
                    say(f"Fold {number + 1} of {len(folds)}: testing on group {fold.name}.")
                    work = Assignment(config, dataset, fold, Run(run.path(f"folds/{number}")), features)
                else:
                    work = Assignment(config, dataset, fold, run, features, report)
                outcomes.append(task.fit(work, start))
        about = {"task": config.task, "init": start.label, "labels": config.labels}
        return run.finish(provenance(dataset) | about | task.score(outcomes, run))
