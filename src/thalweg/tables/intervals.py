"""The range in which a row's true value lies with a given chance, as learnt from held-out errors."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from thalweg.tables.encoder import Features


class Interval(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray


@dataclass(eq=False)
class NoiseCurve:
    """What one feature, or the prediction, adds to the logarithm of the errors' size."""

    feature: int | None  # its position; None for the prediction
    knots: np.ndarray  # with straight lines between them, and flat beyond
    values: np.ndarray
    missing: float  # the value for NaN

    def at(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), self.missing, np.interp(x, self.knots, self.values))


@dataclass(eq=False)
class Noise:
    """A row's error is its `size` times a draw from a distribution that the held-out rows have shown.

    The shape of that distribution may change with the prediction, as that of counts does. So the rows are
    in groups by their prediction, and `quantiles` has a row for each group and a column for each of `shares`.
    """

    curves: list[NoiseCurve]
    log: bool  # whether the curve of the prediction takes its logarithm
    centres: np.ndarray  # each group's median prediction
    shares: np.ndarray
    quantiles: np.ndarray
    non_negative: bool  # whether all targets were
    zeros: bool  # whether they were, and some were 0
    whole: bool  # whether all were whole numbers

    def size(self, features: Features, predictions: np.ndarray) -> np.ndarray:
        logarithm = np.zeros(len(predictions))
        for curve in self.curves:
            logarithm += curve.at(noise_input(features, predictions, curve.feature, self.log))
        return np.exp(logarithm)

    def check(self, level: float) -> None:
        """Refuse a level that is no chance, or that lies further out than the held-out errors reach."""
        if not 0 < level < 1:
            raise ValueError(f"an interval's level must lie between 0 and 1, such as 0.9; not {level}.")
        if level > (highest := 1 - 2 * self.shares[0] + 1e-9):
            raise ValueError(
                f"this model has too few held-out rows for an interval at level {level}. The highest that "
                f"they support is {math.floor(1000 * highest) / 1000}."
            )

    def interval(self, features: Features, predictions: np.ndarray, level: float) -> Interval:
        """The true value lies below `lower` about as often as above `upper`, unless `lower` is 0."""
        self.check(level)
        size = self.size(features, predictions)

        def quantile(share: float) -> np.ndarray:
            of_groups = [np.interp(ndtri(share), ndtri(self.shares), own) for own in self.quantiles]
            bound = predictions + size * np.interp(predictions, self.centres, of_groups)
            return np.maximum(bound, 0.0) if self.non_negative else bound

        lower, upper = quantile((1 - level) / 2), quantile((1 + level) / 2)
        if self.zeros:  # nothing lies below a range that starts at 0, so all that it misses may lie above
            upper = np.where(lower <= 0, quantile(level), upper)
        if not self.whole:
            return Interval(lower, upper)
        median = np.round(quantile(0.5))  # so that no range is empty
        return Interval(np.minimum(np.ceil(lower), median) + 0.0, np.maximum(np.floor(upper), median) + 0.0)


def noise_input(features: Features, predictions: np.ndarray, feature: int | None, log: bool) -> np.ndarray:
    """The values that a `NoiseCurve` of this feature takes."""
    if feature is None:
        return np.log(np.maximum(predictions, np.finfo(float).tiny)) if log else predictions
    column = features[:, [feature]]
    return (column.toarray() if isinstance(column, sparse.csr_array) else column)[:, 0]
