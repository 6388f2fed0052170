"""The rows of a wide matrix, in orthonormal coordinates of their own span."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from thalweg._runtime.arrays import Array, to_host
from thalweg._runtime.threads import each, spans
from thalweg.linalg.minimum_norm import row_basis
from thalweg.matrices.base import Matrix
from thalweg.matrices.storage import dense_matrix

_RANK_CUT = 1e-13


class Span:
    """X − centre = coordinates · Qᵀ for an orthonormal Q. `lift(u)` is Q u.

    The fast way factors X Xᵀ, in which columns 10⁷ times smaller than the largest vanish. The `stable` way
    keeps them, at the price of a dense copy.
    """

    def __init__(self, X: Matrix, centre: Array, stable: bool, max_rank: int | None = None) -> None:
        max_rank = max_rank or X.shape[0]
        self.X, self.centre = X, centre
        self.basis: Array | None = None
        if stable:
            centred = to_host(X.dense()) - centre
            lower, basis, order = row_basis(centred)
            # A direction is real if it holds more than rounding of some column.
            sizes = np.abs(basis).T @ np.sqrt((centred**2).sum(axis=0) + len(centred) * centre**2)
            real = np.linalg.norm(lower, axis=0) > _RANK_CUT * sizes
            real[0], real[max_rank:] = True, False
            lower, self.basis = lower[:, real], basis[:, real]
        else:
            outer = X.outer_products(centre)
            upper, order, rank, _ = lapack.dpstrf(
                outer, tol=_RANK_CUT * outer.diagonal().max(), overwrite_a=True
            )
            rank = min(max(rank, 1), max_rank)
            lower, order = np.triu(upper[:rank]).T, order - 1
            self.kept = order[:rank]
            self.lower = lower[: len(self.kept)]
        self.coordinates = dense_matrix(X.here(lower[np.argsort(order)]))

    def lift(self, u: Array) -> Array:
        if self.basis is not None:
            return self.basis @ u
        mix = np.zeros((self.X.shape[0], u.shape[1]))
        if self.lower[0, 0] > 0:
            mix[self.kept] = solve_triangular(self.lower, u, lower=True, trans=1, check_finite=False)
        parts = each(lambda cut: self.X.rows(cut).transposed_times(self.X.here(mix[cut])), spans(len(mix), 2))
        return to_host(sum(parts[1:], parts[0])) - np.outer(self.centre, mix.sum(axis=0))
