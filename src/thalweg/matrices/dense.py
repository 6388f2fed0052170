"""Dense storage: a NumPy array of any real type and order, read in place."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from thalweg._runtime.arrays import Array, matmul
from thalweg._runtime.threads import each, spans
from thalweg.matrices.base import Matrix

_CHUNKS = 16  # pieces in which threads convert a matrix


class Dense(Matrix):
    """`values − shift`. Conversion to float64 and the shift happen a tile at a time, never on a copy.

    `precision` is the type in which products are computed.
    """

    is_dense = True

    def __init__(self, values: Array, shift: Array | None = None, precision: type = np.float64) -> None:
        self.values = values
        self.shift = shift
        self.precision = precision
        self.shape = values.shape

    def _pieces(self) -> Iterator[tuple[slice, Array]]:
        """The whole array where BLAS can read it as it is, else tiles."""
        values = self.values
        if self.shift is None and values.dtype == self.precision and values.itemsize in values.strides:
            return iter([(slice(None), values)])
        return self.tiles()

    def times(self, w: Array) -> Array:
        w = w.astype(self.precision, copy=False)
        scores = np.empty((self.shape[0], w.shape[1]), order="F")
        for span, piece in self._pieces():
            scores[span] = matmul(w.T, piece.T).T
        return scores

    def transposed_times(self, r: Array) -> Array:
        total = self.xp.zeros((r.shape[1], self.shape[1]))
        r = r.astype(self.precision, copy=False)
        for span, piece in self._pieces():
            total += matmul(r[span].T, piece)
        return total.T

    def rows(self, which: slice | Array) -> Self:
        values = self.values[which if isinstance(which, slice) else self.here(which)]
        return type(self)(values, self.shift, self.precision)

    def columns(self, which: Array) -> Self:
        which = self.here(which)
        return type(self)(self.values[:, which], None if self.shift is None else self.shift[which])

    def dense(self) -> Array:
        return self.values.astype(np.float64, copy=False) if self.shift is None else self.values - self.shift

    def dense_float32(self) -> Array:
        return (self.values if self.shift is None else self.dense()).astype(np.float32, copy=False)

    def as_dense(self) -> Self:
        return self

    def float64(self) -> Self:
        """The same matrix, converted and shifted once so that no product has to. It may take a copy."""
        return type(self)(self.dense())

    def float32(self) -> Self:
        values = self.values
        if self.shift is not None or values.dtype != np.float32:
            if values.itemsize < 4:  # a float32 copy would be larger than the input
                return self
            values = self.xp.empty_like(values, dtype=np.float32)

            def convert(span: slice) -> None:
                if self.shift is None:
                    values[span] = self.values[span]
                else:
                    np.subtract(self.values[span], self.shift, out=values[span], casting="same_kind")

            each(convert, spans(len(values), 1 if self.parallel else _CHUNKS))
        return type(self)(values, precision=np.float32)

    def aligned(self) -> Self:
        return type(self)(np.require(self.values, requirements="A"), self.shift, self.precision)

    def shifted(self, shift: Array) -> Self:
        shift = self.here(shift)
        return type(self)(self.values, shift if self.shift is None else self.shift + shift)

    def scaled_rows(self, factors: Array) -> Self:
        return type(self)(self.dense() * factors[:, None])

    def _centred_columns(self, cut: slice, centre: Array, precision: type) -> Array:
        origin = centre if self.shift is None else centre + self.shift[cut]
        tile = self.xp.empty_like(self.values[:, cut], precision)
        return np.subtract(self.values[:, cut], origin, out=tile, casting="same_kind")

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def product_cost(self, outputs: int = 1) -> float:
        return self.values.size * (0.45 if outputs == 1 else 1.0 + 0.05 * outputs)
