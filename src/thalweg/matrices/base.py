"""The matrix interface. Dense and sparse storage differ behind it and nowhere else."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import Array, beside, matmul, namespace, on_device
from thalweg._runtime.threads import checkpoint, spans

FLOPS_PER_NANOSECOND = 45.0  # one core's BLAS in float64; cost estimates need only be right within 2 or 3×
_TILE_ENTRIES = 2**18  # 2 MB in float64: a temporary that stays in cache
_FEW_ROWS = 300  # up to which BLAS's symmetric product saves less than NumPy takes to mirror it
_DEVICE_TILE_ENTRIES = 2**26  # a GPU pays per launch, not per cache miss


def common_value(values: Array) -> float:
    """What they all are, or 0."""
    same = len(values) and values[0] == values[-1] and (values == values[0]).all()
    return float(values[0]) if same else 0.0


class Matrix(ABC):
    """Rows of features. Products take and return two-dimensional float64 arrays, whatever is stored."""

    shape: tuple[int, int]
    values: Array  # the stored numbers

    @abstractmethod
    def times(self, w: Array) -> Array:
        """X w"""

    @abstractmethod
    def transposed_times(self, r: Array) -> Array:
        """Xᵀ r"""

    @abstractmethod
    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Xᵀ weights, and the same for the squares of the entries."""

    @abstractmethod
    def squared_lengths(self) -> Array:
        """Each row's ‖x‖²."""

    @abstractmethod
    def rows(self, which: slice | Array) -> "Matrix": ...

    @abstractmethod
    def columns(self, which: Array) -> "Matrix":
        """The columns with these increasing indices."""

    @abstractmethod
    def dense(self) -> Array:
        """The entries in float64, not to be written to."""

    @abstractmethod
    def shifted(self, shift: Array) -> "Matrix":
        """X − shift, where only columns that are (almost) full have a shift."""

    @abstractmethod
    def product_cost(self, outputs: int = 1) -> float:
        """Nanoseconds on one core for one product, roughly."""

    def gram_cost(self) -> float:
        n_samples, n_features = self.shape
        return n_samples * n_features * (1.0 + n_features / FLOPS_PER_NANOSECOND)

    def outer_cost(self) -> float:
        n_samples, n_features = self.shape
        return n_samples * n_features * (1.0 + n_samples / FLOPS_PER_NANOSECOND)

    def gram_times(self, weights: Array, w: Array, shift: Array) -> tuple[Array, Array]:
        """Xᵀ r and Σ r, for r = weights × (X w + shift)."""
        r = (self.times(w) + self.here(shift)) * weights
        return self.transposed_times(r), r.sum(axis=0)

    def single(self) -> Array:
        """The entries in float32. It may be the stored array, so call it on gathered rows."""
        return self.dense().astype(np.float32)

    def rounded(self) -> "Matrix":
        """A twin whose products are faster and may be only as accurate as float32."""
        return self

    def tiles(self, least_rows: int = 1) -> Iterator[tuple[slice, Array]]:
        """The rows in order, as dense arrays of a bounded size."""
        n_samples, n_features = self.shape
        entries = _DEVICE_TILE_ENTRIES if on_device(self.values) else _TILE_ENTRIES
        for span in spans(n_samples, -(-n_samples // max(least_rows, entries // max(n_features, 1)))):
            checkpoint()
            yield span, self.rows(span).dense()

    def gram(self, weights: Array) -> Array:
        """X̃ᵀ diag(weights) X̃ for a vector of weights, where X̃ is X with a last column of ones."""
        matrix, n_features = self, self.shape[1]
        if np.count_nonzero(weighed := weights != 0) < 0.7 * len(weights):
            which = np.flatnonzero(weighed)
            matrix, weights = self.rows(which), weights[which]
        if len(weights) < _FEW_ROWS and n_features > _FEW_ROWS / 2:
            return matrix._gram_of_few(weights)
        level = common_value(weights)
        signed = not level and bool((weights < 0).any())
        factors = weights if level or signed else np.sqrt(weights)
        gram = namespace(weights).zeros((n_features + 1, n_features + 1))
        for span, tile in matrix.tiles(least_rows=2048):  # enough to outweigh adding up the results
            scaled = tile if level else tile * factors[span, None]
            other = tile if signed else scaled  # a product with itself takes half the work
            gram[:-1, :-1] += matmul(scaled.T, other)
            gram[-1, :-1] += matmul(factors[None, span], other)[0]
        if level:
            gram[:-1, :-1] *= level
        gram[:-1, -1], gram[-1, -1] = gram[-1, :-1], weights.sum()
        return gram

    def _gram_of_few(self, weights: Array) -> Array:
        """Most of the time goes to writing the result, so that is done only once."""
        rows = np.concatenate([self.dense(), namespace(weights).ones((len(weights), 1))], axis=1)
        return (rows.T * weights) @ rows

    def here(self, array: Array) -> Array:
        """`array` on the device that holds this matrix."""
        return beside(self.values, array)
