"""Link functions: how a model's score relates to the mean that it predicts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thalweg._runtime.arrays import Array


@dataclass(frozen=True)
class Link:
    """The link function of a generalised linear model, and its inverse.

    Parameters
    ----------
    score : callable
        The link itself: the score at which the model predicts a given mean.
    mean : callable
        Its inverse: the mean that the model predicts at a given score.
    """

    score: Callable[[Array], Array]
    mean: Callable[[Array], Array]

    @property
    def mean_range(self) -> tuple[float, float]:
        """The bounds on what the model can predict."""
        low, high = np.sort(self.mean(np.array([-np.inf, np.inf])))
        return float(low), float(high)


def _identity(values: Array) -> Array:
    return values


def _logit(probability: Array) -> Array:
    return np.log(probability) - np.log1p(-probability)


def _expit(score: Array) -> Array:
    return np.exp(-np.logaddexp(0.0, -score))


IDENTITY_LINK = Link(score=_identity, mean=_identity)
LOG_LINK = Link(score=np.log, mean=np.exp)
LOGIT_LINK = Link(score=_logit, mean=_expit)
