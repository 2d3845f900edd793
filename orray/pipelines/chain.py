"""`orray chain`: the simulator paper from its videos to its Table 1 and its timelines."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from orray import storage
from orray.config import Config, Engine, Listed, Uri, read_recipe
from orray.data.dataset import Dataset
from orray.data.playlist import STREAMS
from orray.engine.hardware import DeviceName
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.comparison import comparison_page, iou_table
from orray.pipelines import placement
from orray.pipelines.changepoints import changepoints
from orray.pipelines.hsmm import hsmm
from orray.pipelines.pretrain import pretrain
from orray.pipelines.progress import say
from orray.pipelines.report import write_report
from orray.pipelines.simulate import simulate

MODELS = {"SensorHSMM": "sensors", "UpdateGateHSMM": "learned"}  # The paper's names, and their folders.


class ChainConfig(Config):
    out: Uri
    """The folder of every stage. The same command with the same --out resumes."""
    data: Uri | None = None
    """A dataset with video, sensors and labels. Without one, each seed simulates its own trials."""
    seeds: Annotated[list[NonNegativeInt], Listed, Field(min_length=1)] = Field([0])
    """With commas between. A seed fixes the network and which trials are annotated."""
    progress: str = "frames-small"
    """The recipe of progress pretraining."""
    steps: PositiveInt | None = None
    """Its length, instead of the recipe's."""
    hsmm: str | None = None
    """The recipe of both HSMMs: hsmm-sensors, or without --data hsmm-hysteroscopy."""
    labels: PositiveFloat = Field(0.000001, le=1)
    """Share of the training trials that are annotated, at least one."""
    engine: Engine = "ray"
    device: DeviceName = "auto"
    """With auto, GPUs if there are any."""


def chain(out: storage.Location, **settings: Any) -> dict[str, list[dict[str, Any]]]:
    """Run, or resume, every stage, and write the report. Returns each HSMM's summaries, a seed each."""
    config = ChainConfig.parse(settings, {"out": out})
    placement.check_lasting(config.out)
    names = [name for name in storage.listing(config.out) if not name.startswith(".")]
    if names and not any(name.startswith("seed-") for name in names):
        raise OrrayError(f"{config.out} holds other files, such as {min(names)}. Choose a new --out.")
    recipe = config.hsmm or ("hsmm-sensors" if config.data else "hsmm-hysteroscopy")
    read_recipe(config.progress)
    if config.data:
        Dataset.open(config.data).select(STREAMS, "train")
    seeds = list(dict.fromkeys(config.seeds))
    folders = [storage.join(config.out, f"seed-{seed}") for seed in seeds]
    with placement.cluster(config.engine):
        for seed, folder in zip(seeds, folders, strict=True):
            _run_seed(config, recipe, seed, Run(folder))
    runs = {name: [storage.join(folder, own) for folder in folders] for name, own in MODELS.items()}
    summaries = {name: [Run(uri).summary() or {} for uri in uris] for name, uris in runs.items()}
    table = iou_table(summaries, seeds)
    write_report(storage.join(config.out, "report"), comparison_page(config.out, runs, seeds, table), table)
    return summaries


def _run_seed(config: ChainConfig, recipe: str, seed: int, folder: Run) -> None:
    say(f"Seed {seed}:")
    common: dict[str, Any] = {"seed": seed, "engine": config.engine}
    data = config.data or simulate("hysteroscopy", folder.path("data"), **common).uri
    sensors, learned = map(folder.path, MODELS.values())
    # First, as it takes seconds and meets most faults of the data.
    if "iou" not in hsmm(data, sensors, recipe, labels=config.labels, **common):
        raise OrrayError(f"No test case of {data} has labels, so there is nothing to compare the HSMMs on.")
    model, marks = folder.path("progress"), folder.path("changepoints")
    length = {"steps": config.steps} if config.steps else {}
    pretrain(data, model, config.progress, method="progress", device=config.device, **length, **common)
    changepoints(model, data, marks, engine=config.engine, device=config.device)
    hsmm(data, learned, recipe, labels=config.labels, observables=marks, **common)
