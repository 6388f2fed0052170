"""Singular normal equations, solved for the coefficients of least norm in the user's units."""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.linalg.factors import TSQR, factored, revealing_rank

# Of a unit column's square. A smaller remainder may be rounding in a long sum; if it is not, the proof fails.
_GRAM_RANK_CUT = 1e-9
# Taking out the null space is cheaper than a basis of its complement, but cancels where units differ.
_WORTH_PROJECTING, _ALIKE = 100, 1e4


def _triangular(upper: Array, rhs: Array, trans: int = 0) -> Array:
    return scipy.linalg.solve_triangular(upper, rhs, trans=trans, check_finite=False) if rhs.size else rhs


def row_basis(matrix: Array) -> tuple[Array, Array, Array]:
    """`matrix[order] = lower @ basis.T` with orthonormal `basis`, accurate in columns of any scale.

    That takes Householder QR of the transpose with its rows sorted by size and its columns pivoted.
    """
    by_size = np.argsort(-np.abs(matrix).max(axis=0, initial=0.0))
    basis, upper, order = factored(
        scipy.linalg.qr, matrix.T[by_size], mode="economic", pivoting=True, check_finite=False
    )
    return upper.T, basis[np.argsort(by_size)], order


class MinimumNorm:
    """The last coordinate is the intercept, which is free and adds nothing to the norm.

    `upper` is the rank-revealing factor of the centred columns, scaled by `scale` and taken in `order`.
    """

    def __init__(self, upper: Array, order: Array, scale: Array, means: Array, total: float) -> None:
        rank = len(upper)
        self.upper, self.kept, self.scale = upper[:, :rank], order[:rank], scale[:, None]
        self.means, self.total = means[:, None], total
        self.basis = self.null_basis = None
        if 0 < rank < len(order):
            # Each dependent column in terms of the kept ones. Noise here would tie together columns
            # whose units may lie many powers of ten apart.
            recipes = _triangular(self.upper, upper[:, rank:])
            noise = 100 * EPSILON / np.abs(self.upper.diagonal()).min()
            recipes[np.abs(recipes) < min(noise, 1e-11)] = 0.0
            if rank > max(_WORTH_PROJECTING, len(order) / 2) and scale.max() < _ALIKE * scale.min():
                idle = np.vstack([-recipes, np.eye(len(order) - rank)])[np.argsort(order)] / self.scale
                self.null_basis = row_basis(idle.T)[1]
                return
            equations = np.empty((rank, len(order)))
            equations[:, order] = np.hstack([np.eye(rank), recipes]) * scale[order]
            self.lower, self.basis, self.equation_order = row_basis(equations)

    @classmethod
    def from_gram(cls, gram: Array) -> "MinimumNorm":
        total = gram[-1, -1]
        means = gram[-1, :-1] / (total or 1.0)
        scale = _scale(gram.diagonal()[:-1])
        centred = (gram[:-1, :-1] - total * np.outer(means, means)) / np.outer(scale, scale)
        upper, order, rank, _ = lapack.dpstrf(centred, tol=_GRAM_RANK_CUT)
        return cls(np.triu(upper[:rank]), order - 1, scale, means, total)

    @classmethod
    def from_root(cls, root: TSQR) -> "MinimumNorm":
        columns, ones = root.upper[:, :-1], root.upper[:, -1]
        total = float(ones @ ones)
        means = ones @ columns / (total or 1.0)
        scale = _scale((columns**2).sum(axis=0))
        return cls(*revealing_rank((columns - np.outer(ones, means)) / scale), scale, means, total)

    def solve(self, g: Array) -> Array:
        centred = (g[:-1] - self.means * g[-1]) / self.scale
        basic = _triangular(self.upper, _triangular(self.upper, centred[self.kept], trans=1))
        x = np.zeros_like(g)
        if self.basis is None:
            x[self.kept] = basic / self.scale[self.kept]
            if self.null_basis is not None:
                x[:-1] -= self.null_basis @ (self.null_basis.T @ x[:-1])
        else:
            x[:-1] = self.basis @ _triangular(self.lower.T, basic[self.equation_order], trans=1)
        x[-1] = g[-1] / (self.total or 1.0) - self.means[:, 0] @ x[:-1]
        return x


def _scale(squares: Array) -> Array:
    return np.sqrt(squares + (squares == 0))
