"""Rows of numbers as users give them: checks, and the statistics that vector kernels need."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from thalweg._runtime.arrays import Array, not_finite
from thalweg._runtime.threads import each, spans
from thalweg.matrices.storage import spread_rows

Result = TypeVar("Result")
DenseOrSparse: TypeAlias = Array | scipy.sparse.csr_array

_BLOCK_ENTRIES = 2**16  # a block and its temporaries stay in the second-level cache
_SMALL = 2**15  # entries up to which a dense copy is cheaper than SciPy's overhead
_MOST_COLUMNS = 2**30  # twice as many still have 32-bit indices
_SAMPLE_ROWS = 63  # their medians are central enough


def as_rows(objects: Any, n_features: int | None = None) -> DenseOrSparse:
    """A two-dimensional real array, or float64 CSR with sorted, distinct columns. Entries are not checked."""
    if np.ma.is_masked(objects):
        raise ValueError("X has masked entries. Drop those rows or fill in the missing values.")
    X = objects
    if not (type(X) is np.ndarray and X.ndim == 2 and X.shape[1] and X.dtype.kind in "fiub"):
        X = check_array(X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=0, input_name="X")
        if X.dtype.kind not in "fiubO":
            raise ValueError(f"This kernel takes rows of numbers, not of {X.dtype}.")
    if n_features is not None and X.shape[1] != n_features:
        raise ValueError(f"X has {X.shape[1]} features, but the kernel's other rows have {n_features}.")
    if not scipy.sparse.issparse(X):
        return X.astype(np.float64) if X.dtype.kind == "O" or X.dtype.itemsize > 8 else X
    if X.shape[1] > _MOST_COLUMNS:
        raise ValueError(f"X has {X.shape[1]:,} columns; the limit for kernels is {_MOST_COLUMNS:,}.")
    X = scipy.sparse.csr_array(X.astype(np.float64, copy=False))
    X.check_format()  # compiled loops check no bounds
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def compact(X: DenseOrSparse) -> DenseOrSparse:
    """X, made dense if it is small."""
    return dense(X) if X.shape[0] * X.shape[1] <= _SMALL else X


def dense(X: Any) -> Array:
    """A sparse matrix as an array, and anything else as it is."""
    return X.toarray() if scipy.sparse.issparse(X) else X


def bad_values(X: DenseOrSparse, where: str = "X") -> ValueError:
    """Why a number computed from X is not finite."""
    values = X if isinstance(X, np.ndarray) else X.data
    return not_finite(values, where) or ValueError(
        f"The kernel overflows: {where} has values too large for it (up to {np.abs(values).max():.3g}). "
        "Rescale them."
    )


def by_blocks(work: Callable[[slice], Result], X: Array) -> list[Result]:
    """`work` on runs of the rows of a dense X, on threads. Overflow is left to show in the results."""

    def quietly(span: slice) -> Result:
        with np.errstate(over="ignore", invalid="ignore"):
            return work(span)

    return each(quietly, spans(X.shape[0], X.shape[0] * X.shape[1] // _BLOCK_ENTRIES))


def row_sums(X: scipy.sparse.csr_array, values: Array) -> Array:
    """The sum in each row of values that stand in place of X's own."""
    sums, filled = np.zeros(X.shape[0]), np.flatnonzero(np.diff(X.indptr))
    sums[filled] = np.add.reduceat(values, X.indptr[filled])
    return sums


def variance(X: DenseOrSparse, weights: Array) -> float:
    """The variance of all entries, where a row of weight k counts k times. An offset cancels nothing."""
    if not weights.all():
        X, weights = X[np.flatnonzero(weights)], weights[weights != 0]
    if not len(weights):
        return 0.0
    shares, n_features = weights / weights.sum() / X.shape[1], X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        if not isinstance(X, np.ndarray):
            if X.nnz == X.shape[0] * n_features:
                return variance(X.toarray(), weights)
            mean = shares @ row_sums(X, X.data)
            zeros = n_features - np.diff(X.indptr)
            return float(shares @ (row_sums(X, np.square(X.data - mean)) + zeros * mean**2))

        def moments(span: slice) -> tuple[Array, Array]:
            # Measured from one of its own entries, a row's two sums cannot cancel by much.
            block = np.subtract(X[span], X[span, :1], dtype=np.float64)
            return np.einsum("ij->i", block), np.einsum("ij,ij->i", block, block)

        sums, squares = map(np.concatenate, zip(*by_blocks(moments, X), strict=True))
        means = np.subtract(X[:, 0], X[0, 0], dtype=np.float64) + sums / n_features
        means -= n_features * (shares @ means)
        return float(shares @ (squares - sums**2 / n_features + n_features * means**2))


def sample(X: DenseOrSparse) -> DenseOrSparse:
    return X if X.shape[0] <= _SAMPLE_ROWS else X[spread_rows(X.shape[0], _SAMPLE_ROWS)]


def medians(X: DenseOrSparse) -> tuple[Array, Array]:
    """The columns whose median is not 0, and those medians, each of which is one of the column's values.

    Unlike a mean, such a centre ignores outliers, and subtracting it only adds to the zeros.
    """
    if not X.shape[0]:
        return np.empty(0, np.intp), np.empty(0)
    if isinstance(X, np.ndarray):
        columns = np.arange(X.shape[1])
    else:
        used, places, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
        X = scipy.sparse.csr_array((X.data, places, X.indptr), shape=(X.shape[0], len(used)))
        full = np.flatnonzero(2 * counts >= X.shape[0])
        columns, X = used[full], X[:, full].toarray()
    middle = np.sort(X, axis=0)[len(X) // 2].astype(np.float64)
    return columns[middle != 0], middle[middle != 0]
