"""A quadratic loss, summed up by its Gram matrix."""

from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.matrices.submatrices import times_mostly_zero
from thalweg.objectives.gap import SUM_ERROR, Bound, penalty_bracket
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, State

_DIGITS_KEPT = 1e-10  # the largest relative error allowed in the objective


def _targets(block: Block) -> tuple[None, tuple[Array, ...]]:
    return None, (*block.gradient(block.y), block.mean(block.y * block.y))


def _slopes(block: Block, w: Array, factor: float) -> tuple[Array, tuple[()]]:
    return factor * (block.scores(w) - block.y), ()


class Squares:
    """curvature/2 · Σ s (z − y)² = ½ wᵀ gram w − pull·w + constant"""

    def __init__(self, problem: Problem) -> None:
        self.curvature = float(problem.loss.curvature(1.0, 0.0))
        products, means, square = problem.rows.total(_targets)
        self.gram = self.curvature * to_host(problem.rows.gram)
        self.pull = self.curvature * np.vstack([products, means])
        self.constant = 0.5 * self.curvature * square
        self.norms = np.sqrt(self.gram.diagonal())
        if not problem.fit_intercept:
            self.gram[-1] = self.gram[:, -1] = self.pull[-1] = 0.0

    def hessian(self, l2: float) -> Array:
        hessian = self.gram.copy()
        hessian.ravel()[: -1 : len(hessian) + 1] += l2
        return hessian

    def certify(self, problem: Problem, w: Array) -> Bound | None:
        """The gap for the residuals less their mean, or None if these sums are too blunt for it."""
        w = problem.origin.inward(problem.origin.outward(w))
        gradient = times_mostly_zero(self.gram, w) - self.pull
        mean_loss = 0.5 * np.vdot(w, gradient - self.pull) + self.constant
        objective = float(mean_loss + problem.regularizer.value(w[:-1]))
        size = np.linalg.norm(self.norms @ np.abs(w)) + np.sqrt(2 * self.constant)
        blur = 0.5 * SUM_ERROR * size**2
        if not blur <= _DIGITS_KEPT * objective:
            return None
        drift = gradient[-1] / self.curvature  # the residuals' mean
        pull = gradient[:-1] - self.gram[:-1, -1:] * drift
        slack, shrink, _ = penalty_bracket(problem, w, pull, size * np.sqrt(self.curvature), objective)
        gap = slack + (1 - shrink) ** 2 * mean_loss + 0.5 * self.curvature * (drift @ drift) + blur
        balanced = np.vstack([w[:-1], w[-1] - drift])
        return Bound(w, objective, float(gap), shrink > 0, partial(self._dual, problem, balanced))

    def _dual(self, problem: Problem, w: Array) -> State:
        return problem.rows.run(_slopes, w=w, factor=self.curvature)[0]
