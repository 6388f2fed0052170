"""The singular values that `LinearRegression` reports, at a small share of the cost of its fit."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array, to_host
from thalweg._runtime.threads import spans
from thalweg.linalg.factors import factored
from thalweg.objectives import LocalRows, Rows

_SVD_WORK = 1e7  # rows × columns × the lesser of them: a few milliseconds
_MOST_VALUES = 1000  # beyond this, finding them takes longer than the fit
_WIDE_WORK = 1e9  # the same product; on wide data the fit leaves no Gram matrix to reuse
_STRIP_ENTRIES = 2**21


class SingularValues(NamedTuple):
    values: Array  # in decreasing order
    noise: float  # relative to the largest; anything smaller may be 0


def spectrum(rows: Rows, centred: bool) -> SingularValues | None:
    """The singular values of diag(√weights) X, with X centred if asked. None if they would be costly."""
    count, entries = min(rows.n_samples, rows.n_features), rows.n_samples * rows.n_features
    if count * entries <= _SVD_WORK and rows.in_memory:
        values = np.linalg.svd(_strip(rows.local, slice(None), centred), compute_uv=False)
        return SingularValues(values, EPSILON * max(rows.n_samples, rows.n_features))
    if count > _MOST_VALUES or rows.X.product_cost() < 0.01 * entries:  # nearly all zeros: fitted by products
        return None
    if rows.n_samples >= rows.n_features or (not rows.in_memory and rows.n_features <= _MOST_VALUES):
        gram = to_host(rows.gram)  # the fit needs it too
        squares, largest = (
            gram[:-1, :-1] - centred * np.outer(gram[-1, :-1], gram[-1, :-1]),
            gram[:-1, :-1].trace(),
        )
    elif count * entries > _WIDE_WORK or not rows.in_memory:
        return None
    else:
        cuts = spans(rows.n_features, entries // _STRIP_ENTRIES)
        strips = (_strip(rows.local, cut, centred) for cut in cuts)
        squares = sum(strip @ strip.T for strip in strips)
        largest = np.trace(squares)
    values = np.sqrt(np.maximum(factored(np.linalg.eigvalsh, squares)[::-1][:count], 0.0))
    return SingularValues(values, np.sqrt(8 * EPSILON * largest) / (values[0] or 1.0))


def _strip(rows: LocalRows, columns: slice, centred: bool) -> Array:
    """Some columns of the matrix whose singular values are wanted, on the host."""
    strip, weights = (
        to_host(rows.X.columns(np.arange(rows.n_features)[columns]).dense()),
        to_host(rows.weights),
    )
    return (strip - centred * (weights.T @ strip)) * np.sqrt(weights)
