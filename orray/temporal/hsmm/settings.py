"""How an HSMM is fitted."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from orray.config import Config
from orray.temporal.hsmm.graph import MAX_SHAPE


class Settings(Config):
    n_iter: NonNegativeInt = 20
    """The most EM iterations. With 0, the model stays as the labels and the graph start it."""
    tol: NonNegativeFloat = 1e-5
    """EM stops once its objective gains less than this for each step of data."""
    shape: int | None = Field(None, ge=1, le=MAX_SHAPE)
    """The r of durations for which the graph gives none. By default, from the spread of labelled ones."""
    concentration: PositiveFloat = 1
    """The Dirichlet prior of each activity's categorical observables, in imagined steps."""
    covariance_type: Literal["tied", "full", "diag"] = "tied"
    """Gaussians share one covariance matrix, or have one for each activity, or a diagonal one each."""
    shrinkage: PositiveFloat = 0.01
    """The prior on covariances: imagined steps of uncorrelated noise, as a share of the real steps."""
    same_units: bool = False
    """Whether that noise is as large in every Gaussian observable, rather than in proportion to each."""
    temper: Annotated[float, Field(gt=0, le=1)] | Literal["auto"] = 1.0
    """The power of each step's emission probability; auto lowers it as far as steps repeat each other."""
    unlabelled_weight: float = Field(1, gt=0, le=1)
    """What a trial without any label counts for in EM."""
