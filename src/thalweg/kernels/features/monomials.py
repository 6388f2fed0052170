"""The polynomial kernel's features: (gamma x·y + coef0)^degree is the inner product of weighted monomials.

Each monomial keeps its own relative precision. A kernel value keeps only that of the largest, so on unscaled
columns the monomials hold functions that no sum of kernel values in float64 can.
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy.linalg

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import each, spans
from thalweg.kernels import rows
from thalweg.kernels.features.nystrom import TERM_ERROR
from thalweg.kernels.vectors.kernels import Polynomial

_STRIP_ENTRIES = 2**17  # stays in the second-level cache


@lru_cache(maxsize=2)
def _terms(variables: int, degree: int) -> tuple[Array, Array]:
    """The variable in each factor of each monomial, and the roots of the multinomial coefficients."""
    factors = np.array(list(combinations_with_replacement(range(variables), degree)), np.intp).T
    repeats = [(factors[: k + 1] == factors[k]).sum(axis=0) for k in range(degree)]
    return factors, np.sqrt(np.prod([(k + 1) / repeats[k] for k in range(degree)], axis=0))


def _with_ones(X: Array) -> Array:
    return np.column_stack([rows.dense(X), np.ones(X.shape[0])])


def _leading_bits(matrix: Array, bits: int, axis: int) -> list[Array]:
    """Three matrices that add up to this one exactly.

    Along `axis`, the entries of each of the first two are whole multiples of one power of 2, of so many bits.
    """
    exponents = np.frexp(np.abs(matrix).max(axis=axis, keepdims=True))[1]
    first = np.ldexp(np.rint(np.ldexp(matrix, bits - exponents)), exponents - bits)
    rest = matrix - first
    second = np.ldexp(np.rint(np.ldexp(rest, 2 * bits - exponents)), exponents - 2 * bits)
    return [first, second, rest - second]


def _accurate_product(A: Array, B: Array) -> Array:
    """A @ B as if computed in nearly twice the precision and then rounded, so that its sums may cancel.

    The factors are cut into slices with so few bits that BLAS multiplies the leading ones without rounding
    (Ozaki, Ogita, Oishi and Rump, 2012).
    """
    exponents = np.frexp(np.abs(B).max(axis=1))[1]
    A, B = np.ldexp(A, exponents), np.ldexp(B, -exponents[:, None])
    bits = (53 - len(B).bit_length()) // 2
    A1, A2, A3 = _leading_bits(A, bits, axis=1)
    B1, B2, B3 = _leading_bits(B, bits, axis=0)
    leading = A1 @ B1 + (A1 @ B2 + A2 @ B1)
    return leading + (A1 @ B3 + A2 @ (B2 + B3) + A3 @ B)


def monomial_count(kernel: Polynomial, width: int) -> int:
    """How many there are at most, for rows with so many columns."""
    return math.comb(width + (kernel.coef0 > 0) + int(kernel.degree) - 1, int(kernel.degree))


class Monomials(NamedTuple):
    """All products of `degree` of the variables [x, 1] @ `axes`."""

    axes: Array  # (columns + 1, variables)
    degree: int

    @classmethod
    def spanning(cls, kernel: Polynomial, X: Array) -> "Monomials":
        """Those whose inner products are the kernel between any row and these. It must be definite.

        A rotation leaves the kernel as it is. On the principal axes, offsets and nearly equal columns turn
        into mere differences of scale, which the linear solvers do not mind.
        """
        scales = np.sqrt(np.append(np.full(X.shape[1], kernel.gamma), kernel.coef0))
        used = X.shape[1] + (kernel.coef0 > 0)
        rotation = np.linalg.svd((_with_ones(X) * scales)[:, :used], full_matrices=False).Vh.T
        return cls(np.diag(scales)[:, :used] @ rotation, int(kernel.degree))

    @property
    def width(self) -> int:
        return len(_terms(self.axes.shape[1], self.degree)[1])

    def _strips(self, X: Array) -> list[slice]:
        return spans(X.shape[0], min(X.shape[0], -(-X.shape[0] * self.width // _STRIP_ENTRIES)))

    def _of_strip(self, X: Array) -> Array:
        factors, weights = _terms(self.axes.shape[1], self.degree)
        # On a minor axis the sum cancels. Times powers of the major ones, its rounding would be a feature.
        variables = _accurate_product(_with_ones(X), self.axes)
        return math.prod((variables.take(factor, axis=1) for factor in factors), start=weights)

    def of(self, X: Array) -> Array:
        """(rows, monomials)"""
        features = np.empty((X.shape[0], self.width))
        each(lambda strip: np.copyto(features[strip], self._of_strip(X[strip])), self._strips(X))
        return features

    def times(self, X: Array, coefficients: Array) -> Array:
        """`of(X) @ coefficients`, without holding the monomials."""
        return np.vstack(each(lambda strip: self._of_strip(X[strip]) @ coefficients, self._strips(X)))


class MonomialBasis:
    """As `nystrom.NystromBasis`, from orthonormal `directions` that span the centres' monomials."""

    def __init__(self, features: Array, centres: Array) -> None:
        """`features` are the monomials of all rows, and `centres` the indices of some."""
        self.kept, self.columns = np.arange(len(centres)), features[centres].T
        # Householder's method keeps the digits of small rows if it pivots, and they come last.
        order = np.argsort(-np.abs(self.columns).max(axis=1), kind="stable")
        directions = scipy.linalg.qr(self.columns[order], mode="economic", pivoting=True)[0]
        directions = directions[np.argsort(order)]
        # Within that span, turn them so that the rows' coordinates are nearly uncorrelated (Stewart's QLP).
        triangle, pivots = scipy.linalg.qr(features @ directions, mode="r", pivoting=True)
        self.directions = directions[:, pivots] @ np.linalg.qr(triangle[: len(pivots)].T).Q
        lengths = np.linalg.norm(features, axis=1, keepdims=True)
        self.shares = (np.abs(features) / (lengths + TINY)).max(axis=0)  # of a row's length, at most

    def expand(self, w: Array) -> Array:
        """The centres' coefficients, as far as float64 can hold them."""
        return np.linalg.lstsq(self.columns, self.directions @ w)[0]

    def rounding(self, w: Array) -> tuple[Array, float]:
        """As `NystromBasis.rounding`, for the monomials' coefficients `directions @ w`."""
        terms = np.abs(self.directions) @ np.abs(w)
        return TERM_ERROR * self.shares @ terms, 2 * TERM_ERROR * float(np.vdot(terms, terms))
