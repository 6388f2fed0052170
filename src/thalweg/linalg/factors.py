"""Factorisations of positive semi-definite matrices, on the host or on a GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack, qr

from thalweg._runtime.arrays import Array, beside, namespace, on_device, to_host
from thalweg._runtime.threads import undisturbed

_LONG = 1e9  # products in a factorisation that takes some tenths of a second
_BY_NUMPY = range(150, 1200)  # sizes at which its Cholesky, which releases the GIL, is as fast as SciPy's
_RANK_CUT = 1e-13  # exact dependence leaves about 1e-15
_TINY = 1e-300  # on the diagonal, for a column of zeros
JITTER = 1e-13  # just above the rounding in a Gram matrix with a unit diagonal


class Factor:
    """Solves H x = g, given an upper triangle with H = (upper·diag(scale))ᵀ (upper·diag(scale))."""

    def __init__(self, upper: Array, scale: Array) -> None:
        self.upper = upper
        self.scale = to_host(scale)
        self.inverse: Array | None = None
        if on_device(upper):  # where a triangular solve is sequential, and so slower than a product
            from cupyx.scipy.linalg import solve_triangular

            self.inverse = solve_triangular(upper, namespace(upper).eye(len(upper), dtype=upper.dtype))
        else:
            self.upper = np.asfortranarray(upper)

    def solve(self, g: Array) -> Array:
        """For a matrix `g` of right-hand sides on the host."""
        g = g / self.scale[:, None]
        size = np.abs(g).max() or 1.0  # keeps a float32 factor within its range
        g = (g / size).astype(self.upper.dtype, copy=False)
        if self.inverse is not None:
            x = to_host(self.inverse @ (self.inverse.T @ beside(self.upper, g)))
        elif g.shape[1] == 1:
            trsv = blas.strsv if g.dtype == np.float32 else blas.dtrsv
            x = trsv(self.upper, trsv(self.upper, g[:, 0], trans=1))[:, None]
        else:
            x = lapack.get_lapack_funcs("potrs", (g,))(self.upper, g)[0]
        return x * (size / self.scale[:, None])


def _positive(diagonal: Array) -> Array:
    return diagonal + (diagonal <= 0)


def cholesky(matrix: Array, jitter: float = JITTER) -> Factor:
    """Factor a symmetric matrix, which is overwritten. It is scaled to a unit diagonal, so the units of
    its coordinates do not matter, and given just enough extra diagonal to be definite."""
    scale = np.sqrt(_positive(matrix.diagonal()))
    if not len(matrix):
        return Factor(matrix, scale)
    matrix *= 1 / scale
    matrix *= 1 / scale[:, None]
    while jitter < 1e3:
        np.fill_diagonal(matrix, 1.0 + jitter)
        if (upper := _upper_factor(matrix)) is not None:
            return Factor(upper, scale)
        jitter *= 30
    raise FloatingPointError("The curvature overflowed.")


def small_cholesky(matrix: Array, jitter: float = JITTER) -> Array | None:
    """The upper factor for `dpotrs`, once the diagonal has grown by the share `jitter`, or else None.

    It is `cholesky` in the fewest calls, for inner loops: on the host, in float64, and without a second try.
    `matrix` is overwritten.
    """
    matrix.flat[:: len(matrix) + 1] = (1 + jitter) * matrix.diagonal() + _TINY
    upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    return None if failed else upper


def _upper_factor(matrix: Array) -> Array | None:
    if on_device(matrix):
        upper = np.linalg.cholesky(matrix).T
    elif len(matrix) in _BY_NUMPY and matrix.dtype == np.float64:
        try:
            upper = np.linalg.cholesky(matrix.T).T
        except np.linalg.LinAlgError:
            return None
    else:
        upper, failed = lapack.get_lapack_funcs("potrf", (matrix,))(matrix.T, clean=False)
        return None if failed else upper
    return upper if np.isfinite(upper.diagonal()).all() else None


def factored(method: Callable[..., Any], matrix: Array, **options: Any) -> Any:
    """`method(matrix)`, for one that releases the GIL. Ctrl-C need not wait for a long one."""
    work = partial(method, matrix, **options)
    return undisturbed(work) if matrix.size * min(matrix.shape) > _LONG and not on_device(matrix) else work()


class TSQR:
    """The R of a QR factorisation of some rows. Adding two gives that of both sets of rows.

    RᵀR is their Gram matrix, with all the digits that forming it would lose.
    """

    def __init__(self, rows: Array) -> None:
        self.upper = to_host(factored(np.linalg.qr, rows, mode="r"))

    def __add__(self, other: "TSQR") -> "TSQR":
        return TSQR(np.vstack([self.upper, other.upper]))

    def factor(self) -> "PartialFactor":
        scale = _positive(np.linalg.norm(self.upper, axis=0))
        upper, order = revealing_rank(self.upper / scale)
        kept = order[: len(upper)]
        return PartialFactor(Factor(upper[:, : len(kept)], scale[kept]), kept)


class PartialFactor(NamedTuple):
    """Solves for the coordinates that are `kept`. The others depend on them, and stay 0."""

    factor: Factor
    kept: Array

    def solve(self, g: Array) -> Array:
        x = np.zeros_like(g)
        if len(self.kept):
            x[self.kept] = self.factor.solve(g[self.kept])
        return x


def revealing_rank(columns: Array) -> tuple[Array, Array]:
    """The rows of R that stand above rounding in a pivoted QR of unit columns, and the columns' order."""
    upper, order = factored(qr, columns, mode="r", pivoting=True, check_finite=False)
    return upper[: np.count_nonzero(np.abs(upper.diagonal()) > _RANK_CUT)], order
