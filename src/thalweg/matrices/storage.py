"""Choose the storage that makes products cheapest, whatever the input came as."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array, on_device, to_host
from thalweg.matrices.base import Matrix
from thalweg.matrices.dense import Dense
from thalweg.matrices.device import DeviceDense
from thalweg.matrices.sparse import Sparse

_SMALL = 2**15  # entries up to which dense storage is as fast as any, and needs no compiled code
_WORTH_PACKING = 2**20  # entries; smaller dense fits are over before compiled code has loaded
_WORTH_COMPILING = 2**22  # entries; up to here packing saves less than it takes to compile that code
_SPARSE_DENSITY = 0.2  # below this, sparse rows beat BLAS
_MOST_DENSITY = 0.35  # room for runs of rows that are denser than the sample
_MOST_COLUMNS = 2**31 - 1
FAR_FROM_ZERO = 64.0  # standard deviations; products of such a column would lose four digits to cancellation

_packing_from = ContextVar("packing_from", default=_WORTH_PACKING)


@contextmanager
def one_off() -> Iterator[None]:
    """For a job that is typically all that its process does, so that no later fit repays compiled code."""
    token = _packing_from.set(_WORTH_COMPILING)
    try:
        yield
    finally:
        _packing_from.reset(token)


def dense_matrix(values: Array) -> Dense:
    """A NumPy or CuPy array as a matrix, without a copy."""
    return DeviceDense(values) if on_device(values) else Dense(values)


def as_matrix(X: Any) -> Matrix:
    """A NumPy, SciPy or CuPy array, in sparse storage if it is large and mostly zeros."""
    n_samples, n_features = X.shape
    if scipy.sparse.issparse(X):
        if n_features > _MOST_COLUMNS:
            raise ValueError(f"X has {n_features:,} columns; the limit is {_MOST_COLUMNS:,}.")
        return (
            Dense(X.astype(np.float64).toarray())
            if n_samples * n_features <= _SMALL
            else Sparse.from_scipy(X)
        )
    packable = X.dtype in (np.float32, np.float64) and (X.flags.c_contiguous or X.flags.f_contiguous)
    if packable and X.size >= _packing_from.get() and not on_device(X):
        sample = X[_sample(n_samples, n_features)]
        if (density := np.count_nonzero(sample) / sample.size) <= _SPARSE_DENSITY:
            return (
                Sparse.from_dense(X, 1.3 * density + 0.01) or Sparse.from_dense(X, _MOST_DENSITY) or Dense(X)
            )
    return dense_matrix(X)


def column_shifts(matrix: Matrix) -> Array:
    """For each column that lies far from 0, one of its values; elsewhere 0.

    A value, unlike the mean, turns a constant column into exact zeros.
    """
    n_samples, n_features = matrix.shape
    if not matrix.shiftable:
        return np.zeros(n_features)
    first, last = to_host(matrix.rows(np.array([0, n_samples - 1])).dense())
    suspects = np.flatnonzero(np.abs(first - last) < 0.25 * np.abs(first))
    shift = np.zeros(n_features)
    if len(suspects):
        sample = to_host(matrix.rows(_sample(n_samples, len(suspects))).columns(suspects).dense())
        middle = np.sort(sample, axis=0)[len(sample) // 2]
        far = FAR_FROM_ZERO * np.abs(sample - middle).mean(axis=0) < np.abs(middle)
        far &= (sample != 0).all(axis=0)  # a shift would fill in a sparse column
        shift[suspects[far]] = middle[far]
    return shift


def _sample(n_samples: int, n_features: int) -> Array:
    return spread_rows(n_samples, max(8, min(256, 2**16 // n_features)))


def spread_rows(n_samples: int, count: int) -> Array:
    """A few rows from all over a matrix. Steps of the golden ratio fall in with no period of the data."""
    if n_samples <= count:
        return np.arange(n_samples)
    return (np.arange(count) * 0.6180339887498949 % 1 * n_samples).astype(np.intp)
