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
from thalweg.linalg.accurate_product import accurate_product

_STRIP_ENTRIES = 2**17  # stays in the second-level cache


@lru_cache(maxsize=2)
def _terms(variables: int, degree: int) -> tuple[Array, Array]:
    """The variable in each factor of each monomial, and the roots of the multinomial coefficients."""
    factors = np.array(list(combinations_with_replacement(range(variables), degree)), np.intp).T
    repeats = [(factors[: k + 1] == factors[k]).sum(axis=0) for k in range(degree)]
    return factors, np.sqrt(np.prod([(k + 1) / repeats[k] for k in range(degree)], axis=0))


def _with_ones(X: Array) -> Array:
    return np.column_stack([rows.dense(X), np.ones(X.shape[0])])


def monomial_count(kernel: Polynomial, n_features: int) -> int:
    """How many monomials the kernel has at most: C(variables + degree − 1, degree)."""
    return math.comb(n_features + (kernel.coef0 > 0) + int(kernel.degree) - 1, int(kernel.degree))


class Monomials(NamedTuple):
    """All products of `degree` of the variables [x, 1] @ `axes`."""

    axes: Array  # (columns + 1, variables)
    degree: int

    @classmethod
    def spanning(cls, kernel: Polynomial, X: Array) -> "Monomials":
        """The monomials whose inner products are this definite kernel between any row and those of X.

        A rotation leaves the kernel as it is. On the principal axes, offsets and nearly equal columns turn
        into mere differences of scale, which the linear solvers do not mind.
        """
        scales = np.sqrt(np.append(np.full(X.shape[1], kernel.gamma), kernel.coef0))
        used = X.shape[1] + (kernel.coef0 > 0)
        rotation = np.linalg.svd((_with_ones(X) * scales)[:, :used], full_matrices=False).Vh.T
        return cls(np.diag(scales)[:, :used] @ rotation, int(kernel.degree))

    @property
    def n_monomials(self) -> int:
        return len(_terms(self.axes.shape[1], self.degree)[1])

    def _strips(self, X: Array) -> list[slice]:
        return spans(X.shape[0], min(X.shape[0], -(-X.shape[0] * self.n_monomials // _STRIP_ENTRIES)))

    def _of_strip(self, X: Array) -> Array:
        factors, weights = _terms(self.axes.shape[1], self.degree)
        # On a minor axis the sum cancels. Times powers of the major ones, its rounding would be a feature.
        variables = accurate_product(_with_ones(X), self.axes)
        return math.prod((variables.take(factor, axis=1) for factor in factors), start=weights)

    def of(self, X: Array) -> Array:
        """The monomials of each row, as (n_samples, n_monomials)."""
        features = np.empty((X.shape[0], self.n_monomials))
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
