"""Weighted means and variances of columns, which can be added over partitions without losing digits."""

from dataclasses import dataclass

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.estimators.training import check_values
from thalweg.matrices import Matrix, dense_matrix

_CANCELS = (
    1e-4  # a variance below this share of the mean square is measured again, from a value of the column
)


@dataclass(frozen=True)
class Moments:
    """A constant column has exactly its value as the mean, and exactly 0 as the variance."""

    total: float
    mean: Array
    variance: Array

    @classmethod
    def of(cls, X: Matrix, weights: Array, names: Array | None = None) -> "Moments":
        total = float(weights.sum())
        shares = weights[:, None] / (total or 1.0)
        mean, square = (moment[:, 0] for moment in X.moments(shares))
        check_values(X, square, names)
        variance = square - mean * mean
        if len(far := np.flatnonzero(variance < _CANCELS * square)):
            values = X.columns(far).dense()
            origin = values[weights.argmax()]
            drift, square = (moment[:, 0] for moment in dense_matrix(values).shifted(origin).moments(shares))
            mean[far], variance[far] = origin + drift, np.maximum(square - drift * drift, 0.0)
        return cls(total, mean, variance)

    def __add__(self, other: "Moments") -> "Moments":
        total = self.total + other.total
        share, step = other.total / (total or 1.0), other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * step * step
        return Moments(total, self.mean + share * step, variance)

    def stand_ins(self) -> Array:
        """Two rows that, with equal weights, have these moments."""
        return self.mean + np.sqrt(self.variance) * [[-1.0], [1.0]]
