"""Settings of a sweep: the table's rows and columns, and what to search in each cell."""

from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from orray.config import Config, Engine, Listed, Uri, flatten
from orray.engine.hardware import DeviceName
from orray.pipelines.sources import Source

PRETRAINED = "pretrained"
# The sweep sets these for each trial.
RESERVED = {"data", "out", "labels", "seed", "engine", "workers", "device"}


class Named(BaseModel, extra="allow", coerce_numbers_to_str=True):
    """A name, and beside it any settings of the command that it stands for."""

    name: str

    @model_validator(mode="before")
    @classmethod
    def _has_a_name(cls, given: Any) -> Any:
        if not isinstance(given, dict | Named):
            raise ValueError("write each entry as {name: NAME, SETTING: VALUE, ...}")
        return given

    @property
    def settings(self) -> dict[str, Any]:
        return flatten(self.model_extra or {})


class Dimension(Config):
    """One hyperparameter: a list of `values`, or for Optuna a range."""

    setting: str
    values: list[bool | int | float | str] = Field(default_factory=list)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False

    @model_validator(mode="after")
    def _is_a_list_or_a_range(self) -> Self:
        ranged = self.low is not None and self.high is not None and self.low < self.high
        if bool(self.values) == ranged or (self.log and (self.low or 0) <= 0):
            raise ValueError("give either values, or low below high, both above zero with log")
        return self


class SweepConfig(Config):
    data: Uri
    """The dataset."""
    out: Uri
    """The sweep's directory. The same command with the same --out resumes."""
    title: str = "Label efficiency"
    """The table's title."""
    finetune: str | None = None
    """The fine-tuning recipe that every trial starts from."""
    probe: str | None = None
    """Instead, a pretraining recipe: trials then pretrain, and are scored by the probe or by their error."""
    init: Uri | None = None
    """A run for the rows that start from 'pretrained', instead of pretraining one."""
    kinetics: Source | None = None
    """A copy of I3D's Kinetics weights, for the rows that start from them."""
    labels: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Listed, Field(min_length=1)] = Field([1.0])
    """Shares of the labels, with commas between: the table's columns."""
    seeds: Annotated[list[NonNegativeInt], Listed, Field(min_length=1)] = Field([0])
    """Seeds of each cell, with commas between."""
    only: Annotated[list[str], Listed] = Field([])
    """Rows to run, with commas between; by default all. What other rows have finished stays in the table."""
    metric: Literal["map", "accuracy", "edit", "f1", "miou", "auprc", "frame_accuracy"] | None = None
    """The test score that the table shows: mAP, mIoU or, for actions, F1 unless given."""
    searcher: Literal["grid", "optuna"] = "grid"
    """How hyperparameters are proposed."""
    samples: PositiveInt = 10
    """Trials that Optuna makes in each regime."""
    asha: bool = False
    """Stop trials that fall behind earlier ones of the same regime."""
    concurrent: PositiveInt = 2
    """With ASHA or Optuna, trials of one regime that may run at once."""
    workers: PositiveInt = 1
    """Training processes of one trial; above 1, each trial is a TorchTrainer."""
    cpus: PositiveFloat = 1
    """CPUs of a one-worker trial."""
    gpus: float = Field(0.25, gt=0, le=1)
    """The share of a GPU that a one-worker trial takes."""
    engine: Engine = "ray"
    device: DeviceName = "auto"
    """With auto, GPUs if there are any."""

    # In recipes only.
    settings: dict[str, Any] = Field(default_factory=dict)
    pretrain: list[Named] = Field(default_factory=list)
    rows: list[Named] = Field([Named(name="scratch")], min_length=1)
    search: list[Dimension] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_one_kind_of_trial(self) -> Self:
        if bool(self.finetune) == bool(self.probe):
            raise ValueError("give either finetune or probe: the recipe of every trial")
        if self.probe and self.probe.isdigit():
            raise ValueError("probe names a pretraining recipe; the number of labels is settings.probe")
        if self.probe and (self.labels != [1] or self.metric):
            raise ValueError("the probe has its own labels and metric; to change them, set settings.probe")
        return self

    @property
    def chosen_rows(self) -> list[Named]:
        return [row for row in self.rows if not self.only or row.name in self.only]

    @field_validator("search", mode="before")
    @classmethod
    def _is_a_list(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            raise ValueError("write a line '- {setting: NAME, values: [...]}' for each hyperparameter")
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        searched = [each.setting.replace("-", "_") for each in self.search]
        lists: list[list[Any]] = [[each.name for each in named] for named in (self.rows, self.pretrain)]
        lists += [self.labels, self.seeds, searched]
        for values in lists:
            if repeated := [value for value in values if values.count(value) > 1]:
                raise ValueError(f"{repeated[0]!r} is listed twice")
        given = {*flatten(self.settings), *searched, *(key for row in self.rows for key in row.settings)}
        if reserved := sorted(given & RESERVED):
            raise ValueError(f"the sweep sets {reserved[0]!r} for each trial, so rows and searches cannot")
        if any(name.startswith("methods.") for name in searched):
            raise ValueError("search a setting by its own name, such as optimizer.lr, not under methods")
        if "temporal.choose_by" in searched:
            raise ValueError("trials are compared by temporal.choose_by, so it cannot be searched")
        if any("out" in each.settings for each in self.pretrain):
            raise ValueError(
                "the sweep keeps its pretraining in its own --out; for a run elsewhere, use --init"
            )
        for first, second in combinations(self.rows, 2):
            if first.settings == second.settings:
                raise ValueError(
                    f"the rows {first.name!r} and {second.name!r} are the same; give each its init"
                )
        if self.searcher == "grid" and (ranged := [each.setting for each in self.search if not each.values]):
            raise ValueError(f"a grid needs values for {ranged[0]!r}; a range is for searcher: optuna")
        names = [row.name for row in self.rows]
        if unknown := [name for name in self.only if name not in names]:
            raise ValueError(f"there is no row {unknown[0]!r}; the rows are {', '.join(names)}")
        if self.init and not any(row.settings.get("init") == PRETRAINED for row in self.rows):
            raise ValueError(f"--init is for rows with 'init: {PRETRAINED}', and there are none")
        return self
