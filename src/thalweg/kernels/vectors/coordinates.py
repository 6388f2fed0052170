"""Rows moved and scaled so that one product between two of them is nearly all of a kernel's work."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.forks import Lock
from thalweg.kernels import rows
from thalweg.matrices.base import FLOPS_PER_NANOSECOND

# Lower powers of 2 are taken as 0, so that no sum meets a denormal number.
LOWEST_POWER: dict[type, float] = {np.float32: -80.0, np.float64: -900.0}
_NARROW = 32  # columns up to which a compiled loop beats BLAS even on full rows
_SPARSE_DENSITY = 0.3  # below this, it does so by skipping the zeros


class CoordinateSystem(NamedTuple):
    """The change of coordinates x → factor (x − centre), and how the results are stored and multiplied."""

    n_features: int
    factor: float
    moved: Array  # the columns in which the centre is not 0
    centre: Array  # its values there
    manhattan: bool  # the product of two numbers is their common length, as intervals from 0
    packed: bool  # compiled loops take the non-zeros; otherwise BLAS takes dense rows
    row_nonzeros: float  # non-zeros in a typical row

    @classmethod
    def around(cls, X: Array, factor: float, centred: bool, manhattan: bool = False) -> "CoordinateSystem":
        sample, n_features = rows.sample(X), X.shape[1]
        system = cls(
            n_features, factor, *rows.medians(sample if centred else sample[:0]), manhattan, True, 0.0
        )
        with np.errstate(over="ignore", invalid="ignore"):
            entries = (system.apply(sample) != 0).sum() / max(sample.shape[0], 1)
        packed = manhattan or n_features <= _NARROW or entries <= _SPARSE_DENSITY * n_features
        return system._replace(packed=packed, row_nonzeros=float(entries))

    def origin(self) -> Array:
        origin = np.zeros(self.n_features)
        origin[self.moved] = self.centre
        return origin

    def apply(self, X: Array) -> Array:
        """New float64 coordinates, dense or sparse as X is."""
        if not scipy.sparse.issparse(X):
            moved = X - self.origin()
            moved *= self.factor
            return moved
        if len(self.moved):
            n_samples, ends = X.shape[0], np.arange(X.shape[0] + 1) * len(self.moved)
            X = X - scipy.sparse.csr_array(
                (np.tile(self.centre, n_samples), np.tile(self.moved, n_samples), ends), shape=X.shape
            )
        return X * self.factor


class Coordinates:
    """Checked rows in a coordinate system. Each copy is made when first needed, and shared by all subsets."""

    def __init__(self, X: Array, system: CoordinateSystem) -> None:
        self.X, self.system, self.n_samples = X, system, X.shape[0]
        self._copies: dict[tuple[str, type], Any] = {}
        self._lock = Lock()
        self._nonzeros = None
        if scipy.sparse.issparse(X):
            work = system.row_nonzeros * (
                30 if system.manhattan else 3 * system.row_nonzeros / system.n_features
            )
        else:
            work = system.n_features * (0.5 if system.manhattan else 1 / FLOPS_PER_NANOSECOND)
        self.numpy_cost = 7.0 + work  # nanoseconds for a kernel value, if not compiled
        with np.errstate(over="ignore", invalid="ignore"):
            if scipy.sparse.issparse(X) or (
                system.packed and system.row_nonzeros <= _SPARSE_DENSITY * system.n_features
            ):
                self._nonzeros = nonzeros = self._pack()
                self.terms = np.diff(nonzeros.indptr)
                self.norms = rows.row_sums(nonzeros, self._sizes(nonzeros.data))
            else:
                self.terms = np.full(self.n_samples, system.n_features)
                self.norms = np.concatenate(
                    rows.by_blocks(lambda span: self._sizes(system.apply(X[span])).sum(axis=1), X)
                )
        self.largest = float(self.norms.max(initial=0.0))  # of the norms: each row's product with itself
        if not self.largest < 1e300:
            raise rows.bad_values(X)

    def _sizes(self, values: Array) -> Array:
        return np.abs(values) if self.system.manhattan else np.square(values)

    def _pack(self) -> scipy.sparse.csr_array:
        X, system = self.X, self.system
        if scipy.sparse.issparse(X):
            return system.apply(X)
        origin = system.origin()

        def nonzeros(span: slice) -> tuple[Array, Array, Array]:
            places = np.flatnonzero(X[span] != origin)
            lines = places // system.n_features
            columns = places - lines * system.n_features
            values = (X[span].ravel()[places] - origin[columns]) * system.factor
            return values, columns.astype(np.int32), np.bincount(lines, minlength=span.stop - span.start)

        values, columns, counts = map(np.concatenate, zip(*rows.by_blocks(nonzeros, X), strict=True))
        ends = np.concatenate([[0], counts.cumsum()]).astype(np.int32 if len(values) < 2**31 else np.int64)
        return scipy.sparse.csr_array((values, columns, ends), shape=X.shape)

    def cached(self, name: str, dtype: type, make: Callable[[], Any]) -> Any:
        """What `make` returned the first time."""
        if (name, dtype) not in self._copies:
            with self._lock:
                if (name, dtype) not in self._copies:
                    self._copies[name, dtype] = make()
        return self._copies[name, dtype]

    def matrix(self, dtype: type) -> Array:
        """For NumPy or SciPy to multiply."""

        def make() -> Array:
            if scipy.sparse.issparse(self.X):
                assert self._nonzeros is not None
                nonzeros = self._nonzeros.astype(dtype, copy=False)
                return nonzeros if self.system.packed else nonzeros.toarray()
            matrix: Array = np.empty(self.X.shape, dtype)
            rows.by_blocks(lambda span: np.copyto(matrix[span], self.system.apply(self.X[span])), self.X)
            return matrix

        return self.cached("matrix", dtype, make)

    def packed(self, dtype: type) -> tuple[Array, Array, Array]:
        """For the compiled loops: the values, their columns, and where each row starts.

        For overlaps, the negative side of each column is a column of its own, so all values are positive.
        """

        def make() -> tuple[Array, Array, Array]:
            if dtype is not np.float64:
                values, columns, ends = self.packed(np.float64)
                return values.astype(dtype), columns, ends
            nonzeros = self._pack() if self._nonzeros is None else self._nonzeros
            values, columns = nonzeros.data, nonzeros.indices.astype(np.uint32)
            if self.system.manhattan:
                values, columns = np.abs(values), 2 * columns + (values < 0)
            return values, columns, nonzeros.indptr.astype(np.uint64)

        return self.cached("packed", dtype, make)
