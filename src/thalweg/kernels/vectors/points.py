"""Rows of numbers prepared for a kernel that is a function of their products."""

from abc import abstractmethod
from functools import cache
from types import ModuleType
from typing import Any, Self

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.kernels import rows
from thalweg.kernels.points import Points
from thalweg.kernels.vectors.coordinates import LOWEST_POWER, Coordinates
from thalweg.matrices.base import FLOPS_PER_NANOSECOND

_WORTH_COMPILING = 3e7  # nanoseconds in NumPy for the whole Gram matrix; less is over before Numba loads
_PANEL_COLUMNS = 4096  # up to here, a dense panel of the other side's rows stays near the cache
_LARGE_TILE = 2**19  # entries, where the tile is never stored or BLAS's packing would outweigh the cache
_INVERTED_TILE = 2**21  # entries over which building an inverted index pays
_WIDE = 200  # columns from which that packing matters
_NONE = np.empty(0)


@cache
def _loops() -> ModuleType:
    from thalweg.kernels.vectors import loops

    return loops


class VectorPoints(Points):
    """A choice among shared coordinates, so `take` copies only indices.

    Products come from BLAS for wide dense rows, from an inverted index for wide sparse ones, and otherwise
    from one compiled loop that also applies the kernel's function and the coefficients.
    """

    degree: int  # of the power that the kernel is, or 0 for an exponential

    def __init__(
        self, coordinates: Coordinates, index: Array | None = None, dtype: type = np.float64
    ) -> None:
        self.coordinates, self.dtype = coordinates, dtype
        self.index = np.arange(coordinates.n_samples) if index is None else index
        self._rows: Array | None = None
        system = coordinates.system
        work = 0.07 * system.row_nonzeros if system.packed else 2 * system.n_features / FLOPS_PER_NANOSECOND
        self.cost = (1.0 + work) * (1.0 if dtype is np.float64 else 0.45)

    @abstractmethod
    def _with(self, coordinates: Coordinates, index: Array | None, dtype: type) -> Self:
        """The same kernel on other rows."""

    @abstractmethod
    def _finish(self, products: Array, other: Self) -> Array:
        """The kernel's values, by NumPy. The products may be overwritten."""

    @abstractmethod
    def _make_offsets(self) -> tuple[Array, Array]:
        """For each row of the coordinates, what its products lose, and their noise: see `loops`."""

    @abstractmethod
    def _fits_float32(self) -> bool: ...

    def __len__(self) -> int:
        return len(self.index)

    def take(self, which: slice | Array) -> Self:
        return self._with(self.coordinates, np.ascontiguousarray(self.index[which]), self.dtype)

    def alike(self, objects: Any) -> Self:
        system = self.coordinates.system
        points = self._with(
            Coordinates(rows.compact(rows.as_rows(objects, system.n_features)), system), None, np.float64
        )
        return points if self.dtype is np.float64 else points.float32()

    def float32(self) -> Self:
        if self.dtype is np.float64 and self._fits_float32():
            return self._with(self.coordinates, self.index, np.float32)
        return self

    def _float64(self) -> Self:
        return self._with(self.coordinates, self.index, np.float64)

    @property
    def _unit_roundoff(self) -> float:
        return float(np.finfo(self.dtype).eps) / 2

    def _chosen(self, matrix: Array) -> Array:
        """These points' rows of a matrix: a view, if they are a run."""
        index = self.index
        if len(index) and index[-1] - index[0] == len(index) - 1 and (np.diff(index) == 1).all():
            return matrix if len(index) == matrix.shape[0] else matrix[index[0] : index[-1] + 1]
        return matrix[index]

    def _matrix(self) -> Array:
        if self._rows is None:
            self._rows = self._chosen(self.coordinates.matrix(self.dtype))
        return self._rows

    def _offsets(self) -> tuple[Array, Array]:
        return self.coordinates.cached(type(self).__name__, self.dtype, self._make_offsets)

    def _formula(self, other: Self) -> tuple[Array, Array, Array, int, float]:
        """The kernel as a function of the products, in the form that `loops` describes."""
        own, noise = self._offsets()
        return own, other._offsets()[0], noise, self.degree, LOWEST_POWER[self.dtype]

    def _compiled(self, other: Self) -> bool:
        """It depends on the whole tables, so that all tiles of a job are rounded alike."""
        return (
            self.coordinates.n_samples * other.coordinates.n_samples * self.coordinates.numpy_cost
            > _WORTH_COMPILING
        )

    def _fused(self, other: Self) -> bool:
        system = self.coordinates.system
        narrow = system.n_features <= max(_PANEL_COLUMNS, 16 * system.row_nonzeros)
        return system.packed and narrow and self.dtype is other.dtype and self._compiled(other)

    def _sides(self, other: Self) -> tuple[Any, ...]:
        return (
            self.coordinates.packed(self.dtype),
            self.index,
            other.coordinates.packed(self.dtype),
            other.index,
        )

    def _sweep(self, other: Self, flat: Array, right: Array, left: Array) -> tuple[Array, Array]:
        system = self.coordinates.system
        sums: tuple[Array, Array] = np.zeros(len(self)), np.zeros(len(other), self.dtype)
        width = system.n_features * (1 + system.manhattan)
        _loops().sweep(
            *self._sides(other), width, system.manhattan, self._formula(other), flat, right, left, *sums
        )
        return sums

    def _inner_products(self, other: Self) -> Array:
        return rows.dense(self._matrix() @ other._matrix().T)

    def tile(self, other: Self) -> Array:
        if self.dtype is not other.dtype:  # only one side was fit for float32
            return self._float64().tile(other._float64()).astype(self.dtype, copy=False)
        if not self._compiled(other):
            return self._finish(self._inner_products(other), other)
        system = self.coordinates.system
        tile = np.empty((len(self), len(other)), self.dtype) if system.packed else self._inner_products(other)
        if self._fused(other):
            self._sweep(other, tile.reshape(-1), _NONE, _NONE)
            return tile
        if system.packed:
            _loops().inverted_products(*self._sides(other), system.manhattan, tile)
        _loops().finish(tile.reshape(-1), self.index, other.index, self._formula(other))
        return tile

    def _tile_entries(self, other: Self, outputs: int) -> int:
        system = self.coordinates.system
        if self._fused(other):
            large = outputs <= 1
        elif system.packed and self._compiled(other):
            return _INVERTED_TILE
        else:
            large = system.n_features >= _WIDE and outputs > 0
        return _LARGE_TILE if large else super()._tile_entries(other, outputs)

    def _products(self, other: Self, right: Array, left: Array | None) -> tuple[Array, Array | None]:
        if right.shape[1] != 1 or not self._fused(other):
            return super()._products(other, right, left)
        if len(right) != len(other):  # compiled loops check no bounds
            raise ValueError(f"There are {len(right)} coefficients for {len(other)} points.")
        vectors = (_NONE if c is None else np.array(c[:, 0], np.float64) for c in (right, left))
        forward, backward = self._sweep(other, np.empty(0, self.dtype), *vectors)
        return forward[:, None], None if left is None else backward[:, None]
