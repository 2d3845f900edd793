"""`orray hsmm` beside hmmlearn's HMM, leaving one group out: python -m benchmarks.hsmm_accuracy DATASET."""

import sys
import tempfile

import numpy as np
from hmmlearn.hmm import GaussianHMM
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import orray
from orray.config import read_recipe
from orray.evaluation.activity import Timeline, score_timelines
from orray.pipelines.segmenting.cases import truth
from orray.pipelines.segmenting.config import HsmmConfig
from orray.pipelines.segmenting.observing import Observer
from orray.pipelines.segmenting.sensing import Sensing
from orray.pipelines.segmenting.study import Study

ONE_TRIAL, SEEDS = 1e-6, 10


def hsmm(data, **settings):
    with tempfile.TemporaryDirectory() as out:
        return orray.hsmm(data, out, cross_validate="group", engine="local", **settings)["metrics"]


def hmm(data, **settings):
    """Shrunk LDA and a Gaussian HMM, on the very cases and observations that the HSMM gets."""
    places = {"data": data, "out": ".", "cross_validate": "group"}
    config = HsmmConfig.parse(read_recipe("hsmm-sensors"), settings, places)
    study, timelines = Study.open(config), []
    source = Sensing(study)
    channels = tuple(source.tables[0].details["channels"])
    for roles in source.folds:
        cases = {name: source.read(name, channels) for name in roles.train + roles.test}
        truths = {
            name: truth(study.intervals.get(name, ()), study.classes, cases[name].time) for name in cases
        }
        shown = [
            truths[name] if name in roles.labelled else np.full_like(truths[name], -1) for name in roles.train
        ]
        observer = Observer.fit(config, channels, [cases[name] for name in roles.train], shown)
        points, labels = (
            np.vstack([observer(config, cases[name]) for name in roles.train]),
            np.concatenate(shown),
        )
        points, labels = points[labels >= 0], labels[labels >= 0]
        lda = LinearDiscriminantAnalysis("eigen", shrinkage=0.1).fit(points, labels)
        points, states = lda.transform(points), np.searchsorted(lda.classes_, labels)
        model, counts = GaussianHMM(len(lda.classes_), "tied"), np.full((len(lda.classes_),) * 2, 0.01)
        np.add.at(counts, (states[:-1], states[1:]), 1)
        model.startprob_, model.transmat_ = lda.priors_, counts / counts.sum(1, keepdims=True)
        model.means_, model.covars_ = lda.transform(lda.means_), np.eye(points.shape[1])
        for name in roles.test:
            path = lda.classes_[model.predict(lda.transform(observer(config, cases[name])))]
            timelines.append(Timeline(name, cases[name].time, truths[name], np.eye(len(study.classes))[path]))
    return score_timelines(timelines, study.classes)["metrics"]


def main(data):
    regimes = {
        "all labels": [{}],
        "one trial": [{"labels": ONE_TRIAL, "seed": seed} for seed in range(SEEDS)],
    }
    for regime, runs in regimes.items():
        for model in (hsmm, hmm):
            metrics = [model(data, **settings) for settings in runs]
            for name in ("accuracy", "edit", "f1"):
                values = 100 * np.array([each[name] for each in metrics])
                print(f"{regime}, {model.__name__}, {name}: {values.mean():.1f}", values.round(1), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
