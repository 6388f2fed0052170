"""Points of the Gaussian and Laplacian kernels."""

import math
from typing import Self

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import checkpoint, spans
from thalweg.kernels.points import Points
from thalweg.kernels.vectors.coordinates import LOWEST_POWER, Coordinates, CoordinateSystem
from thalweg.kernels.vectors.points import VectorPoints

# The norm beyond which a row is far from the centre: products of two such rows lose four digits of float64,
# or two of float32, to cancellation.
_FAR: dict[type, float] = {np.float64: 2.0**13, np.float32: 2.0**8}
_MOST_FAR = 0.1  # the share of far rows up to which float32 still pays
_OTHER_ROUNDINGS = 16  # in the coordinates, the norms and their sum
_PAIR_ENTRIES = 2**18  # differences that are held at once


class DistancePoints(VectorPoints):
    """k(x, y) = 2^(x·y − x·x/2 − y·y/2), where the coordinate system defines the product.

    That cancels only if both rows are far from the centre. Then it serves to rule out pairs whose value is
    0, and the others are computed from the differences of the original numbers.
    """

    degree = 0

    @classmethod
    def of(cls, X: Array, gamma: float, manhattan: bool) -> "DistancePoints":
        rate = 2 * gamma / math.log(2)
        system = CoordinateSystem.around(
            X, rate if manhattan else math.sqrt(rate), centred=True, manhattan=manhattan
        )
        return cls(Coordinates(X, system))

    def _with(self, coordinates: Coordinates, index: Array | None, dtype: type) -> Self:
        return type(self)(coordinates, index, dtype)

    def diagonal(self) -> Array:
        return np.ones(len(self))

    def errors(self) -> Array:
        return self.coordinates.cached("errors", self.dtype, self._make_errors)[self.index]

    def _make_errors(self) -> Array:
        """Roundings × the size of the terms. Those of a row y that is D further out are damped by exp(−D).

        Float64 counts every rounding, and again for the noise that it sets to 0. Float32 lets them partly
        cancel, with room for rows of equal numbers, in which they do not.
        """
        coordinates = self.coordinates
        norms = np.minimum(coordinates.norms, _FAR[self.dtype]) * math.log(2) / 2
        term_sizes = 2 * norms + 0.4 if coordinates.system.manhattan else np.square(2 * np.sqrt(norms) + 0.61)
        if self.dtype is np.float64:
            return self._unit_roundoff * (2 * (coordinates.terms + _OTHER_ROUNDINGS) * term_sizes + 8)
        roundings = np.maximum(
            1.5 * np.sqrt(coordinates.terms) + 4, coordinates.system.packed * coordinates.terms / 4
        )
        return self._unit_roundoff * (roundings * term_sizes + 8)

    def _fits_float32(self) -> bool:
        coordinates = self.coordinates
        far = np.count_nonzero(coordinates.norms > _FAR[np.float32])
        return coordinates.largest < 1e30 and far <= _MOST_FAR * coordinates.n_samples

    def _make_offsets(self) -> tuple[Array, Array]:
        """An exponent within rounding of 0 is 0, which makes k(x, x) exactly 1 in float64."""
        halves = self.coordinates.norms / 2
        noise = -EPSILON * (self.coordinates.terms + _OTHER_ROUNDINGS) * halves
        return halves.astype(self.dtype), noise.astype(self.dtype)

    def _finish(self, products: Array, other: Self) -> Array:
        own, theirs, noise, _, _ = self._formula(other)
        products -= own[self.index, None] + theirs[other.index]
        np.putmask(products, products > noise[self.index, None], 0)
        return self._powers(products)

    def _powers(self, exponents: Array) -> Array:
        lowest = LOWEST_POWER[self.dtype]
        if exponents.min(initial=0) < lowest:
            np.putmask(exponents, exponents < lowest, -np.inf)
        return np.exp2(exponents, out=exponents).astype(self.dtype, copy=False)

    def _far(self) -> Array:
        return np.flatnonzero(self.coordinates.norms[self.index] > _FAR[self.dtype])

    def _far_pairs(self, other: Self) -> tuple[Array, Array] | None:
        """The far rows of each side, if both have some."""
        if (
            self.dtype is not other.dtype
            or min(self.coordinates.largest, other.coordinates.largest) <= _FAR[self.dtype]
        ):
            return None
        own, theirs = self._far(), other._far()
        return (own, theirs) if len(own) and len(theirs) else None

    def tile(self, other: Self) -> Array:
        if self.coordinates.system.manhattan and not self._compiled(other):
            return self._direct(other, np.ones((len(self), len(other)), bool))
        tile = super().tile(other)
        if far := self._far_pairs(other):
            own, theirs = self.take(far[0]), other.take(far[1])
            bounds = (_UpperBounds(side.coordinates, side.index, side.dtype) for side in (own, theirs))
            tile[np.ix_(*far)] = own._direct(theirs, VectorPoints.tile(*bounds) > 0)
        return tile

    def _direct(self, other: Self, wanted: Array) -> Array:
        """The wanted values from differences; the others may be left at 0."""
        system, X, Y = (
            self.coordinates.system,
            self._chosen(self.coordinates.X),
            other._chosen(other.coordinates.X),
        )
        scale = -(system.factor if system.manhattan else system.factor**2) / 2
        if scipy.sparse.issparse(X) or scipy.sparse.issparse(Y):
            X, Y = scipy.sparse.csr_array(X.astype(np.float64)), scipy.sparse.csr_array(Y.astype(np.float64))
        elif np.count_nonzero(wanted) > wanted.size / 8:  # all pairs at once are that much faster
            return self._powers(scale * cdist(X, Y, "cityblock" if system.manhattan else "sqeuclidean"))
        tile: Array = np.zeros(wanted.shape, self.dtype)
        i, j = np.nonzero(wanted)
        entries = len(i) * (X.size + Y.size) // max(sum(wanted.shape), 1)
        for span in spans(len(i), entries // _PAIR_ENTRIES):
            checkpoint()
            differences = X[i[span]].astype(np.float64) - Y[j[span]]
            sizes = abs(differences) if system.manhattan else differences * differences
            tile[i[span], j[span]] = self._powers(scale * sizes.sum(axis=1))
        return tile

    def _products(self, other: Self, right: Array, left: Array | None) -> tuple[Array, Array | None]:
        if not (far := self._far_pairs(other)):
            return super()._products(other, right, left)
        own, theirs = far
        if len(own) > len(self) / 4 or right.shape[1] != 1 or not self._fused(other):
            return Points._products(self, other, right, left)
        # The fused loop cannot mend pairs of far rows, so their sums are done again from tiles.
        forward, backward = super()._products(other, right, left)
        forward[own] = Points._products(self.take(own), other, right, None)[0]
        if left is not None and backward is not None:
            backward[theirs] = Points._products(other.take(theirs), self, left, None)[0]
        return forward, backward


class _UpperBounds(DistancePoints):
    """With the norms lowered by their rounding, a value is 0 only where the true one is."""

    def _make_offsets(self) -> tuple[Array, Array]:
        halves, noise = super()._make_offsets()
        slack = 4 * self._unit_roundoff * (self.coordinates.terms + _OTHER_ROUNDINGS)
        return (halves * (1 - slack)).astype(self.dtype), noise
