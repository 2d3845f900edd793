"""Refuses a sweep that cannot run, before any of it does."""

from dataclasses import dataclass

from orray.data.dataset import Dataset, digest
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.pipelines import finetune, pretrain
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.motion_start import MotionStart, shaping
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.start import Start
from orray.pipelines.sweeping.config import PRETRAINED, SweepConfig
from orray.pipelines.sweeping.ledger import Trial
from orray.pipelines.sweeping.search import grid
from orray.pipelines.sweeping.trials import Trials

METRICS = {
    "activity": ("map", "accuracy", "edit", "f1"),
    "segmentation": ("miou", "accuracy"),
    "action": ("f1", "accuracy", "auprc", "frame_accuracy"),
    "pretraining": ("probe",),
    "progress": ("progress",),
}


@dataclass(frozen=True)
class Checked:
    """Of the chosen rows: a digest of each one's first weights, and the pretraining that they need."""

    task: str
    metric: str
    starts: dict[str, str]
    pretraining: list[PretrainConfig]


def check_sweep(trials: Trials, dataset: Dataset, pretraining: dict[str, PretrainConfig]) -> Checked:
    sweep, unmade = trials.sweep, {each.out: each for each in pretraining.values()}
    _check_stand_in(sweep)
    tasks, starts, needed = set(), {}, {}
    for row in sweep.chosen_rows:
        points = [
            Trial(run="trials", row=row.name, labels=1, seed=0, settings=each) for each in grid(sweep.search)
        ]
        stamps = []
        for init, config in {config.init: config for config in map(trials.config, points)}.items():
            if init in unmade:
                if _architecture(unmade[init]) != _architecture(config) or getattr(
                    config, "cross_validate", None
                ):
                    raise OrrayError(
                        f"The row {row.name!r} needs its pretraining's encoder, and the stored split."
                    )
                needed[init], config = unmade[init], config.model_copy(update={"init": "scratch"})
            if isinstance(config, FinetuneConfig):
                task, start = str(config.task), _check_finetuning(config, dataset, bool(sweep.search))
            else:
                task, start = _check_pretraining(config, dataset, row.name)
            tasks.add(task)
            stamps.append(start.stamp)
        starts[row.name] = digest(*stamps)
    for each in needed.values():
        pretrain.prepare(each, Dataset.open(each.data))
    metrics = METRICS[task := tasks.pop()]
    if tasks or sweep.metric not in (None, *metrics):
        raise OrrayError(f"A sweep's rows share one task, and its metric is one of {', '.join(metrics)}.")
    return Checked(task, sweep.metric or metrics[0], starts, list(needed.values()))


def _architecture(config: FinetuneConfig | PretrainConfig) -> object:
    on_tracks = (
        config.task == "action" if isinstance(config, FinetuneConfig) else config.method.track == "mesh"
    )
    return shaping(config) if on_tracks else config.encoder


def _check_stand_in(sweep: SweepConfig) -> None:
    """A row is named for its method, so --init must not pass off another as that."""
    meant = next((each.settings.get("method") for each in sweep.pretrain if each.name == PRETRAINED), None)
    if sweep.init and meant and (given := Run(sweep.init).settings().get("method.name")) != meant:
        raise OrrayError(
            f"--init stands in for this recipe's run of {meant}, but {sweep.init} is one of {given}."
        )


def _check_pretraining(config: PretrainConfig, dataset: Dataset, row: str) -> tuple[str, Start | MotionStart]:
    job, start, _ = pretrain.prepare(config, dataset)
    if not job.validate:
        lack = "has probe 0" if config.method.track == "tof" else "has no validation cases"
        raise OrrayError(f"The row {row!r} {lack}, which leaves nothing to score it by.")
    return "pretraining" if config.probe else config.method.track, start


def _check_finetuning(config: FinetuneConfig, dataset: Dataset, searches: bool) -> Start | MotionStart:
    if searches and config.cross_validate:
        raise OrrayError(
            "Settings cannot be searched under cross-validation: "
            "one fold's validation cases are another's test cases."
        )
    folds, start = finetune.prepare(config, dataset)
    if searches and not all(fold.val for fold in folds):
        if not config.validation:
            raise OrrayError(
                "A search needs validation cases. Give the recipe 'settings: {validation: 0.1}'."
            )
        raise OrrayError(f"{dataset.uri} has too few cases to validate on, so settings cannot be searched.")
    return start
