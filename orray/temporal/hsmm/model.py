"""The hidden semi-Markov model of the simulator paper's section 6.1, with hmmlearn's interface."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from orray import storage
from orray.errors import OrrayError, check_version
from orray.temporal.hsmm import em
from orray.temporal.hsmm.dynamics import Dynamics
from orray.temporal.hsmm.graph import TaskGraph
from orray.temporal.hsmm.inputs import as_table, as_trials, centred, spans
from orray.temporal.hsmm.online import OnlineFilter
from orray.temporal.hsmm.settings import Settings
from orray.temporal.hsmm.start import begin
from orray.temporal.hsmm.stored import assemble, take_apart

FORMAT_VERSION = 1
LEAST_PROBABILITY = 1e-6  # A classifier's "never" must not make every allowed sequence impossible.


class HSMM:
    """`activities` is their number, their names, or a task graph, whose seconds have `rate` steps each.
    `n_components` is hmmlearn's name for their number.

    Observations `X` (T, F) are trials end to end, `lengths` long. The first columns are categorical, with
    as many `levels` each, and the rest Gaussian. By default all are categorical if `X` holds integers, and
    none otherwise. NaN and unknown symbols are missing. `labels` (T,) are activities, or -1 where unknown.
    """

    def __init__(
        self,
        activities: int | Sequence[str] | TaskGraph | storage.Location | None = None,
        levels: Sequence[int] | None = None,
        *,
        n_components: int | None = None,
        rate: float = 1,
        random_state: int | None = 0,
        **settings: Any,
    ) -> None:
        if len(given := [each for each in (activities, n_components) if each is not None]) != 1:
            raise OrrayError("Give either the activities or their number, n_components.")
        self.graph, self.settings = TaskGraph.of(given[0]), Settings.parse(settings)
        self.levels, self.rate, self.random_state = levels, float(rate), random_state
        self.history_: list[float] = []  # The objective before each iteration of EM.
        self._parameters: em.Parameters | None = None

    @classmethod
    def from_parameters(cls, startprob: ArrayLike, *more: Any, **named: Any) -> Self:
        """A model with the parameters of `stored.assemble`."""
        parameters = assemble(startprob, *more, **named)
        model = cls(len(parameters.dynamics.start), temper=parameters.temper)
        model._parameters = parameters
        return model

    def __getattr__(self, name: str) -> Any:
        """After `fit`: startprob_, transmat_, shapes_, stay_, emissionprob_, means_, covars_ and temper_."""
        parts = take_apart(parameters) if (parameters := vars(self).get("_parameters")) else {}
        if name.endswith("_") and name[:-1] in parts:
            return parts[name[:-1]]
        raise AttributeError(f"This HSMM has no {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        # In hmmlearn these would take effect.
        if name in (*Settings.model_fields, "n_components"):
            raise OrrayError(f"{name} cannot be set. Give it as a keyword of `HSMM`.")
        if name.endswith("_") and name != "history_":
            raise OrrayError(f"{name} cannot be set. Make a model with `HSMM.from_parameters`.")
        super().__setattr__(name, value)

    @property
    def parameters(self) -> em.Parameters:
        if self._parameters is None:
            raise OrrayError("This HSMM has no parameters yet. Call `fit` first.")
        return self._parameters

    @property
    def dynamics(self) -> Dynamics:
        return self.parameters.dynamics

    def fit(
        self,
        X: ArrayLike | None,
        lengths: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        spread: em.Map = map,
    ) -> Self:
        """Start afresh from the labels and the graph, then run EM, with `spread` as the map over trials.

        Without `X`, this learns transitions and durations from `labels`, which is all that `smooth` needs.
        """
        table, settings = as_table(np.empty((np.asarray(labels).size, 0)) if X is None else X), self.settings
        found = table.max(0).clip(0) + np.int64(1) if table.dtype.kind != "f" else ()
        if self.levels is None and len(found) and table.min() < -1:
            raise OrrayError(
                f"Integers are symbols, from 0 up or -1 for none, and X holds {table.min()}. "
                "Give measurements as floats."
            )
        levels = np.array(found if self.levels is None else self.levels, np.int64)
        if levels.ndim != 1 or (levels < 1).any():
            raise OrrayError(
                f"The levels must be a positive number for each categorical column, not {levels}."
            )
        trials = [
            trial if trial.labels.max() >= 0 else trial._replace(weight=settings.unlabelled_weight)
            for trial in as_trials(table, lengths, labels, levels, self.graph.closing())
        ]
        trials, centre = centred(trials)
        random, history = np.random.default_rng(self.random_state), []
        parameters, prior = begin(self.graph, levels, trials, settings, self.rate, random)
        for _ in range(settings.n_iter):
            objective, parameters = em.step(
                parameters, trials, prior, settings.covariance_type == "diag", spread
            )
            history.append(objective)
            if len(history) > 1 and abs(objective - history[-2]) < settings.tol * len(table):
                break
        gaussian = replace(parameters.gaussian, means=parameters.gaussian.means + centre)
        self._parameters, self.history_ = replace(parameters, gaussian=gaussian), history
        return self

    def _evidence(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        whole: bool = True,
    ) -> Iterator[np.ndarray]:
        table, levels = as_table(X), self.parameters.categorical.levels
        if table.shape[1] != (width := len(levels) + self.parameters.gaussian.means.shape[1]):
            raise OrrayError(f"This HSMM has {width} observable(s), but the data has {table.shape[1]}.")
        closing = self.graph.closing() if whole else np.zeros(len(self.graph.names))
        return map(self.parameters.evidence, as_trials(table, lengths, labels, levels, closing))

    def evidence(self, X: ArrayLike) -> np.ndarray:
        """Of one trial: log P(each step's observation | each activity) as (T, K), times `temper`."""
        return next(self._evidence(X))

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None, labels: ArrayLike | None = None) -> float:
        """log P(X), or log P(X, labels)."""
        return sum(map(self.dynamics.likelihood, self._evidence(X, lengths, labels)))

    def predict_proba(
        self, X: ArrayLike, lengths: ArrayLike | None = None, labels: ArrayLike | None = None
    ) -> np.ndarray:
        """P(activity at t | the whole trial): (T, K)."""
        return np.concatenate([self.dynamics.expect(each)[1] for each in self._evidence(X, lengths, labels)])

    def decode(
        self, X: ArrayLike, lengths: ArrayLike | None = None, labels: ArrayLike | None = None
    ) -> tuple[float, np.ndarray]:
        """log P(X, activities) for the most probable activities (T,), and those."""
        scores, paths = zip(*map(self.dynamics.decode, self._evidence(X, lengths, labels)), strict=True)
        return sum(scores), np.concatenate(paths)

    def predict(
        self, X: ArrayLike, lengths: ArrayLike | None = None, labels: ArrayLike | None = None
    ) -> np.ndarray:
        return self.decode(X, lengths, labels)[1]

    def filter(self, X: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """P(activity at t | the trial up to t): (T, K)."""
        return np.concatenate([*map(self.dynamics.filter, self._evidence(X, lengths, whole=False))])

    def online(self) -> OnlineFilter:
        """`filter` for a trial that arrives step by step."""
        return OnlineFilter(self.dynamics, lambda row: next(self._evidence(row, whole=False)))

    def classifier_evidence(self, probabilities: ArrayLike) -> np.ndarray:
        """`evidence` from a classifier's probabilities (T, K)."""
        table = as_table(probabilities)
        if table.shape[1] != len(self.graph.names) or not (table >= 0).all():
            raise OrrayError(f"Give probabilities (steps, {len(self.graph.names)}): no logits, and no NaN.")
        evidence = self.parameters.temper * np.log(table.clip(LEAST_PROBABILITY), dtype=float, order="C")
        evidence[-1] += self.graph.closing()
        return evidence

    def smooth(self, probabilities: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """The best activities (T,), with a classifier's probabilities (T, K) in place of the emissions."""
        table = as_table(probabilities)
        trials = (self.classifier_evidence(table[span]) for span in spans(len(table), lengths))
        return np.concatenate([self.dynamics.decode(evidence)[1] for evidence in trials])

    @cached_property
    def _sampler(self) -> np.random.Generator:
        return np.random.default_rng(self.random_state)

    def sample(self, n_samples: int = 1, random_state: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Observations (T, F) and activities (T,) of one trial, which is new at each call unless seeded."""
        random = self._sampler if random_state is None else np.random.default_rng(random_state)
        path = self.dynamics.sample(n_samples, random)
        symbols, values = (
            each.sample(path, random) for each in (self.parameters.categorical, self.parameters.gaussian)
        )
        return np.hstack([symbols, values]) if values.size else symbols, path

    def save(self, location: storage.Location) -> None:
        document = {
            "format_version": FORMAT_VERSION,
            "graph": self.graph.model_dump(exclude_none=True),
            "settings": self.settings.model_dump() | {"rate": self.rate},
            "parameters": take_apart(self.parameters),
        }
        storage.write(storage.resolve(location), json.dumps(document, default=np.ndarray.tolist).encode())

    @classmethod
    def load(cls, location: storage.Location) -> Self:
        try:
            document = json.loads(storage.read(uri := storage.resolve(location)))
            check_version(uri, document["format_version"], FORMAT_VERSION)
            model = cls(TaskGraph.parse(document["graph"]), **document["settings"])
            model._parameters = assemble(**document["parameters"])
        except (ValueError, KeyError, TypeError) as error:
            raise OrrayError(f"{uri} is damaged, or is not a stored HSMM.") from error
        model.levels = model._parameters.categorical.levels.tolist()
        return model
