"""The step that blocked Cholesky factorisations with pivoting share."""

import numpy as np
from scipy.linalg import lapack

from thalweg._runtime.arrays import Array


def pivot_block(block: Array, tolerance: float, floors: Array | None = None) -> tuple[Array, Array]:
    """The pivots p of a semi-definite block, largest first, and L⁻¹ for which block[p][:, p] = L Lᵀ.

    It stops at the first pivot that is not above `tolerance`, or not above its own row's entry of `floors`.
    """
    lower, order, rank, _ = lapack.dpstrf(block, tolerance, lower=1)
    pivots = order[:rank] - 1
    if floors is not None:
        above = lower.diagonal()[:rank] ** 2 > floors[pivots]
        rank = rank if above.all() else int(above.argmin())
    if not rank:
        return pivots[:0], np.empty((0, 0))
    return pivots[:rank], np.tril(lapack.dtrtri(lower[:rank, :rank], lower=1)[0])
