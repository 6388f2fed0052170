"""Objects prepared for one kernel. Solvers see a kernel only as tiles of its Gram matrix."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array, matmul
from thalweg._runtime.threads import checkpoint, each, fold, spans
from thalweg.matrices import Matrix

_TILE_ENTRIES = 2**17  # stays in the second-level cache
_TILE_NANOSECONDS = 5e7  # Ctrl-C and the time limit are seen between tiles


def integer_power(values: Array, exponent: int) -> Array:
    """values ** exponent by repeated squaring, which is many times faster than NumPy's general power."""
    if exponent == 1:
        return values
    root = integer_power(values, exponent // 2)
    return root * root * values if exponent % 2 else root * root


class Points(ABC):
    """Objects prepared for a kernel, defined between any two sets from one call of `Kernel.points`."""

    cost: float = 10.0  # nanoseconds on one core for one entry, roughly
    dtype: type = np.float64  # of a tile
    slow_start = False  # whether each tile repeats much work on each object, so that only large tiles pay

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, which: slice | Array) -> "Points": ...

    @abstractmethod
    def alike(self, objects: Any) -> "Points":
        """Other objects, prepared so that they can meet these."""

    @abstractmethod
    def diagonal(self) -> Array:
        """Each k(x, x), in float64."""

    @abstractmethod
    def tile(self, other: Any) -> Array:
        """The Gram matrix against other points, as a new array, on the calling thread."""

    def errors(self) -> Array:
        """For each x, the rounding in k(x, y) is at most this times √(k(x, x) k(y, y)), whatever y is."""
        return np.full(len(self), 8 * EPSILON)

    def float32(self) -> "Points":
        """These points with faster tiles and larger `errors`, if float32 suits. They meet only their like."""
        return self

    def features(self) -> Matrix | None:
        """Rows whose inner products are the kernel, if the linear solvers would be faster on them."""
        return None

    def scaled_features(self, factors: Array) -> Matrix | None:
        """`features`, with each row multiplied by its factor."""
        rows = self.features()
        return None if rows is None else rows.scaled_rows(factors)

    def _cuts(self, other: "Points", entries: int = _TILE_ENTRIES) -> tuple[list[slice], list[slice]]:
        """Runs of rows and of columns whose tiles have at most about so many entries."""
        entries = max(1, min(entries, int(_TILE_NANOSECONDS / self.cost)))
        rows, columns, side = len(self), len(other), math.isqrt(entries)
        if rows * columns <= entries:
            return [slice(0, rows)], [slice(0, columns)]
        height, width = max(side, entries // columns), max(side, entries // rows)
        return spans(rows, -(-rows // height)), spans(columns, -(-columns // width))

    def _pieces(self, cuts: list[slice]) -> list["Points"]:
        return [self] if len(cuts) == 1 else [self.take(cut) for cut in cuts]

    def gram(self, other: "Points") -> Array:
        """The Gram matrix against other points, on threads. Against themselves, half of it is mirrored."""
        rows, columns = self._cuts(other, self._tile_entries(other, 0))
        if len(rows) == len(columns) == 1:
            return self.tile(other)
        gram: Array = np.empty((len(self), len(other)), self.dtype)
        pieces, mirrored = other._pieces(columns), other is self

        def fill(i: int) -> None:
            own = pieces[i] if mirrored else self.take(rows[i])
            for j in range(i if mirrored else 0, len(columns)):
                checkpoint()
                gram[rows[i], columns[j]] = tile = own.tile(pieces[j])
                if mirrored and j > i:
                    gram[columns[j], rows[i]] = tile.T

        each(fill, range(len(rows)))
        return gram

    def _tile_entries(self, other: Any, outputs: int) -> int:
        """The best size of a tile for a product with so many columns, or for `gram` if that is 0."""
        return _TILE_ENTRIES

    def _products(self, other: Any, right: Array, left: Array | None) -> tuple[Array, Array | None]:
        """`tile @ right`, and `tile.T @ left` if that is given."""
        tile = self.tile(other)
        return (
            matmul(tile, right.astype(tile.dtype, copy=False)),
            None if left is None else matmul(tile.T, left.astype(tile.dtype, copy=False)),
        )

    def times(self, other: "Points", coefficients: Array) -> Array:
        """`gram(other) @ coefficients`, both two-dimensional and float64, without holding the matrix.

        Against themselves, points evaluate only the tiles on and above the diagonal.
        """
        rows, columns = self._cuts(other, self._tile_entries(other, coefficients.shape[1]))
        if len(rows) == len(columns) == 1:
            return self._products(other, coefficients, None)[0].astype(np.float64, copy=False)
        pieces, mirrored = other._pieces(columns), other is self
        total = np.zeros((len(self), coefficients.shape[1]))

        def strip(i: int) -> list[tuple[slice, Array]]:
            own = pieces[i] if mirrored else self.take(rows[i])
            sums = np.zeros((len(own), coefficients.shape[1]))
            terms = [(rows[i], sums)]
            for j in range(i if mirrored else 0, len(columns)):
                checkpoint()
                left = coefficients[rows[i]] if mirrored and j > i else None
                forward, backward = own._products(pieces[j], coefficients[columns[j]], left)
                sums += forward
                if backward is not None:
                    terms.append((columns[j], backward))
            return terms

        def add(terms: list[tuple[slice, Array]]) -> None:
            for span, term in terms:
                total[span] += term

        fold(strip, range(len(rows)), add)
        return total


class Tabulated(Points):
    """Points whose values stand in a matrix: they are its `rows` on the left, its `columns` on the right."""

    cost = 2.0

    def __init__(self, values: Array, rows: Array, columns: Array) -> None:
        self.values, self.rows, self.columns = values, rows, columns

    @classmethod
    def square(cls, values: Array) -> "Tabulated":
        return cls(values, np.arange(len(values)), np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: slice | Array) -> "Tabulated":
        return Tabulated(self.values, self.rows[which], self.columns[which])

    def alike(self, objects: Any) -> "Tabulated":
        return Tabulated.square(objects)

    def diagonal(self) -> Array:
        return self.values[self.rows, self.columns].astype(np.float64)

    def errors(self) -> Array:
        return np.full(len(self), 8 * float(np.finfo(np.result_type(self.values, np.float32)).eps))

    def tile(self, other: "Tabulated") -> Array:
        if self.values.flags.c_contiguous:  # one index is several times faster than two
            places = self.rows.astype(np.intp)[:, None] * self.values.shape[1] + other.columns
            return self.values.take(places).astype(np.float64, copy=False)
        return self.values[np.ix_(self.rows, other.columns)].astype(np.float64, copy=False)
