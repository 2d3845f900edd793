"""Settings of a fine-tuning run, and what a task is told about one fold of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orray.data.dataset import Dataset
from orray.data.regimes import VAL_SHARE, Fold
from orray.engine.job import LoopConfig
from orray.engine.loop import Report
from orray.engine.run import Run
from orray.methods.actions import ActionConfig
from orray.pipelines.finetuning.temporal_config import TemporalConfig
from orray.pipelines.training import RunConfig

IMAGES: tuple[Literal["intensity", "depth"], ...] = ("intensity", "depth")
Inputs = Annotated[
    tuple[Literal["intensity", "depth", "video", "sensors"], ...],
    BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value),
    Field(min_length=1),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
]


class FinetuneConfig(RunConfig):
    task: Literal["activity", "segmentation", "action"] = "activity"
    """What to learn: a label for each instant, a class for each pixel, or what tracked people do."""
    inputs: Inputs = IMAGES
    """Streams to use, with commas between: intensity, depth, video, sensors. Actions take --body.*."""
    frozen: bool = False
    """Keep the encoder's weights as they start."""
    labels: float = Field(1, gt=0, le=1)
    """Share of the training labels to use: of cases for activities and actions, of frames for masks."""
    cross_validate: Literal["group"] | None = None
    """With group, test on each group in turn instead of on the stored split."""
    validation: float = Field(VAL_SHARE, ge=0, lt=0.5)
    """Share of the training cases to validate on instead, where the dataset has none for that."""
    train: LoopConfig = LoopConfig()
    temporal: TemporalConfig = TemporalConfig()
    action: ActionConfig = ActionConfig()

    @model_validator(mode="after")
    def _takes_its_inputs(self) -> Self:
        if self.task == "action" and self.inputs != IMAGES:
            raise ValueError("the inputs of an action model are chosen by --body.joints and --body.poses")
        return self

    @property
    def image_inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name != "sensors" and self.task != "action")

    @property
    def last_stage(self) -> LoopConfig:
        return self.temporal if self.task == "activity" else self.train

    @property
    def channels(self) -> int:
        return 3 if "video" in self.inputs else int(bool(self.image_inputs))


@dataclass(frozen=True)
class Assignment:
    """One fold's work. The task's last stage trains in `run` and tells `report` of its validations.

    `features` is the folder for frozen features, which folds and the trials of a sweep share.
    """

    config: FinetuneConfig
    dataset: Dataset
    fold: Fold
    run: Run
    features: str
    report: Report | None = None


def across_folds(outcomes: Sequence[Any], labelled: str = "labelled_cases") -> dict[str, Any]:
    """The means of the outcomes' `validation` scores, and of their field that counts what was `labelled`."""
    validations = [outcome.validation for outcome in outcomes if outcome.validation is not None]
    return {
        "validation": mean(validations) if validations else None,
        labelled: round(mean(getattr(outcome, labelled) for outcome in outcomes)),
    }
