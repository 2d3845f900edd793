"""Parameters under hmmlearn's names, which is how users give them and how they are stored."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orray.errors import OrrayError
from orray.temporal.hsmm.categorical import Categorical, by_observable
from orray.temporal.hsmm.dynamics import Dynamics
from orray.temporal.hsmm.em import Parameters
from orray.temporal.hsmm.gaussian import Gaussian
from orray.temporal.hsmm.graph import MAX_SHAPE


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise OrrayError(f"These are not the parameters of an HSMM: {rule}.")


def _are_distributions(rows: np.ndarray) -> bool:
    return bool((rows >= 0).all()) and np.allclose(rows.sum(-1), 1)


def assemble(
    startprob: ArrayLike,
    transmat: ArrayLike,
    shapes: ArrayLike,
    stay: ArrayLike,
    emissionprob: list[ArrayLike] | None = None,
    means: ArrayLike | None = None,
    covars: ArrayLike | None = None,
    temper: float = 1,
) -> Parameters:
    """Shapes (K,), (K, K), (K,), (K,), a (K, levels) for each observable, (K, D), and (1 or K, D, D)."""
    start, transitions, p = (np.array(given, float, order="C") for given in (startprob, transmat, stay))
    count, r = start.size, np.asarray(shapes)
    _require(start.shape == p.shape == r.shape == (count,), "startprob, shapes and stay must be (K,)")
    _require(transitions.shape == (count, count), "transmat must be (K, K)")
    _require(not transitions.diagonal().any(), "no activity follows itself, so transmat's diagonal must be 0")
    _require(((p > 0) & (p <= 1)).all(), "stay must be above 0 and at most 1")
    _require(np.isin(r, range(1, MAX_SHAPE + 1)).all(), f"shapes must be integers from 1 to {MAX_SHAPE}")
    tables = [np.asarray(table, float) for table in ([] if emissionprob is None else emissionprob)]
    _require(
        all(table.shape[:-1] == (count,) for table in tables), "emissionprob must be a list of (K, levels)"
    )
    _require(
        all(map(_are_distributions, [start, transitions[p < 1], *tables])),
        "startprob and the rows of transmat and emissionprob must each add up to 1",
    )
    centres = np.zeros((count, 0)) if means is None else np.asarray(means, float)
    spreads = np.zeros((1, 0, 0)) if covars is None else np.asarray(covars, float)
    _require(centres.shape[:-1] == (count,) and np.isfinite(centres).all(), "means must be (K, D)")
    shapes_allowed = [(groups, centres.shape[1], centres.shape[1]) for groups in (1, count)]
    _require(spreads.shape in shapes_allowed, "covars must be (K, D, D), or (1, D, D) if tied")
    _require((np.linalg.eigvalsh(spreads) > 0).all(), "covars must be positive definite")
    levels = np.array([table.shape[1] for table in tables], np.int64)
    return Parameters(
        Dynamics(start, transitions * (p < 1)[:, None], r.astype(np.int64), p),
        Categorical(np.hstack([centres[:, :0], *tables]), levels),
        Gaussian(centres, spreads),
        temper,
    )


def take_apart(parameters: Parameters) -> dict[str, Any]:
    """The arguments of `assemble`."""
    dynamics, categorical, gaussian = parameters.dynamics, parameters.categorical, parameters.gaussian
    return {
        "startprob": dynamics.start,
        "transmat": dynamics.transitions,
        "shapes": dynamics.shapes,
        "stay": dynamics.stay,
        "temper": parameters.temper,
        "emissionprob": by_observable(categorical.table, categorical.levels),
        "means": gaussian.means if gaussian.means.size else None,
        "covars": gaussian.covariances if gaussian.means.size else None,
    }
