"""`orray hsmm`: learn activities from a few labelled trials and many unlabelled ones, and segment them."""

from statistics import mean
from typing import Any

from orray import storage
from orray.config import read_recipe
from orray.data.dataset import digest
from orray.engine.run import Run
from orray.errors import OrrayError
from orray.evaluation.activity import PREDICTIONS, write_timelines
from orray.evaluation.text import score_line
from orray.pipelines import placement
from orray.pipelines.progress import say
from orray.pipelines.provenance import provenance
from orray.pipelines.segmenting.config import HsmmConfig
from orray.pipelines.segmenting.results import Segmented, score, write_segments
from orray.pipelines.segmenting.sensing import Sensing
from orray.pipelines.segmenting.smoothing import Smoothing
from orray.pipelines.segmenting.study import Study

MODEL, SEGMENTS = "hsmm.json", "segments.csv"
# These files may move, as the run knows them by their content.
FREE = ("ray_steps", "graph", "observables", "smooth")


def hsmm(
    data: storage.Location, out: storage.Location, recipe: storage.Location = "hsmm-sensors", **settings: Any
) -> dict[str, Any]:
    """Fit, segment and score, unless that is done, and return the run's summary."""
    config = HsmmConfig.parse(read_recipe(recipe), settings, {"data": data, "out": out})
    placement.check_lasting(config.out)
    study, run = Study.open(config), Run(config.out)
    source = Smoothing(study, config.smooth) if config.smooth else Sensing(study)
    seen = source.seen.union(*(roles.train for roles in source.folds))
    stamp = digest(source.stamp, study.graph and study.graph.model_dump())
    if run.summary() and run.origin()["start"] != stamp:
        raise OrrayError(f"{run.uri} was made from another graph, observables or run. Choose a new --out.")
    with run.claim(
        config.model_dump(mode="json"), study.dataset.index.fingerprint, sorted(seen), stamp, FREE
    ):
        summary = run.summary() or run.finish(_segment(study, source, run))
    if "task" in summary:
        say(score_line(summary))
    else:
        say(f"No test case has labels, so nothing is scored. The activities are in {SEGMENTS}.")
    say(f"Finished: {config.out}")
    return summary


def _segment(study: Study, source: Sensing | Smoothing, run: Run) -> dict[str, Any]:
    config, classes = study.config, study.classes
    shown, tested, validated = list[Segmented](), list[Segmented](), list[Segmented]()
    for number, roles in enumerate(source.folds):
        held = (
            f"Fold {number + 1} of {len(source.folds)}, testing on group {roles.name}: " if roles.name else ""
        )
        say(f"{held}{len(roles.labelled)} labelled and {len(roles.unlabelled)} unlabelled case(s).")
        folder = run.path(f"folds/{number}") if config.cross_validate else run.uri
        model, cases = source.fit(roles, folder)
        model.save(storage.join(folder, MODEL))
        shown += [case for case in cases if case.name in roles.test or not config.cross_validate]
        tested += [case for case in cases if case.name in roles.test and case.is_annotated]
        validated += [case for case in cases if case.name in roles.val and case.is_annotated]
    write_segments(run.path(SEGMENTS), sorted(shown, key=lambda case: case.name), classes)
    validation = score(validated, classes) if validated else None
    summary = provenance(study.dataset) | {
        "labelled_cases": round(mean(len(roles.labelled) for roles in source.folds)),
        "labelled": {roles.name: list(roles.labelled) for roles in source.folds},
        "validation": validation and validation["metrics"]["accuracy"],
        "validation_scores": validation and {key: validation[key] for key in ("metrics", "iou")},
    }
    if not tested:
        return summary | {"metrics": {}}
    share = max(config.labels, round(1 / source.folds[0].annotated, 3))
    write_timelines(run.path(PREDICTIONS), [case.decided for case in tested], classes)
    return summary | {"task": "activity", "init": source.name, "labels": share} | score(tested, classes)
