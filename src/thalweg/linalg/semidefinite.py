"""Tests of, and solves with, a symmetric positive semi-definite matrix that may be dense or sparse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from thalweg._runtime.arrays import EPSILON, Array

_SHIFT = 1e-12  # of the diagonal: well above the rounding in a factorisation
_NEGATIVE = 1e-10  # of the diagonal; an eigenvalue further below 0 is not put down to rounding
_REFINEMENTS = 3


def definite_solver(matrix: Any, diagonal: Array) -> Callable[[Array], Array]:
    """Solves (matrix + diag(diagonal)) x = b. It raises LinAlgError unless that sum is positive definite."""
    if not scipy.sparse.issparse(matrix):
        return partial(scipy.linalg.cho_solve, scipy.linalg.cho_factor(matrix + np.diag(diagonal)))
    from scipy.sparse.linalg import splu

    total = (matrix + scipy.sparse.diags_array(diagonal)).tocsc()
    try:  # with pivots on the diagonal, LU is Cholesky's factorisation in another form
        factor = splu(total, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise np.linalg.LinAlgError(str(error)) from None
    if (factor.perm_r != factor.perm_c).any() or not (factor.U.diagonal() > 0).all():
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return factor.solve


def _shift(matrix: Any, share: float) -> Array:
    diagonal = np.abs(matrix.diagonal())
    return share * np.where(diagonal > 0, diagonal, diagonal.max() or 1.0)


def is_semidefinite(matrix: Any) -> bool:
    try:
        definite_solver(matrix, _shift(matrix, _NEGATIVE))
    except np.linalg.LinAlgError:
        return False
    return True


def least_squares_solver(matrix: Any) -> Callable[[Array], Array]:
    """Solves matrix x = b as far as b lies in the matrix's range, by iterated Tikhonov regularisation."""
    try:
        solve = definite_solver(matrix, _shift(matrix, _SHIFT))
    except np.linalg.LinAlgError:
        solve = definite_solver(matrix, _shift(matrix, _NEGATIVE))

    def refined(b: Array) -> Array:
        x = solve(b)
        for _ in range(_REFINEMENTS - 1):
            x += solve(b - matrix @ x)
        return x

    return refined


def square_root(matrix: Array) -> Array:
    """An R with RᵀR equal to a dense matrix, from its eigenvectors."""
    scale = np.sqrt(_shift(matrix, 1.0))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    values[values < len(values) * EPSILON] = 0.0  # rounding must not give the null space curvature
    return np.sqrt(values)[:, None] * vectors.T * scale
