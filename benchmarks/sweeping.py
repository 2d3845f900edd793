"""`orray sweep` against Ray's documented pattern: each Tune trial starts a TorchTrainer.

Its one worker runs our own fine-tuning, and so recomputes the frozen features. Both sides join one cluster,
run a trial on each CPU, and are timed from the command to its exit.
"""

import json
from functools import partial
from pathlib import Path

from benchmarks import plain_ray
from benchmarks.common import apart, flags, run
from benchmarks.rows import race

SETTINGS = {"frozen": True, "temporal.steps": 100}
LABELS = [0.5, 1]
RATES = ([0.005], [0.002, 0.005, 0.01])


def suite(bench):
    data, encoder = bench.rooms, bench.pretrained("video-small")
    with plain_ray.running() as cluster:
        for rates in bench.sizes(*RATES):
            shared = SETTINGS | {"data": data, "init": encoder, "device": "cpu"}
            trials = [
                shared | {"labels": share, "temporal.optimizer.lr": lr} for share in LABELS for lr in rates
            ]
            yield race(
                f"sweep, {len(trials)} frozen trials, against a TorchTrainer for each",
                partial(_ours, bench, encoder, rates, cluster),
                partial(_theirs, bench, trials, cluster),
                repeats=1 if bench.smoke else 2,
                check=_same_scores,
            )


def _ours(bench, encoder, rates, cluster):
    sweep = {
        "finetune": "activity-small",
        "settings": SETTINGS,
        "rows": [{"name": "pretrained", "init": encoder}],
        "labels": LABELS,
        "search": [{"setting": "temporal.optimizer.lr", "values": rates}],
    }
    Path(recipe := f"{bench.fresh()}.yaml").write_text(json.dumps(sweep))
    given = {"recipe": recipe, "data": bench.rooms, "out": bench.fresh(), "device": "cpu"}
    run("orray", "sweep", *flags(given), **cluster)
    return [trial["metrics"] for trial in json.loads(Path(given["out"], "sweep.json").read_text())["trials"]]


def _theirs(bench, trials, cluster):
    orders = [trial | {"out": bench.fresh()} for trial in trials]
    apart(_tune, orders, bench.fresh(), **cluster)
    return [json.loads(Path(order["out"], "summary.json").read_text())["metrics"] for order in orders]


def _same_scores(ours, theirs):
    if sorted(map(repr, ours)) != sorted(map(repr, theirs)):
        raise RuntimeError(f"The two sides' scores differ: {ours} and {theirs}.")


def _tune(orders, storage):
    import ray
    from ray import tune

    ray.init()
    results = tune.Tuner(
        tune.with_resources(partial(_trial, storage), {"memory": 1 << 20}),  # Leaves the CPUs to workers.
        param_space={"order": tune.grid_search(orders)},
        tune_config=tune.TuneConfig(
            max_concurrent_trials=int(ray.cluster_resources()["CPU"]),
            reuse_actors=True,
            trial_dirname_creator=lambda each: each.trial_id,
        ),
        run_config=tune.RunConfig(storage_path=storage, verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]


def _trial(storage, config):
    plain_ray.trainer(partial(_work, config["order"]), storage, Path(config["order"]["out"]).name).fit()


def _work(settings):
    import orray

    orray.finetune(**settings, engine="local")
