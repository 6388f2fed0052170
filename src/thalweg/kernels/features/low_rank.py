"""K ≈ L Lᵀ by Cholesky's method with random pivots, a block at a time.

A pivot is drawn in proportion to what is left of its diagonal entry, so no cluster or outlier is missed
(Chen, Epperly, Tropp and Webber, 2022).
"""

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import each, spans
from thalweg.kernels.points import Points
from thalweg.linalg.pivoted_cholesky import pivot_block
from thalweg.matrices.base import FLOPS_PER_NANOSECOND

BLOCK = 128  # candidates at a time: enough for fast products, few enough to repeat each other little
_REDUNDANT = 1e-3  # of a block's first pivot; smaller ones would magnify rounding, and can be drawn again
_ROUNDING = 32 * EPSILON  # of a diagonal entry
_CHUNK = 1024  # rows for a thread


class LowRank:
    """A factor L that may `grow` from no columns to `max_rank`. Rows count as much as their `weights`."""

    def __init__(self, points: Points, weights: Array, max_rank: int) -> None:
        self.points, self.weights = points, weights
        self.residual_diagonal = np.maximum(points.diagonal(), 0.0)  # the diagonal of K − L Lᵀ
        self.noise = _ROUNDING * self.residual_diagonal
        self.pivots = np.zeros(0, np.intp)
        self.columns = np.empty((min(max_rank, len(points)), len(points)))  # untouched pages cost nothing
        self.random = np.random.default_rng(0)
        self.chunks = [(cut, points.take(cut)) for cut in spans(len(points), -(-len(points) // _CHUNK))]

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> Array:
        return self.columns[: self.rank].T

    @property
    def complete(self) -> bool:
        return not self.residual_diagonal.any()

    @property
    def can_grow(self) -> bool:
        return self.rank < len(self.columns) and not self.complete

    def cost(self) -> float:
        """Nanoseconds on one core that it took to get this far."""
        return len(self.points) * self.rank * (self.points.cost + self.rank / FLOPS_PER_NANOSECOND)

    def trim(self) -> None:
        """Give back the room to grow, if that is most of it."""
        if 2 * self.rank < len(self.columns):
            self.columns = self.columns[: self.rank].copy()

    def grow(self, count: int = BLOCK) -> Array:
        """Add up to `count` columns, and return them as rows."""
        chances, known = self.weights * self.residual_diagonal, self.columns[: self.rank]
        keys = chances / self.random.exponential(size=len(chances))  # the largest are a weighted sample
        count = min(count, len(self.columns) - self.rank, int(np.count_nonzero(self.residual_diagonal)))
        drawn = np.argpartition(np.where(self.residual_diagonal > 0, keys, -1.0), -count)[-count:]
        candidates, rows = self.points.take(drawn), known[:, drawn].T
        block = candidates.gram(candidates) - rows @ rows.T
        self.residual_diagonal[drawn[~(block.diagonal() > self.noise[drawn])]] = 0.0
        block *= np.outer(self.residual_diagonal[drawn] > 0, self.residual_diagonal[drawn] > 0)
        order, inverse = pivot_block(block, _REDUNDANT * block.diagonal().max(), self.noise[drawn])
        new = self.columns[self.rank : self.rank + len(order)]
        if not len(order):
            self.residual_diagonal[drawn] = 0.0
            return new
        chosen, rows = candidates.take(order), rows[order]

        def fill(chunk: tuple[slice, Points]) -> None:
            cut, others = chunk
            part = inverse @ (chosen.gram(others) - rows @ known[:, cut])
            new[:, cut] = part
            self.residual_diagonal[cut] -= np.einsum("ij,ij->j", part, part)

        each(fill, self.chunks)
        self.pivots = np.concatenate([self.pivots, drawn[order]])
        self.residual_diagonal[self.pivots] = 0.0
        self.residual_diagonal[~(self.residual_diagonal > self.noise)] = 0.0
        return new
