"""Where a model of tracked people starts: from chance, or from a run on such people."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import torch

from orray import storage
from orray.config import flatten
from orray.data.body import Body
from orray.data.clip_source import ClipSource
from orray.data.dataset import Dataset, Recording
from orray.data.regimes import Fold
from orray.engine.feed import to_device
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.documents import CONFIG
from orray.methods.base import Method, Setting
from orray.models.motion import MotionEncoder, stored_body
from orray.models.weights import Weights, weights_digest
from orray.pipelines.sources import run_weights
from orray.pipelines.start import ancestry, learns_from_tracks, single_model
from orray.pipelines.training import RunConfig


@dataclass(frozen=True)
class MotionStart:
    """`label` is for tables, and `cases` are those that the `weights` have seen."""

    config: RunConfig
    body: Body
    weights: Weights = field(default_factory=dict)
    label: str = "scratch"
    cases: tuple[str, ...] = ()

    @property
    def stamp(self) -> str:
        """What a run records, so that it never resumes from other weights. The seed fixes random ones."""
        return weights_digest(self._build().members) if self.weights else ""

    def encoder(self, source: ClipSource) -> MotionEncoder:
        """With these weights, or else with random ones and the statistics of the `source`."""
        encoder = self._build()
        if not self.weights:
            encoder.embedding.fit(to_device(source.examples(), torch.device("cpu")))
        return encoder

    def _build(self) -> MotionEncoder:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.config.seed)
            encoder = MotionEncoder(self.config.network, self.body, self.config.body.frames)
        if self.weights:
            encoder.load_state_dict(
                {name.removeprefix("encoder."): each for name, each in self.weights.items()}
            )
        return encoder


def built_on(encoder: MotionEncoder, method: Callable[[MotionEncoder], Method], _: Setting) -> Method:
    """For a job's `build`. The copy leaves the job's own weights as they start."""
    return method(deepcopy(encoder))


def shaping(config: RunConfig) -> dict[str, object]:
    """The dotted settings on which two runs must agree to share weights."""
    body = config.body.model_dump(include={"joints", "poses", "without", "frames"})
    return flatten({"body": body, "network": config.network.model_dump()})


def find_motion_start(
    config: RunConfig, dataset: Dataset, recordings: Sequence[Recording], folds: Sequence[Fold] = ()
) -> MotionStart:
    if config.init == "scratch":
        return MotionStart(config, Body.choose(config.body, dataset, recordings))
    run = Run(config.init)
    if not storage.exists(run.path(CONFIG)) or not learns_from_tracks(settings := single_model(run)):
        raise OrrayError(
            f"--init {run.uri} is not a run on tracked people. "
            "Make one with `orray pretrain --recipe mesh-pretrain`."
        )
    if flags := [
        f"--{key} {_typed(settings[key])}" for key, own in shaping(config).items() if settings[key] != own
    ]:
        raise OrrayError(f"The network of {run.uri} is another one. To match it, use {' '.join(flags)}.")
    weights = run_weights(run)
    body = stored_body(weights)
    body.check(dataset, recordings)
    return MotionStart(config, body, weights, *ancestry(run, dataset, folds))


def _typed(value: object) -> str:
    return (",".join(value) or "none") if isinstance(value, list) else str(value)
