"""Sparse rows."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.threads import checkpoint, each, spans
from thalweg.matrices.base import Matrix, common_value

_CACHED_COLUMNS = 30_000  # up to here, two vectors of coefficients stay in the second-common cache together
_WORTH_FLOAT32 = 10**6  # entries; fewer stay in cache anyway
_SHORT_ROWS = 12  # entries in a row, and rows for each column, at which a sparse Gram matrix starts to pay
_CHUNKS = 8  # pieces in which threads build a matrix
_NANOSECONDS_BETWEEN_CHECKPOINTS = 1e8


def _loops() -> ModuleType:
    from thalweg.matrices import sparse_loops

    return sparse_loops


def _read_only(array: Array) -> Array:
    """A read-only view, so that writable and read-only input share one compiled loop."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class Sparse(Matrix):
    """Row i holds `values[starts[i]:stops[i]]` in the columns `indices[starts[i]:stops[i]]`, in any order.

    Unlike CSR, rows need not adjoin: a choice of rows copies nothing, and threads can fill one buffer.
    """

    is_sparse = True

    def __init__(self, values: Array, indices: Array, starts: Array, stops: Array, n_features: int) -> None:
        self.arrays = tuple(map(_read_only, (values, indices, starts, stops)))
        self.values, self.indices, self.starts, self.stops = self.arrays
        self.shape = (len(starts), n_features)

    @classmethod
    def from_scipy(cls, matrix: scipy.sparse.sparray) -> "Sparse":
        if matrix.format == "csc":
            return cls.from_scipy(matrix.T)._with_rows()
        csr = matrix.tocsr()
        values = csr.data if csr.dtype == np.float32 else csr.data.astype(np.float64, copy=False)
        indices = csr.indices.astype(np.int32, copy=False).view(np.uint32)
        ends = csr.indptr.astype(np.uint64)
        # Compiled loops check no bounds.
        if (
            indices.max(initial=0) >= csr.shape[1]
            or ends.max() > len(indices)
            or (ends[1:] < ends[:-1]).any()
        ):
            raise ValueError("The sparse matrix is corrupt: its indices point outside its shape.")
        rows = cls(values, indices, ends[:-1], ends[1:], csr.shape[1])
        if any(each(rows._repeats_columns, spans(csr.shape[0], _CHUNKS))):
            csr = scipy.sparse.csr_array((values, csr.indices, csr.indptr), shape=csr.shape, copy=True)
            csr.sum_duplicates()
            return cls.from_scipy(csr)
        return rows

    @classmethod
    def from_dense(cls, values: Array, most_density: float) -> "Sparse | None":
        """The non-zeros of a contiguous float array, or None if some rows are denser than expected."""
        n_samples, n_features = values.shape
        values = _read_only(values) if values.flags.c_contiguous else _read_only(values.T).T
        pack = _loops().pack_rows if values.flags.c_contiguous else _loops().pack_columns
        return cls._build(
            (n_samples, n_features),
            values.dtype,
            room=lambda span: int(most_density * (span.stop - span.start + 16) * n_features),
            fill=lambda span, *out: pack(values, span.start, *out),
        )

    @classmethod
    def _build(
        cls, shape: tuple[int, int], dtype: np.dtype, room: Callable[[slice], int], fill: Callable[..., bool]
    ) -> "Sparse | None":
        """Let threads fill runs of rows. Room that stays untouched costs no memory."""
        chunks = spans(shape[0], _CHUNKS)
        edges = np.cumsum([0, *each(room, chunks)])
        values, indices = np.empty(edges[-1], dtype), np.empty(edges[-1], np.uint32)
        starts, stops = np.empty((2, shape[0]), np.uint64)

        def fill_chunk(k: int) -> bool:
            return fill(chunks[k], values, indices, starts[chunks[k]], stops[chunks[k]], *edges[k : k + 2])

        return (
            cls(values, indices, starts, stops, shape[1])
            if all(each(fill_chunk, range(len(chunks))))
            else None
        )

    def _repeats_columns(self, span: slice) -> bool:
        return _loops().repeats_columns(*self.rows(span).arrays, self.shape[1])

    @cached_property
    def counts(self) -> Array:
        """The number of stored entries in each row."""
        return (self.stops - self.starts).view(np.int64)

    @cached_property
    def nnz(self) -> int:
        return int(self.counts.sum())

    def squared_lengths(self) -> Array:
        return _loops().row_squares(*self.arrays)

    def _with_rows(self) -> "Sparse":
        """The transpose, with this matrix as its `by_columns`."""
        rows = self._transposed()
        rows.by_columns = self
        return rows

    @cached_property
    def by_columns(self) -> "Sparse":
        """The transpose, whose rows are these columns."""
        return self._transposed()

    def stored_transpose(self) -> "Sparse | None":
        return vars(self).get("by_columns")

    def as_sparse(self) -> "Sparse":
        return self

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def copied_bytes(self) -> int:
        return self.starts.nbytes + self.stops.nbytes

    def _transposed(self) -> "Sparse":
        """The transpose, by a counting sort, in which each thread fills its own part of every column."""
        chunks = spans(self.shape[0], 2 if self.shape[1] > self.nnz / 100 else _CHUNKS)
        counts = np.array(
            each(lambda span: _loops().count_columns(*self.rows(span).arrays, self.shape[1]), chunks)
        )
        stops = counts.sum(axis=0).cumsum()
        places = stops - counts[::-1].cumsum(axis=0)[::-1]
        starts = places[0].copy()
        values, indices = np.empty(self.nnz, self.values.dtype), np.empty(self.nnz, np.uint32)

        def distribute(k: int) -> None:
            _loops().distribute(*self.rows(chunks[k]).arrays, chunks[k].start, places[k], values, indices)

        each(distribute, range(len(chunks)))
        return Sparse(values, indices, starts, stops, self.shape[0])

    def float32(self) -> "Sparse":
        if self.values.dtype == np.float32 or self.nnz <= max(_WORTH_FLOAT32, 0.7 * len(self.values)):
            return self
        values = np.empty(len(self.values), np.float32)
        each(
            lambda span: np.copyto(values[span], self.values[span], "same_kind"), spans(len(values), _CHUNKS)
        )
        return Sparse(values, self.indices, self.starts, self.stops, self.shape[1])

    def to_scipy(self) -> scipy.sparse.csr_array:
        ends = np.concatenate([[0], np.cumsum(self.counts)])
        values, indices = np.empty(self.nnz, self.values.dtype), np.empty(self.nnz, np.uint32)
        _loops().compact(*self.arrays, values, indices)
        ends = ends.astype(np.int32) if self.nnz < 2**31 else ends
        return scipy.sparse.csr_array((values, indices.view(np.int32), ends), shape=self.shape)

    def times(self, w: Array) -> Array:
        if w.shape[1] == 1:
            return _loops().times_vector(*self.arrays, _read_only(w[:, 0]))[:, None]
        return _loops().times_matrix(*self.arrays, _read_only(w)).T

    def transposed_times(self, r: Array) -> Array:
        total = np.zeros((self.shape[1], r.shape[1]))
        if r.shape[1] == 1:
            _loops().add_rows(*self.arrays, _read_only(r[:, 0]), total[:, 0])
        else:
            _loops().add_rows_to_outputs(*self.arrays, _read_only(r), total)
        return total

    def gram_times(self, weights: Array, w: Array, shift: Array) -> tuple[Array, Array]:
        if w.shape[1] > 1 or self.shape[1] > _CACHED_COLUMNS:
            return super().gram_times(weights, w, shift)
        product = np.zeros(w.shape)
        vectors = _read_only(weights[:, 0]), _read_only(w[:, 0])
        return product, np.array([_loops().add_gram_product(*self.arrays, *vectors, shift[0], product[:, 0])])

    def moments(self, weights: Array) -> tuple[Array, Array]:
        total = np.zeros((self.shape[1], weights.shape[1], 2))
        _loops().add_moments(*self.arrays, _read_only(weights), total)
        return total[:, :, 0], total[:, :, 1]

    @cached_property
    def _pairs_cost(self) -> float:
        cache_misses = 1.0 + min(self.shape[1] / 700, 4.0)
        return 0.5 * cache_misses * float(self.counts @ self.counts) + 2.0 * self.shape[1] ** 2

    def gram_cost(self) -> float:
        return min(self._pairs_cost, super().gram_cost())

    def outer_cost(self) -> float:
        counts = _loops().count_columns(*self.arrays, self.shape[1])
        return 3.0 * float(counts @ counts) + 10.0 * self.shape[0] ** 2

    def gram(self, weights: Array) -> Array:
        if self.gram_cost() < self._pairs_cost:
            return super().gram(weights)
        half, common = np.zeros((self.shape[1] + 1,) * 2), common_value(weights)
        weights = weights / common if common else weights  # a run of equal fractions would round all one way
        for span in spans(self.shape[0], int(self._pairs_cost / _NANOSECONDS_BETWEEN_CHECKPOINTS)):
            checkpoint()
            _loops().add_pairs(*self.rows(span).arrays, _read_only(weights[span]), half)
        gram = half + half.T
        np.fill_diagonal(gram, half.diagonal())
        return np.multiply(gram, common, out=gram) if common else gram

    def sparse_gram(self, weights: Array) -> "Sparse | None":
        (n_samples, n_features), pairs = self.shape, int(self.counts @ self.counts)
        if not 0 < pairs <= _SHORT_ROWS * self.nnz or n_samples < _SHORT_ROWS * n_features:
            return None
        total, common = scipy.sparse.csr_array((n_features, n_features)), common_value(weights) or 1.0

        def part(span: slice) -> scipy.sparse.csr_array:
            rows = self.rows(span).to_scipy().astype(np.float64, copy=False)
            return rows.T.tocsr() @ (scipy.sparse.diags_array(weights[span] / common) @ rows)

        cuts = spans(n_samples, 2 * -(-pairs // (4 * self.nnz)))
        for pair in zip(cuts[::2], cuts[1::2], strict=True):
            total = sum(each(part, pair), total)
            if total.nnz > self.nnz:
                return None
        return Sparse.from_scipy(total * common)

    def rows(self, which: slice | Array) -> "Sparse":
        return Sparse(self.values, self.indices, self.starts[which], self.stops[which], self.shape[1])

    def columns(self, which: Array) -> "Sparse":
        if transpose := self.stored_transpose():
            return transpose.rows(which)._with_rows()
        places = np.full(self.shape[1], -1, np.int32)
        places[which] = np.arange(len(which))
        chosen = self._build(
            (self.shape[0], len(which)),
            self.values.dtype,
            room=lambda span: _loops().count_placed(*self.rows(span).arrays, places) + 1,
            fill=lambda span, *out: _loops().pick_columns(*self.rows(span).arrays, places, *out),
        )
        assert chosen is not None
        return chosen

    def dense(self) -> Array:
        out = np.zeros(self.shape)
        _loops().scatter(*self.arrays, out)
        return out

    def shifted(self, shift: Array) -> "Sparse":
        ones = scipy.sparse.csr_array(np.ones((self.shape[0], 1)))
        return Sparse.from_scipy(self.to_scipy() - ones @ scipy.sparse.csr_array(shift[None, :]))

    def scaled_rows(self, factors: Array) -> "Sparse":
        scaled = self.to_scipy()
        scaled.data = scaled.data * np.repeat(factors, self.counts)
        return Sparse.from_scipy(scaled)

    def outer_products(self, centre: Array, precision: type = np.float64) -> Array:
        drift = self.times(centre[:, None]) - 0.5 * (centre @ centre)
        return self.by_columns.gram(np.ones(self.shape[1]))[:-1, :-1] - drift - drift.T

    def product_cost(self, outputs: int = 1) -> float:
        return (self.nnz + self.shape[1]) * (1.2 if outputs == 1 else 2.0 + 0.4 * outputs)
