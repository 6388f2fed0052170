"""Points of the linear, polynomial and sigmoid kernels."""

from typing import Self

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.kernels import rows
from thalweg.kernels.points import Points, integer_power
from thalweg.kernels.vectors.coordinates import Coordinates
from thalweg.kernels.vectors.points import VectorPoints
from thalweg.matrices import Matrix, as_matrix

_FLOAT32_RANGE = 1e20  # leaves room for coefficients and sums
_OTHER_ROUNDINGS = 6  # in the coordinates, the shift and each multiplication


class PolynomialPoints(VectorPoints):
    """k(x, y) = (x·y + shift)^degree, where the coordinate system sets the scale."""

    def __init__(
        self,
        coordinates: Coordinates,
        index: Array | None = None,
        dtype: type = np.float64,
        shift: float = 0.0,
        degree: int = 1,
    ) -> None:
        super().__init__(coordinates, index, dtype)
        self.shift, self.degree = shift, degree
        if not coordinates.largest + abs(shift) < 1e300 ** (1 / degree):
            raise rows.bad_values(coordinates.X)

    def _with(self, coordinates: Coordinates, index: Array | None, dtype: type) -> Self:
        return type(self)(coordinates, index, dtype, self.shift, self.degree)

    def diagonal(self) -> Array:
        return (self.coordinates.norms[self.index] + self.shift) ** self.degree

    def errors(self) -> Array:
        """With a negative shift, these are relative to the kernel with the opposite shift."""
        return self._unit_roundoff * self.degree * (self.coordinates.terms[self.index] + _OTHER_ROUNDINGS)

    def _fits_float32(self) -> bool:
        bases, limit = self.coordinates.norms + self.shift, _FLOAT32_RANGE ** (1 / self.degree)
        return self.shift >= 0 and bool((((bases > 1 / limit) & (bases < limit)) | (bases == 0)).all())

    def _make_offsets(self) -> tuple[Array, Array]:
        offsets: Array = np.full(self.coordinates.n_samples, -self.shift / 2, self.dtype)
        return offsets, offsets

    def _finish(self, products: Array, other: Self) -> Array:
        products += self.shift
        return integer_power(products, self.degree)


class LinearPoints(PolynomialPoints):
    """k(x, y) = x·y"""

    def features(self) -> Matrix:
        return as_matrix(self._chosen(self.coordinates.X))


class SigmoidPoints(PolynomialPoints):
    """k(x, y) = tanh(x·y + shift)"""

    def diagonal(self) -> Array:
        return np.tanh(super().diagonal())

    def _fits_float32(self) -> bool:
        return False

    def tile(self, other: Self) -> Array:
        tile = super().tile(other)
        return np.tanh(tile, out=tile)

    _tile_entries = Points._tile_entries
    _products = Points._products
