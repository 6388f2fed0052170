"""A quadratic loss, summed up by its Gram matrix."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.linalg.submatrices import Submatrices
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, Rows
from thalweg.regularizers import Regularizer


def _targets(block: Block) -> tuple[None, tuple[Array, ...]]:
    return None, (*block.gradient(block.y), block.mean(block.y * block.y))


class Sums(NamedTuple):
    """Of x xᵀ, x y and y² over weighted rows, where x ends in a 1."""

    gram: Array
    products: Array
    square: float

    @classmethod
    def of(cls, rows: Rows) -> "Sums":
        rows.schedule(_targets)
        gram = to_host(rows.gram)
        products, means, square = rows.total(_targets)
        return cls(gram, np.vstack([products, means]), square)


class Squares:
    """curvature/2 · Σ s (z − y)² = ½ wᵀ gram w − linear_term·w + constant"""

    def __init__(self, sums: Sums, like: Problem) -> None:
        self.curvature, self.fit_intercept = like.loss.constant_curvature, like.fit_intercept
        factor = self.curvature / sums.gram[-1, -1]  # for weights that sum to 1
        self.gram, self.linear_term = factor * sums.gram, factor * sums.products
        self.constant = 0.5 * factor * sums.square
        self.norms = np.sqrt(self.gram.diagonal())
        if not self.fit_intercept:
            self.gram[-1] = self.gram[:, -1] = self.linear_term[-1] = 0.0
        self._plain = Submatrices(self.gram)

    @classmethod
    def of(cls, problem: Problem) -> "Squares":
        """Kept with the problem, since a path comes back for them."""
        problem.warm.squares = problem.warm.squares or cls(Sums.of(problem.rows), problem)
        return problem.warm.squares

    def hessian(self, regularizer: Regularizer) -> Array:
        hessian = self.gram.copy()
        hessian.ravel()[: -1 : len(hessian) + 1] += np.ravel(regularizer.l2)
        if regularizer.matrix is not None:
            hessian[:-1, :-1] += regularizer.dense_matrix
        return hessian

    def quadratic(self, regularizer: Regularizer) -> Submatrices:
        """The Hessian. While the penalty adds nothing to it, it keeps the factor of its last face."""
        plain = regularizer.matrix is None and not np.any(regularizer.l2)
        return self._plain if plain else Submatrices(self.hessian(regularizer))
