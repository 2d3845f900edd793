"""One trial: the run that it stands for, and how that ended."""

import traceback
from dataclasses import dataclass
from typing import Any

from orray import storage
from orray.engine.events import write_scores
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.documents import METRICS
from orray.methods.catalogue import METHODS
from orray.pipelines.finetune import run_finetune
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.pretrain import run_pretrain
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.sweeping.config import SweepConfig
from orray.pipelines.sweeping.ledger import Trial
from orray.pipelines.sweeping.search import Referee, Stopped

# Methods of the other tracks have a validation of their own.
PROBED = {f"methods.{name}.probe": 3 for name, method in METHODS.items() if method.track == "tof"}


@dataclass(frozen=True)
class Trials:
    """`recipe` holds the settings that all trials share, and `runs` the pretrained runs by name."""

    sweep: SweepConfig
    recipe: dict[str, Any]
    runs: dict[str, str]

    @property
    def features(self) -> str:
        return storage.join(self.sweep.out, "features")

    def config(self, trial: Trial) -> FinetuneConfig | PretrainConfig:
        sweep = self.sweep
        row = next(row for row in sweep.rows if row.name == trial.row)
        layers = [self.recipe, sweep.settings, row.settings, trial.settings]
        init = next((layer["init"] for layer in reversed(layers) if "init" in layer), "scratch")
        own: dict[str, Any] = {
            "data": sweep.data,
            "out": storage.join(sweep.out, trial.run),
            "device": sweep.device,
        }
        own["engine"] = sweep.engine if sweep.workers > 1 else "local"  # A lone worker is the trial itself.
        own |= {"kinetics": sweep.kinetics} if sweep.kinetics else {}
        own |= {"seed": trial.seed, "workers": sweep.workers, "init": self.runs.get(str(init), init)}
        if sweep.probe:
            return PretrainConfig.parse(PROBED, *layers, own)
        return FinetuneConfig.parse(*layers, own, {"labels": trial.labels})

    def order(self, trial: Trial) -> Order:
        """Made where the sweep was started, since paths in its recipe may be relative to there."""
        return Order(trial, self.config(trial), self.features)


@dataclass(frozen=True)
class Order:
    """All that a worker needs to run a trial."""

    trial: Trial
    config: FinetuneConfig | PretrainConfig
    features: str

    @property
    def out(self) -> str:
        return self.config.out

    def run(self) -> dict[str, Any]:
        """The fields of the trial that its end settles. A failure is one of the ways to end."""
        try:
            return self._run()
        except storage.Unavailable:
            raise  # No verdict on the trial, which resumes.
        except OrrayError as error:
            return {"status": "failed", "error": str(error)}
        except Exception as error:
            storage.write(trace := f"{self.config.out}.traceback.txt", traceback.format_exc().encode())
            return {"status": "failed", "error": f"{type(error).__name__}: {error} (see {trace})"}

    def _run(self) -> dict[str, Any]:
        trial, config = self.trial, self.config
        last_stage = config if isinstance(config, PretrainConfig) else config.last_stage
        run = Run(config.out)
        referee = Referee(trial.cutoffs, last_stage.checkpoint_every)
        notes = {"row": trial.row, "labels": trial.labels, "seed": trial.seed} | trial.settings
        try:
            for step, score in _validations(run):  # It may have been stopped just before the sweep was.
                if step != last_stage.steps and not run.summary():
                    referee(step, score)
            if isinstance(config, PretrainConfig):
                summary, scope = run_pretrain(config, referee, notes), "final"
            else:
                summary, scope = run_finetune(config, self.features, referee, notes), "test"
        except Stopped:
            history = [score for _, score in _validations(run)]
            kept_score = history[-1] if isinstance(config, PretrainConfig) else max(history)
            return {"status": "stopped", "history": history, "validation": kept_score}
        write_scores(run, {f"{scope}/{name}": value for name, value in summary["metrics"].items()})
        outcome = {"status": "done", "history": [score for _, score in _validations(run)]}
        kept = ("validation", "metrics", "by_class", "init", "labelled_cases", "labelled_frames")
        return outcome | {key: summary[key] for key in kept if key in summary}


def _validations(run: Run) -> list[tuple[int, float]]:
    rows = run.metrics()[: run.step()] if storage.exists(run.path(METRICS)) else []
    return [(int(row["step"]), row["validation"]) for row in rows if "validation" in row]
