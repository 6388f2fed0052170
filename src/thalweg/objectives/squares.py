"""A quadratic loss, summed up by its Gram matrix."""

from functools import partial
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array, to_host
from thalweg.linalg.submatrices import Submatrices, times_mostly_zero
from thalweg.objectives.gap import SUM_ERROR, TERM_ERROR, Bound, penalty_bracket
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, Rows
from thalweg.regularizers import Regularizer

_DIGITS_KEPT = 1e-10  # the largest relative error allowed in the objective


def _targets(block: Block) -> tuple[None, tuple[Array, ...]]:
    return None, (*block.gradient(block.y), block.mean(block.y * block.y))


def _slopes(block: Block, w: Array, factor: float) -> tuple[Array, tuple[()]]:
    return factor * (block.scores(w) - block.y), ()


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


class Residuals(NamedTuple):
    """What the sums say of the residuals at several points. Arrays have an axis for the points."""

    mean_loss: Array
    blur: Array  # the error of `mean_loss`, at most
    size: Array  # of the terms that cancel in a slope
    drift: Array  # their mean
    pull: Array  # the loss's gradient, once that is taken out

    def sharp(self, objective: Array) -> Array:
        return self.blur <= _DIGITS_KEPT * objective


class Squares:
    """curvature/2 · Σ s (z − y)² = ½ wᵀ gram w − pull·w + constant"""

    def __init__(self, sums: Sums, like: Problem) -> None:
        self.curvature, self.fit_intercept = float(like.loss.curvature(1.0, 0.0)), like.fit_intercept
        factor = self.curvature / sums.gram[-1, -1]  # for weights that sum to 1
        self.gram, self.pull = factor * sums.gram, factor * sums.products
        self.constant = 0.5 * factor * sums.square
        self.norms = np.sqrt(self.gram.diagonal())
        if not self.fit_intercept:
            self.gram[-1] = self.gram[:, -1] = self.pull[-1] = 0.0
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

    def residuals(self, w: Array) -> Residuals:
        """For parameters of shape (features + 1, points, outputs)."""
        flat, pull = w.reshape(len(w), -1), self.pull[:, None]
        gradient = times_mostly_zero(self.gram, flat).reshape(w.shape) - pull
        mean_loss = 0.5 * np.einsum("jpk,jpk->p", w, gradient - pull) + self.constant
        size = np.hypot.reduce((self.norms @ np.abs(flat)).reshape(w.shape[1:]), axis=1)
        size += np.sqrt(2 * self.constant)
        drift = gradient[-1] / self.curvature
        balanced = gradient[:-1] - self.gram[:-1, -1:, None] * drift
        return Residuals(mean_loss, 0.5 * SUM_ERROR * size**2, size, drift, balanced)

    def _loss_slack(self, residuals: Residuals, shrink: Array, objective: Array) -> Array:
        """The loss's bracket for the residuals less their mean; infinite where the sums are too blunt."""
        mean_loss, blur, _, drift, _ = residuals
        slack = (1 - shrink) ** 2 * mean_loss + 0.5 * self.curvature * (drift * drift).sum(axis=1) + blur
        return np.where(residuals.sharp(objective), slack, np.inf)

    def certify(self, problem: Problem, w: Array) -> Bound | None:
        if not problem.regularizer.contains(w[:-1]):
            return None
        w = problem.origin.inward(problem.origin.outward(w))
        residuals = self.residuals(w[:, None])
        objective = float(residuals.mean_loss[0] + problem.regularizer.value(w[:-1]))
        size = residuals.size[0] * np.sqrt(self.curvature)
        slack, shrink, _ = penalty_bracket(problem, w, residuals.pull[:, 0], size, objective)
        gap = float(slack + self._loss_slack(residuals, shrink, objective)[0])
        balanced = np.vstack([w[:-1], w[-1] - residuals.drift])
        # It outlives the fit, so it must not hold on to the Gram matrix.
        dual = partial(problem.rows.derive, _slopes, w=balanced, factor=self.curvature)
        return Bound(w, objective, gap, shrink > 0, dual) if gap < np.inf else None

    def certify_path(self, w: Array, l1: Array, l2: Array) -> tuple[Array, Array]:
        """Objectives and gaps at many points without a constraint: `penalty_bracket`, for all at once."""
        residuals, x = self.residuals(w), w[:-1]
        wanted, sizes = l2[:, None] * x + l1[:, None] * np.sign(x), np.abs(x)
        blur = SUM_ERROR * np.outer(self.norms[:-1], residuals.size)[:, :, None]
        u = np.clip(wanted, -residuals.pull - blur, blur - residuals.pull)
        steepest = np.abs(u).max(axis=(0, 2))
        shrink = np.where((l2 > 0) | (steepest <= l1), 1.0, l1 / steepest * (1 - 2 * EPSILON))
        u *= shrink[:, None]
        beyond = np.maximum(np.abs(u) - l1[:, None], 0.0) ** 2 / np.where(l2 > 0, 2 * l2, 1.0)[:, None]
        terms = np.sum([sizes * (l1[:, None] + 0.5 * l2[:, None] * sizes), beyond, -u * x], axis=(1, 3))
        slack = np.maximum(terms.sum(axis=0), 0.0) + TERM_ERROR * np.abs(terms).sum(axis=0)
        objective = residuals.mean_loss + terms[0]
        return objective, slack + self._loss_slack(residuals, shrink, objective)
