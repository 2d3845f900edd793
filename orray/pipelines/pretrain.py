"""`orray pretrain`: check everything, then train an encoder on a dataset's unlabelled frames."""

from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import Any

from torch.nn import BatchNorm1d

from orray import storage
from orray.config import flatten, read_recipe
from orray.data.dataset import Dataset
from orray.engine.events import write_hyperparameters
from orray.engine.job import Job
from orray.engine.loop import Report
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.methods.base import Method, Setting
from orray.pipelines import placement
from orray.pipelines.material import Material, pairs
from orray.pipelines.motion_start import MotionStart
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.progress import say
from orray.pipelines.provenance import provenance
from orray.pipelines.simulate import simulate
from orray.pipelines.start import Start, find_start
from orray.pipelines.training import train_stage
from orray.pipelines.unlabelled_tracks import unlabelled_tracks
from orray.pipelines.whole_videos import whole_videos

DEMO = {"data": "~/orray-runs/demo-data", "out": "~/orray-runs/demo"}
DEMO_STEPS, DEMO_CASES, DEMO_SECONDS = 300, 10, 90
BOOKKEEPING = ("step", "lr", "time", "samples_per_second", "data_wait", "validation")


def pretrain(
    data: storage.Location | None = None,
    out: storage.Location | None = None,
    recipe: storage.Location = "frames-small",
    **settings: Any,
) -> dict[str, Any]:
    """Pretrain an encoder, or resume doing so, and return the run's summary.

    `settings` override the recipe's, nested or dotted: `steps=100, encoder={"name": "resnet18"}`.
    Without `data`, this is a short run on simulated data.
    """
    base = read_recipe(recipe)
    for command, marks in (("finetune", {"task"}), ("sweep", {"finetune", "rows", "search"})):
        if marks & {*base}:
            raise OrrayError(f"The recipe {str(recipe)!r} is for `orray {command}`.")
    given = flatten(settings) | {name: uri for name, uri in (("data", data), ("out", out)) if uri is not None}
    demo = "data" not in base | given
    config = PretrainConfig.parse(*([DEMO, base, {"steps": DEMO_STEPS}] if demo else [base]), given)
    if not demo:
        return run_pretrain(config)
    config.check()
    if config.method.track != "tof":
        raise OrrayError(f"--method {config.method.name} needs --data. `orray simulate` can make some.")
    say("No --data was given, so this trains on a simulated operating room.")
    with placement.cluster(config.engine):  # One cluster for both stages.
        simulate("tof", config.data, cases=DEMO_CASES, seconds=DEMO_SECONDS, engine=config.engine)
        return run_pretrain(config)


def prepare(config: PretrainConfig, dataset: Dataset) -> tuple[Job, Start | MotionStart, Material]:
    """The job, its first weights and its data. Refuses whatever can be refused without training."""
    config.check()
    return TRACKS[config.method.track](config, dataset)


def _on_images(
    gather: Callable[[PretrainConfig, Dataset], Material], config: PretrainConfig, dataset: Dataset
) -> tuple[Job, Start, Material]:
    material = gather(config, dataset)
    source, start = material.source, find_start(config, dataset)
    build = partial(_build, config, start)
    job = Job(config, config.seed, build, source, Run(config.out), material.validate, material.keeps_best)
    method = config.build(
        Setting(config.batch_size, range(config.batch_size), job.steps, source.steps_per_epoch)
    )
    workers = 1 if config.engine == "local" else config.workers or 2
    if config.batch_size < 2 * workers and any(isinstance(each, BatchNorm1d) for each in method.modules()):
        raise OrrayError(
            f"The head's batch norm needs two samples for each of {workers} workers. "
            "Raise --batch-size, lower --workers, or use --encoder.norm group."
        )
    return job, start, material


TRACKS: dict[str, Callable[[PretrainConfig, Dataset], tuple[Job, Start | MotionStart, Material]]] = {
    "tof": partial(_on_images, pairs),
    "progress": partial(_on_images, whole_videos),
    "mesh": unlabelled_tracks,
}


def _build(config: PretrainConfig, start: Start, setting: Setting) -> Method:
    method = config.build(setting)
    if start.source:
        method.start_from(start.encoder()[0])
    return method


def run_pretrain(
    config: PretrainConfig, report: Report | None = None, notes: dict[str, Any] | None = None
) -> dict[str, Any]:
    """`report` hears the validation scores, and `notes` are shown in TensorBoard's HParams tab."""
    dataset = Dataset.open(config.data)
    job, start, material = prepare(config, dataset)
    run, cases, settings = job.run, material.cases, config.model_dump() | {"steps": job.steps}
    # A correction of labels must not end a run that reads none.
    fingerprint = dataset.index.fingerprint if config.probe else dataset.index.unlabelled_fingerprint
    with run.claim(settings, fingerprint, sorted({*cases, *start.cases}), start.stamp):
        if summary := run.summary():
            say(f"{run.uri} is already complete.")
            return summary
        if notes:
            write_hyperparameters(run, notes)
        samples = round(job.source.steps_per_epoch * config.batch_size)
        network = (config.encoder if isinstance(start, Start) else config.network).name
        subject = f"{network} by {config.method.name} on {samples:,} samples of {len(cases)} cases"
        with placement.cluster(config.engine if run.step() < job.steps else "local"):  # One for all folds.
            train_stage(job, config, subject, material.unit, report)
            figures = material.assess(job)
        rows = run.metrics(recent=True)
        metrics = {name: value for name, value in rows[-1].items() if name not in BOOKKEEPING}
        metrics["loss"] = mean(row["loss"] for row in rows[-20:])
        about = {"init": start.label, "steps": job.steps, "validation": figures.pop("validation", None)}
        summary = run.finish(provenance(dataset) | about | {"metrics": metrics | figures})
    if figures:
        say("  ".join(f"{name} {value:.3f}" for name, value in figures.items()))
    say(f"Finished: {run.uri}")
    return summary
