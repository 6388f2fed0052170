"""The matrix interface, behind which the kinds of storage differ.

A new kind implements the abstract methods of `Matrix`, and then works on every route that needs no more than
products and Gram matrices. It overrides the other methods where it has a faster way.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from thalweg._runtime.arrays import Array, matmul, to_host
from thalweg._runtime.threads import checkpoint, fold, spans

if TYPE_CHECKING:
    from thalweg.matrices.dense import Dense
    from thalweg.matrices.sparse import Sparse

Response = Callable[[slice, Array], Array]  # from some rows and their scores to a value for each score

FLOPS_PER_NANOSECOND = 45.0  # one core's BLAS in float64; cost estimates need only be right within 2 or 3×
_FEW_ROWS = 300  # up to which BLAS's symmetric product saves less than NumPy takes to mirror it
_CHUNK_ENTRIES = 2**21  # of the columns that one thread adds to X Xᵀ at a time


def common_value(values: Array) -> float:
    """The value that all entries share, or 0 if they differ."""
    same = len(values) and values[0] == values[-1] and (values == values[0]).all()
    return float(values[0]) if same else 0.0


class MatrixInfo(ABC):
    """A matrix's shape, capabilities and costs: all that can be known of one that is stored elsewhere.

    Costs are rough, and in nanoseconds on one core.
    """

    shape: tuple[int, int]

    is_dense = False  # every entry is stored, so products run in BLAS and `as_dense` copies nothing
    is_sparse = False  # zeros cost nothing, and `as_sparse` copies nothing
    in_strips = False  # rows are costly to read, so `sweep` takes about as long as one product
    on_host = True  # its arrays are NumPy's, which compiled loops can read
    parallel = False  # a product uses all processors by itself, so cutting the rows into blocks gains nothing
    collinear = False  # its columns overlap by construction, so methods without a Hessian converge slowly
    shiftable = True  # a column far from 0 loses digits in products, which `shifted` saves

    @abstractmethod
    def product_cost(self, outputs: int = 1) -> float:
        """The cost of X w or of Xᵀ r, with so many columns in w or r."""

    def gram_cost(self) -> float:
        """The cost of XᵀX."""
        n_samples, n_features = self.shape
        return n_samples * n_features * (1.0 + n_features / FLOPS_PER_NANOSECOND)

    def outer_cost(self) -> float:
        """The cost of X Xᵀ."""
        n_samples, n_features = self.shape
        return n_samples * n_features * (1.0 + n_samples / FLOPS_PER_NANOSECOND)

    def finish_cost(self) -> float:
        """What it costs to form the entries of one row, beyond reading it for a product."""
        return 0.0


class Matrix(MatrixInfo):
    """Rows of features. Products take and return two-dimensional float64 arrays, whatever is stored.

    Values for each row, and all results, live where the matrix does: in NumPy arrays, or on a GPU.
    """

    tile_entries = 2**18  # the best size for a temporary array: 2 MB in float64 stay in cache
    landmarks: Array | slice = slice(0)  # rows that may be alone in their direction: no sample omits them

    @abstractmethod
    def times(self, w: Array) -> Array:
        """X w, as a new array."""

    @abstractmethod
    def transposed_times(self, r: Array) -> Array:
        """Xᵀ r, as a new array."""

    @abstractmethod
    def rows(self, which: slice | Array) -> "Matrix":
        """The rows in a slice, or with these indices."""

    @abstractmethod
    def columns(self, which: Array) -> "Matrix":
        """The columns with these increasing indices."""

    @abstractmethod
    def dense(self) -> Array:
        """The entries in float64, not to be written to."""

    # Other forms of the same matrix

    @property
    def xp(self) -> ModuleType:
        """The module that creates arrays beside this matrix."""
        return np

    def here(self, array: Array) -> Array:
        """`array` on the device that holds this matrix."""
        return array if type(array) is np.ndarray else np.asarray(to_host(array))

    def dense_float32(self) -> Array:
        """The entries in float32. It may be the stored array, so write to it only if the rows are a copy."""
        return self.dense().astype(np.float32)

    def float32(self) -> "Matrix":
        """The same matrix, with products that are faster and may be only as accurate as float32."""
        return self

    def row_selector(self) -> Callable[[Array], "Matrix"]:
        """`rows`, for threads that each fit some of them. What those fits can share is prepared here."""
        return self.rows

    def as_dense(self) -> "Dense":
        """The same matrix in dense storage, for a method that reads the stored array."""
        from thalweg.matrices.dense import Dense

        return Dense(self.dense())

    def as_sparse(self) -> "Sparse":
        """The same matrix in sparse storage, for a method that reads the stored arrays."""
        from scipy.sparse import csr_array

        from thalweg.matrices.sparse import Sparse

        return Sparse.from_scipy(csr_array(to_host(self.dense())))

    def stored_transpose(self) -> "Matrix | None":
        """Xᵀ, if it is in memory already and its `times` is faster than `transposed_times`."""
        return None

    def aligned(self) -> "Matrix":
        """The same matrix, copied if unpickling has left it at addresses that BLAS cannot read."""
        return self

    def shifted(self, shift: Array) -> "Matrix":
        """X − shift, where only columns that are (almost) full have a shift."""
        return self.as_dense().shifted(shift)

    def scaled_rows(self, factors: Array) -> "Matrix":
        """diag(factors) X"""
        return self.as_dense().scaled_rows(factors)

    def tiles(self, least_rows: int = 1) -> Iterator[tuple[slice, Array]]:
        """The rows in order, as dense arrays of a bounded size."""
        n_samples, n_features = self.shape
        height = max(least_rows, self.tile_entries // max(n_features, 1))
        for span in spans(n_samples, -(-n_samples // height)):
            checkpoint()
            yield span, self.rows(span).dense()

    # Memory

    @property
    def nbytes(self) -> int:
        """The memory that the matrix takes. The default is that of its entries in float64."""
        return 8 * self.shape[0] * self.shape[1]

    @property
    def copied_bytes(self) -> int:
        """The memory that `rows` takes, given the indices of all rows."""
        return self.nbytes

    # Sums and products that follow from the abstract methods

    def sweep(self, w: Array, respond: Response) -> tuple[Array, Array]:
        """z = X w and Xᵀ respond(z). `respond` may be called for one slice of the rows at a time."""
        scores = self.times(w)
        return scores, self.transposed_times(respond(slice(None), scores))

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Xᵀ weights, and the same for the squares of the entries."""
        first, second = self.xp.zeros((2, weights.shape[1], self.shape[1]))
        for span, tile in self.tiles():
            first += matmul(weights[span].T, tile)
            second += matmul(weights[span].T, np.square(tile))
        return first.T, second.T

    def squared_lengths(self) -> Array:
        """Each row's ‖x‖²."""
        return np.concatenate([np.einsum("ij,ij->i", tile, tile) for _, tile in self.tiles()])

    def gram_times(self, weights: Array, w: Array, shift: Array) -> tuple[Array, Array]:
        """Xᵀ r and Σ r, for r = weights × (X w + shift)."""
        r = (self.times(w) + self.here(shift)) * weights
        return self.transposed_times(r), r.sum(axis=0)

    def gram(self, weights: Array) -> Array:
        """X̃ᵀ diag(weights) X̃ for a vector of weights, where X̃ is X with a last column of ones."""
        matrix, n_features = self, self.shape[1]
        if np.count_nonzero(nonzero := weights != 0) < 0.7 * len(weights):
            which = np.flatnonzero(nonzero)
            matrix, weights = self.rows(which), weights[which]
        if len(weights) < _FEW_ROWS and n_features > _FEW_ROWS / 2:
            return matrix._gram_of_few_rows(weights)
        common = common_value(weights)
        signed = not common and bool((weights < 0).any())
        factors = weights if common or signed else np.sqrt(weights)
        gram = self.xp.zeros((n_features + 1, n_features + 1))
        for span, tile in matrix.tiles(least_rows=2048):  # enough to outweigh adding up the results
            scaled = tile if common else tile * factors[span, None]
            other = tile if signed else scaled  # a product with itself takes half the work
            gram[:-1, :-1] += matmul(scaled.T, other)
            gram[-1, :-1] += matmul(factors[None, span], other)[0]
        if common:
            gram[:-1, :-1] *= common
        gram[:-1, -1], gram[-1, -1] = gram[-1, :-1], weights.sum()
        return gram

    def _gram_of_few_rows(self, weights: Array) -> Array:
        """`gram` in one product. With few rows, most of the time goes to writing the result."""
        rows = np.concatenate([self.dense(), self.xp.ones((len(weights), 1))], axis=1)
        return (rows.T * weights) @ rows

    def sparse_gram(self, weights: Array) -> "Matrix | None":
        """Xᵀ diag(weights) X, if it has fewer entries than X, as for a few symbols with many levels."""
        return None

    def outer_products(self, centre: Array, precision: type = np.float64) -> Array:
        """(X − centre)(X − centre)ᵀ in float64 on the host. It need only be as accurate as `precision`."""
        n_samples, n_features = self.shape
        centre, outer = self.here(centre), np.zeros((n_samples, n_samples))

        def part(cut: slice) -> Array:
            tile = self._centred_columns(cut, centre[cut], precision)
            return to_host(tile @ tile.T)

        def add(term: Array) -> None:
            np.add(outer, term, out=outer)

        fold(part, spans(n_features, 2 * max(1, n_samples * n_features // (2 * _CHUNK_ENTRIES))), add)
        return outer

    def _centred_columns(self, cut: slice, centre: Array, precision: type) -> Array:
        columns = self.columns(np.arange(self.shape[1])[cut])
        return (columns.dense() - centre).astype(precision, copy=False)
