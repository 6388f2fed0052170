"""`Submatrices` for a matrix that is known as RᵀR, and whose condition number exceeds float64."""

from collections.abc import Callable

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.linalg.factors import JITTER, TSQR, Factor, PartialFactor


class QRSubmatrices:
    """Each face is factored anew, by QR."""

    exact, jitter = True, 100 * JITTER**2  # just above the rounding in the root

    def __init__(self, root: Array) -> None:
        self.root = root
        squares = np.einsum("ij,ij->j", root, root)
        self.diagonal = squares + (squares <= 0)

    def times(self, v: Array) -> Array:
        return self.root.T @ (self.root @ v)

    def judge(self, overshot: bool) -> None:
        pass

    def solver(self, free: Array, ridge: Array | None, firmness: Array) -> Callable[[Array], Array]:
        extra = self.jitter * self.diagonal + (0.0 if ridge is None else ridge)
        scale = np.sqrt(self.diagonal + extra)[free]
        columns = np.vstack([self.root[:, free], np.diag(np.sqrt(extra[free]))]) / scale
        return PartialFactor(Factor(TSQR(columns).upper, scale), np.flatnonzero(free)).solve
