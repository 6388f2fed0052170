"""A symmetric matrix whose principal submatrices are solved one after another, as faces change."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from thalweg._runtime.arrays import Array
from thalweg.linalg.factors import JITTER, Factor, PartialFactor, cholesky, small_cholesky

_WORTH_EXTENDING = 48  # smaller factors are quicker to make anew


def times_mostly_zero(symmetric: Array, v: Array) -> Array:
    """For a vector, or a matrix most of whose rows may be 0."""
    if len(v) > 200:
        nonzero = np.flatnonzero(v.reshape(len(v), -1).any(axis=1))
        if len(nonzero) < len(v) // (4 if v.size == len(v) else 2):  # a product with a vector is quicker
            return (v[nonzero].T @ symmetric[nonzero]).T
    return symmetric @ v


class Submatrices:
    """The last factor is kept up to its first coordinate that has gone, and extended from there."""

    exact, jitter = True, JITTER

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.diagonal = matrix.diagonal() + (matrix.diagonal() <= 0)
        self.order = np.zeros(0, np.intp)

    def times(self, v: Array) -> Array:
        return times_mostly_zero(self.matrix, v)

    def judge(self, overshot: bool) -> None:
        pass

    def solver(self, free: Array, ridge: Array | None, firmness: Array) -> Callable[[Array], Array]:
        if ridge is None and (solve := self._small_solver(free)):
            return solve
        if ridge is not None or not self._extend(free, firmness):
            order = _firmest_first(free, firmness)
            block = self.matrix[order[:, None], order]
            if ridge is not None:
                np.fill_diagonal(block, block.diagonal() + ridge[order])
            self.order, self.factor = order, cholesky(block)
        solve = PartialFactor(self.factor, self.order).solve
        if ridge is not None:
            self.order = self.order[:0]
        return solve

    def _small_solver(self, free: Array) -> Callable[[Array], Array] | None:
        """With the fewest calls, which cost more than its arithmetic."""
        (which,) = free.nonzero()
        if not 0 < len(which) <= _WORTH_EXTENDING:
            return None
        block = self.matrix[which[:, None], which]
        block.flat[:: len(which) + 1] = self.diagonal[which]
        upper = small_cholesky(block)

        def solve(b: Array) -> Array:
            x = np.zeros(b.shape)
            x[which] = lapack.dpotrs(upper, b[which])[0]
            return x

        return None if upper is None else solve

    def _extend(self, free: Array, firmness: Array) -> bool:
        staying = free[self.order]
        kept = len(staying) if staying.all() else int(staying.argmin())
        if kept < max(_WORTH_EXTENDING, len(staying) // 3):
            return False
        old, free = self.order[:kept], free.copy()
        free[old] = False
        new = _firmest_first(free, firmness)
        order = np.concatenate([old, new])
        if len(new) or kept < len(staying):
            scale = np.sqrt(self.diagonal[order])
            upper = np.zeros((len(order),) * 2, order="F")
            upper[:kept, :kept] = self.factor.upper[:kept, :kept]
            if len(new):
                columns = (self.matrix[new][:, order] / scale / scale[kept:, None]).T
                upper[:kept, kept:] = side = blas.dtrsm(
                    1.0, self.factor.upper[:kept, :kept], columns[:kept], trans_a=1
                )
                schur_complement = columns[kept:] - side.T @ side + JITTER * np.eye(len(new))
                upper[kept:, kept:], failed = lapack.dpotrf(schur_complement)
                if failed:
                    return False
            self.order, self.factor = order, Factor(upper, scale)
        return True


def _firmest_first(free: Array, firmness: Array) -> Array:
    which = np.flatnonzero(free)
    return which[np.argsort(-firmness[which], kind="stable")]
