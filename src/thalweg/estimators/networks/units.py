"""The coordinates in which a network is trained, and the way back to the user's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each, fold
from thalweg.estimators.training import Targets, check_values
from thalweg.matrices import Dense, Matrix, as_matrix, column_shifts, dense_matrix
from thalweg.objectives.network import Layer, tiles

_SPARSE_DENSITY = 0.1  # above this, float32 BLAS beats sparse products
_CONSTANT = 1e-12  # of the mean square; a smaller variance is rounding


@dataclass(frozen=True)
class ScaledColumns:
    """The network sees (x − centres) / scales."""

    X: Array
    centres: Array
    scales: Array
    energy: float  # the mean of a row's squared length in `X`

    def restore(self, layer: Layer) -> Layer:
        """The first layer, for the user's columns."""
        coefficients = layer[0] / self.scales[:, None]
        return coefficients, layer[1] - self.centres @ coefficients


def _moments(matrix: Matrix, shares: Array) -> Array:
    """Each column's mean and mean square."""
    total = np.zeros((2, matrix.shape[1], 1))
    fold(
        lambda span: matrix.rows(span).moments(shares[span, None]),
        tiles(len(shares), matrix.shape[1:]) if matrix.is_dense else [slice(None)],
        lambda part: np.add(total, part, out=total),  # type: ignore[arg-type]
    )
    return total[:, :, 0]


def _stored(X: Any) -> Matrix:
    if not scipy.sparse.issparse(X):
        return dense_matrix(X)
    matrix = as_matrix(X)
    if matrix.is_sparse and matrix.as_sparse().nnz > _SPARSE_DENSITY * X.shape[0] * X.shape[1]:
        return Dense(matrix.dense())
    return matrix


def raw_columns(X: Any, shares: Array, names: Array | None) -> ScaledColumns:
    matrix = _stored(X)
    squares = _moments(matrix, shares)[1]
    check_values(matrix, squares, names)
    values = matrix.as_sparse().to_scipy().astype(np.float64) if matrix.is_sparse else matrix.dense()
    return ScaledColumns(values, np.zeros_like(squares), np.ones_like(squares), squares.sum())


def standard_columns(X: Any, shares: Array, alpha: float, names: Array | None) -> ScaledColumns:
    """A float32 copy of X, centred and scaled.

    The variance is taken over a column's non-zeros: a rare indicator would otherwise drown the others
    wherever it occurs. Adding `alpha` keeps the penalty on a tiny column from becoming stiff.
    """
    matrix = _stored(X)
    weighted = matrix if shares.all() else matrix.rows(np.flatnonzero(shares))
    shifts = column_shifts(weighted)
    means, squares = _moments(matrix.shifted(shifts) if shifts.any() else matrix, shares)
    check_values(matrix, squares, names)
    variances = squares - means**2
    varies = variances > _CONSTANT * squares
    if matrix.is_sparse:
        rows = matrix.as_sparse().to_scipy()
        filled = shares @ (rows != 0)
    else:
        values, parts = matrix.as_dense().values, tiles(len(shares), matrix.shape[1:])
        filled = sum(each(lambda span: shares[span].astype("f") @ (values[span] != 0), parts))
    # An infinite scale leaves a constant column out of the model.
    scales = np.where(
        varies, np.sqrt(variances / np.maximum(filled, shares[shares > 0].min()) + alpha), np.inf
    )
    centres = shifts + means
    if matrix.is_sparse:
        centres *= filled > 0.5  # centring these at most doubles their entries
        rows = matrix.shifted(centres).as_sparse().to_scipy() if centres.any() else rows
        rows.data = (rows.data / scales[rows.indices]).astype(np.float32)
    else:
        rows, factors = np.empty(matrix.shape, np.float32), 1 / scales
        each(lambda span: np.multiply(values[span] - centres, factors, out=rows[span]), parts)
    return ScaledColumns(rows, centres, scales, (variances / scales**2).sum())


def score_units(targets: Targets, numeric: bool) -> tuple[Array, Array, Array]:
    """For each output: a good constant score, the scores' spread, and the loss that features can remove."""
    loss, kept = targets.loss, targets.weights > 0
    y, shares = targets.y[kept], targets.weights[kept] / targets.weights.sum()
    loss.check(y)
    mean = shares @ y
    level, spread = loss.constant_score(mean), np.ones(y.shape[1])
    excess = shares @ (loss.value(y, level + np.zeros(y.shape)) + loss.conjugate(y, np.zeros(y.shape)))
    if numeric:
        spread = (loss.constant_score(mean + targets.spreads) - level) * (np.ptp(y, axis=0) > 0)
    if not np.isfinite([*level, *spread, *excess]).all():
        raise ValueError(f"The loss {loss!r} overflows on this target. Rescale y, or use another loss.")
    return level, spread, np.where(excess > 0, excess, 1.0)
