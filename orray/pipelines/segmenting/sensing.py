"""The simulator paper's activity recognition: an HSMM on sensors, and on learned observables if given."""

from contextlib import nullcontext
from functools import cache

import numpy as np

from orray import storage
from orray.data.activities import UNLABELLED
from orray.data.channels import cases_with_channels, choose_channels
from orray.data.dataset import Dataset, Recording, digest
from orray.data.groups import by_case
from orray.data.readings import Readings
from orray.errors import OrrayError
from orray.pipelines import placement
from orray.pipelines.progress import say
from orray.pipelines.segmenting.cases import Case, read_case
from orray.pipelines.segmenting.observing import OBSERVER, Observer
from orray.pipelines.segmenting.results import Segmented
from orray.pipelines.segmenting.splitting import Roles, assign_roles
from orray.pipelines.segmenting.study import Study
from orray.temporal.hsmm import HSMM
from orray.temporal.hsmm.dynamics import Impossible
from orray.temporal.observables import Observables


class Sensing:
    def __init__(self, study: Study) -> None:
        config, dataset = study.config, study.dataset
        self.study, self.recordings = study, by_case(dataset.index.recordings)
        self.tables = dataset.select(("sensors",))
        usable = cases_with_channels(self.tables, config.sensors.channels)
        self.folds = assign_roles(config, dataset, usable, usable & study.intervals.keys())
        if lacking := sorted(dataset.index.cases.keys() - usable):
            say(f"Leaving out {len(lacking)} case(s) without the sensors, such as {lacking[0]!r}.")
        if config.sensors.on_change is None:
            _say_if_uneven(dataset, self.tables)
        self.name, self.observables, self.seen, self.stamp = "HSMM on sensors", None, set[str](), ""
        if config.observables:
            self.observables = learned = Observables.read(config.observables)
            _check_observables(learned, config.observables, dataset, self.folds)
            self.name, self.seen = "HSMM on sensors and learned observables", set(learned.cases)
            self.stamp = observables_stamp(learned)
            if unfilmed := sorted(usable - learned.series.keys()):
                say(f"Only sensors count in {len(unfilmed)} case(s) without video, such as {unfilmed[0]!r}.")
        self.read = cache(self._read)  # Folds share their cases.

    def _read(self, name: str, channels: tuple[str, ...]) -> Case:
        config, dataset, intervals = self.study.config, self.study.dataset, self.study.intervals.get(name, ())
        return read_case(config, dataset, self.recordings[name], intervals, channels, self.observables)

    def fit(self, roles: Roles, folder: str) -> tuple[HSMM, list[Segmented]]:
        """A fold's model, and its validation and test cases; without other folds, its training cases too."""
        study, config, graph = self.study, self.study.config, self.study.activities(roles)
        channels = choose_channels(
            [each for each in self.tables if each.case in roles.train], config.sensors.channels
        )
        cases = [self.read(name, channels) for name in roles.train]
        labels = [
            study.labels(case.name, case.time, graph)
            if case.name in roles.labelled
            else np.full(len(case.time), UNLABELLED)
            for case in cases
        ]
        if max(map(np.max, labels)) == UNLABELLED:
            raise OrrayError(
                f"No label of case {cases[0].name!r}, or of any other labelled case, falls on a step of its "
                "sensors. Check that both count seconds on one clock, or raise --rate."
            )
        observer = Observer.fit(config, channels, cases, labels)
        levels = [
            *(each.levels for each in observer.symbols),
            *(self.observables.levels if self.observables else ()),
        ]
        model = HSMM(graph, levels, rate=config.rate, **config.model.model_dump())
        table, lengths = np.vstack([observer(config, case) for case in cases]), [*map(len, labels)]
        spread = config.engine == "ray" and len(table) >= config.ray_steps
        with placement.mapper("ray", None, []) if spread else nullcontext(map) as apply:
            try:
                model.fit(table, lengths, np.concatenate(labels), apply)
            except Impossible as error:
                raise study.impossible(cases[error.trial or 0].name) from None
        observer.save(storage.join(folder, OBSERVER))
        others = [self.read(name, channels) for name in roles.val + roles.test]
        return model, [
            study.segment(model, case.name, case.time, model.evidence(observer(config, case)))
            for case in others + ([] if config.cross_validate else cases)
        ]


def observables_stamp(learned: Observables) -> str:
    return digest(learned.names, [[part.tolist() for part in each] for each in learned.series.values()])


def _say_if_uneven(dataset: Dataset, tables: list[Recording]) -> None:
    """A regular table with many outages looks the same as a log of changes."""
    for table in tables:
        if (
            not table.details.get("on_change")
            and Readings.read(dataset.uri, table, None, 0).lasting == np.inf
        ):
            say(
                f"Sensor rows come unevenly, as in case {table.case!r}, so each holds until the next. "
                "If the gaps are lost readings, give --sensors.on-change false."
            )
            return


def _check_observables(observables: Observables, uri: str, dataset: Dataset, folds: list[Roles]) -> None:
    if observables.dataset != dataset.index.unlabelled_fingerprint:
        raise OrrayError(
            f"The observables in {uri} are of another dataset. Run `orray changepoints` on this one."
        )
    if leaked := sorted({case for roles in folds for case in roles.test} & set(observables.cases)):
        fix = "Use the stored split, not --cross-validate" if folds[0].name else "Learn them without it"
        raise OrrayError(f"The model behind {uri} has seen the test case {leaked[0]!r}. {fix}.")
