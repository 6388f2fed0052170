"""Weighted means and standard deviations of a matrix's columns, found without losing digits."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.moments import Moments
from thalweg.estimators.training import check_values
from thalweg.matrices import Matrix, dense_matrix

_CANCELS = 1e-4  # a variance below this share of the mean square is measured again, about one of the values


def moments_of_columns(X: Matrix, weights: Array, names: Array | None = None) -> Moments[Array]:
    """The moments of each column. A constant one has exactly its value as the mean, and a `std` of 0."""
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
    return Moments(total, mean, np.sqrt(variance))


def two_rows_with(moments: Moments[Array]) -> Array:
    """Two rows that, with equal weights, have these moments."""
    return moments.mean + moments.std * [[-1.0], [1.0]]
