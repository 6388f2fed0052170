"""A quadratic loss needs the rows only once: after XᵀX and Xᵀy, both the fit and its proof are free of them.

Sums of squares lose digits when the fit is nearly perfect or the columns nearly dependent. This route then
steps aside for those that look at the residuals.
"""

from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.linalg.factors import cholesky
from thalweg.linalg.minimum_norm import MinimumNorm
from thalweg.objectives import Problem
from thalweg.objectives.squares import Squares
from thalweg.proofs.gram import certify_squares
from thalweg.proofs.linear import certify
from thalweg.regularizers import Regularizer
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal
from thalweg.solvers.proximal.active_set import ActiveSet
from thalweg.solvers.proximal.models import EXACT_ROUNDS

_LOST_PIVOT = 1e-3  # a column that the others explain this well may depend on them


def _ridge_minimiser(squares: Squares, regularizer: Regularizer, in_span: bool = True) -> tuple[Array, bool]:
    """The coefficients, and whether the columns are dependent.

    The optimum lies in the span of the rows. A penalty that drowns in rounding cannot hold it there.
    `in_span` puts it back, which is needless where only the scores are read.
    """
    factor = cholesky(squares.hessian(regularizer))
    w = factor.solve(squares.linear_term)
    if in_span and regularizer.uniform and factor.upper.diagonal().min() < _LOST_PIVOT:
        least = MinimumNorm.from_gram(squares.gram)
        if len(least.kept) < len(w) - 1:
            return least.solve(squares.gram @ w), True
    return w, False


def minimiser(squares: Squares, regularizer: Regularizer, w: Array) -> Array:
    """From a feasible `w`."""
    if regularizer.smooth:
        return _ridge_minimiser(squares, regularizer)[0]
    quadratic, x = squares.quadratic(regularizer), w[:, 0]
    method = ActiveSet(regularizer, w.shape, squares.fit_intercept)
    move = method.minimise(quadratic, x, quadratic.times(x) - squares.linear_term[:, 0], 0.0, EXACT_ROUNDS)
    return regularizer.clipped(w + move[:, None])


def from_gram(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    squares = Squares.of(problem)
    if problem.regularizer.smooth:
        w, dependent = _ridge_minimiser(squares, problem.regularizer, in_span=not problem.rows.X.collinear)
    else:
        w, dependent = minimiser(squares, problem.regularizer, w), False
    if not np.isfinite(w).all():
        return
    if (bound := certify_squares(problem, squares, w)) is None:
        bound = certify(problem, w)  # from the rows, which is cheaper than factoring again
        if not (dependent or bound.gap <= goal(bound.objective)):  # Newton's steps would leave the span
            return
    yield Progress(bound.w, bound.objective, bound.gap, bound.dual, bound=bound)
