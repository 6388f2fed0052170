"""Cholesky's method on threads, for a large matrix that is given as panels of its lower triangle."""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each


class Indefinite(Exception):
    """A matrix has a negative eigenvalue, or rounding has given it one."""


class PanelCholesky:
    """The factor overwrites the panels. Its diagonal blocks are kept inverted, so solves are all products.

    Panel k holds the rows `cuts[k]`, as far as their diagonal block.
    """

    def __init__(self, panels: list[Array], cuts: list[slice]) -> None:
        self.panels, self.cuts, limits = panels, cuts, np.finfo(panels[0].dtype)
        self.tiny = np.sqrt(limits.tiny) / limits.eps**0.5
        self._invert(0)
        for k in range(len(cuts) - 1):
            each(partial(self._eliminate, k), range(k + 1, len(cuts)))

    def _flushed(self, block: Array) -> Array:
        """Products of tiny entries would be denormal, which is many times slower."""
        block *= np.abs(block) > self.tiny
        return block

    def _invert(self, k: int) -> None:
        cut, panel = self.cuts[k], self.panels[k]
        done = panel[:, : cut.start]
        factorise, invert = lapack.get_lapack_funcs(("potrf", "trtri"), (panel,))
        upper, failed = factorise((panel[:, cut] - done @ done.T if k else panel).T, overwrite_a=True)
        if failed or not np.isfinite(upper[-1, -1]):
            raise Indefinite
        panel[:, cut] = self._flushed(invert(upper, overwrite_c=True)[0].T)

    def _eliminate(self, k: int, row: int) -> None:
        cut, panel, pivot = self.cuts[k], self.panels[row], self.panels[k]
        rest = panel[:, cut] - panel[:, : cut.start] @ pivot[:, : cut.start].T
        panel[:, cut] = self._flushed(self._flushed(rest) @ pivot[:, cut].T)
        if row == k + 1:  # while the other threads go on with this column
            self._invert(row)

    def solve(self, b: Array) -> Array:
        size = np.abs(b).max() or 1.0
        x = (b / size).astype(self.panels[0].dtype, order="C")
        for cut, panel in zip(self.cuts, self.panels, strict=True):
            x[cut] = panel[:, cut] @ (x[cut] - panel[:, : cut.start] @ x[: cut.start])
        for cut, panel in zip(self.cuts[::-1], self.panels[::-1], strict=True):
            x[cut] = panel[:, cut].T @ x[cut]
            x[: cut.start] -= panel[:, : cut.start].T @ x[cut]
        return x.astype(np.float64) * size
