"""`orray sweep`: fine-tune over initialisation, labels, seed and hyperparameters, and report the table."""

import errno
import os
from typing import Any, cast

from orray import storage
from orray.config import read_recipe
from orray.data.dataset import Dataset, digest
from orray.engine.run import Run
from orray.errors import Lost, OrrayError
from orray.pipelines import placement
from orray.pipelines.finetune import prepare
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.finetuning.features import precompute
from orray.pipelines.pretrain import run_pretrain
from orray.pipelines.pretrain_config import PretrainConfig
from orray.pipelines.progress import say
from orray.pipelines.report import report
from orray.pipelines.start import Start
from orray.pipelines.sweeping.checks import check_sweep
from orray.pipelines.sweeping.config import PRETRAINED, SweepConfig
from orray.pipelines.sweeping.ledger import Ledger
from orray.pipelines.sweeping.trials import Trials

GROWING = ("title", "labels", "seeds", "only")  # Changing these adds or drops trials, and alters none.


def sweep(
    data: storage.Location, out: storage.Location, recipe: storage.Location = "table1-small", **settings: Any
) -> dict[str, Any]:
    """Run, or resume, every trial, write the report, and return the content of sweep.json."""
    config = SweepConfig.parse(read_recipe(recipe), settings, {"data": data, "out": out})
    placement.check_lasting(config.out)
    dataset, pretraining = Dataset.open(config.data), _pretraining(config)
    runs = {name: each.out for name, each in pretraining.items()} | (
        {PRETRAINED: config.init} if config.init else {}
    )
    trials = Trials(config, read_recipe(config.finetune or str(config.probe)), runs)
    checked = check_sweep(trials, dataset, pretraining)
    # The shared recipe is recorded too, as editing it would change the trials that are yet to run.
    recorded = config.model_dump(mode="json", exclude={"cpus", "gpus"}) | {"recipe": trials.recipe}
    with Run(config.out).claim(recorded, dataset.index.fingerprint, free=GROWING):
        ledger = Ledger(config, checked.task, checked.metric, dataset.simulated, checked.starts)
        if ledger.waiting:
            with placement.cluster(config.engine):
                for each in checked.pretraining:
                    _pretrain(each, trials, ledger)
                _share_features(trials, dataset, ledger)
                _run_trials(trials, ledger)
    report(config.out)
    for trial in ledger.trials:
        if os.strerror(errno.ENOSPC) in (trial.error or ""):  # No verdict on the trial: the table is short.
            raise OrrayError(trial.error)
    if all(trial.status == "failed" for trial in ledger.trials):
        raise OrrayError(f"Every trial failed. The first said: {ledger.trials[0].error}")
    return ledger.document()


def _pretraining(config: SweepConfig) -> dict[str, PretrainConfig]:
    """The runs that the sweep makes before its trials, by the name that rows give as their `init`."""
    runs = {}
    for each in config.pretrain:
        if not (config.init and each.name == PRETRAINED):
            settings, out = each.settings, storage.join(config.out, f"pretrained/{digest(each.name)[:8]}")
            shared = {"data": config.data, "out": out, "engine": config.engine, "device": config.device}
            recipe = read_recipe(settings.pop("recipe", "frames-small"))
            runs[each.name] = PretrainConfig.parse(recipe, shared, settings)
    return runs


def _pretrain(config: PretrainConfig, trials: Trials, ledger: Ledger) -> None:
    """If it fails by its own fault, so do the trials that start from it, and the others go on."""
    try:
        run_pretrain(config)
    except Lost, storage.Superseded, storage.Unavailable:
        raise
    except OrrayError as error:
        for trial in ledger.waiting:
            if trials.config(trial).init == config.out:
                ledger.record(trial, {"status": "failed", "error": f"Its pretraining failed: {error}"})


def _share_features(trials: Trials, dataset: Dataset, ledger: Ledger) -> None:
    """Run each frozen encoder over the videos once, on the whole cluster, rather than in every trial."""
    configs: dict[tuple[str, int], FinetuneConfig | PretrainConfig] = {}
    for trial in ledger.waiting:
        if (trial.row, trial.seed) not in configs:
            configs[trial.row, trial.seed] = trials.config(trial).model_copy(
                update={"engine": trials.sweep.engine}
            )
    for config in configs.values():
        if isinstance(config, FinetuneConfig) and config.frozen and config.task == "activity":
            precompute(config, dataset, cast(Start, prepare(config, dataset)[1]), trials.features)


def _run_trials(trials: Trials, ledger: Ledger) -> None:
    config = trials.sweep
    if not ledger.waiting:
        return
    say(f"{len(ledger.waiting)} trials to run. Watch them with: tensorboard --logdir {config.out}")
    if config.engine == "local":
        while trial := ledger.take():
            ledger.record(trial, trials.order(trial).run())
        return
    from orray.cluster import nodes, tuner

    nodes.check_shared(config.out, [Dataset.index_uri(config.data)])
    tuner.tune(
        trials.order,
        ledger,
        config.out,
        tuner.trial_size(config.workers, config.cpus, config.gpus, config.device),
    )
    if any(trial.status == "pending" for trial in ledger.trials):
        raise KeyboardInterrupt  # Tune takes Ctrl-C as a request to return.
