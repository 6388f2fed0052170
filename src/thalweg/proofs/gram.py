"""The proof of `linear.py` for a quadratic loss, from its Gram matrix and without the rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.linalg.submatrices import times_mostly_zero
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block
from thalweg.objectives.squares import Squares
from thalweg.proofs.fenchel_young import SUM_ERROR, TERM_ERROR, Bound
from thalweg.proofs.linear import penalty_gap

_DIGITS_KEPT = 1e-10  # the largest relative error allowed in the objective


def _slopes(block: Block, w: Array, factor: float) -> tuple[Array, tuple[()]]:
    return factor * (block.scores(w) - block.y), ()


class Residuals(NamedTuple):
    """What the Gram matrix says of the residuals at several points. Arrays have an axis for the points."""

    mean_loss: Array
    rounding_error: Array  # of `mean_loss`, at most
    size: Array  # of the terms that cancel in a slope
    mean: Array
    xt_theta: Array  # Xᵀθ, for the slopes θ of the residuals less their mean

    @classmethod
    def at(cls, squares: Squares, w: Array) -> "Residuals":
        """For parameters of shape (features + 1, points, outputs)."""
        flat, linear_term = w.reshape(len(w), -1), squares.linear_term[:, None]
        gradient = times_mostly_zero(squares.gram, flat).reshape(w.shape) - linear_term
        mean_loss = 0.5 * np.einsum("jpk,jpk->p", w, gradient - linear_term) + squares.constant
        size = np.hypot.reduce((squares.norms @ np.abs(flat)).reshape(w.shape[1:]), axis=1)
        size += np.sqrt(2 * squares.constant)
        mean = gradient[-1] / squares.curvature
        xt_theta = gradient[:-1] - squares.gram[:-1, -1:, None] * mean
        return cls(mean_loss, 0.5 * SUM_ERROR * size**2, size, mean, xt_theta)

    def accurate(self, objective: Array | float) -> Array:
        """Whether sums of squares keep enough digits of this objective."""
        return self.rounding_error <= _DIGITS_KEPT * objective

    def loss_gap(self, curvature: float, dual_scale: Array | float, objective: Array | float) -> Array:
        """The loss's Fenchel-Young gap at `dual_scale` times θ; infinite where it is not `accurate`."""
        gap = (1 - dual_scale) ** 2 * self.mean_loss + 0.5 * curvature * (self.mean * self.mean).sum(axis=1)
        return np.where(self.accurate(objective), gap + self.rounding_error, np.inf)


def certify_squares(problem: Problem, squares: Squares, w: Array) -> Bound | None:
    """Bound the error of `w`, unless it is infeasible or the Gram matrix has too few digits for that."""
    if not problem.regularizer.contains(w[:-1]):
        return None
    w = problem.origin.inward(problem.origin.outward(w))
    residuals = Residuals.at(squares, w[:, None])
    objective = float(residuals.mean_loss[0] + problem.regularizer.value(w[:-1]))
    dual_size = residuals.size[0] * np.sqrt(squares.curvature)
    gap, dual_scale, _ = penalty_gap(problem, w, residuals.xt_theta[:, 0], dual_size, objective)
    gap = float(gap + residuals.loss_gap(squares.curvature, dual_scale, objective)[0])
    balanced = np.vstack([w[:-1], w[-1] - residuals.mean])
    # It outlives the fit, so it must not hold on to the Gram matrix.
    dual = partial(problem.rows.derive, _slopes, w=balanced, factor=squares.curvature)
    return Bound(w, objective, gap, dual_scale > 0, dual) if gap < np.inf else None


def certify_path(squares: Squares, w: Array, l1: Array, l2: Array) -> tuple[Array, Array]:
    """Objectives and gaps at many points of an elastic-net path: `penalty_gap`, for all at once."""
    residuals, x = Residuals.at(squares, w), w[:-1]
    wanted, sizes = l2[:, None] * x + l1[:, None] * np.sign(x), np.abs(x)
    error = SUM_ERROR * np.outer(squares.norms[:-1], residuals.size)[:, :, None]
    u = np.clip(wanted, -residuals.xt_theta - error, error - residuals.xt_theta)
    steepest = np.abs(u).max(axis=(0, 2))
    dual_scale = np.where((l2 > 0) | (steepest <= l1), 1.0, l1 / steepest * (1 - 2 * EPSILON))
    u *= dual_scale[:, None]
    conjugates = np.maximum(np.abs(u) - l1[:, None], 0.0) ** 2 / np.where(l2 > 0, 2 * l2, 1.0)[:, None]
    terms = np.sum([sizes * (l1[:, None] + 0.5 * l2[:, None] * sizes), conjugates, -u * x], axis=(1, 3))
    gap = np.maximum(terms.sum(axis=0), 0.0) + TERM_ERROR * np.abs(terms).sum(axis=0)
    objective = residuals.mean_loss + terms[0]
    return objective, gap + residuals.loss_gap(squares.curvature, dual_scale, objective)
