"""Unpenalised least squares: the solution of least norm, by the normal equations, QR or conjugate gradients.

A direct solution is improved by iterative refinement on its residuals. Every step lies in the span of the
rows, so starting from 0 gives the least norm.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.linalg.minimum_norm import MinimumNorm
from thalweg.objectives import Problem
from thalweg.objectives.hessians import hessian_root, is_small
from thalweg.objectives.smooth import Point, Smooth
from thalweg.objectives.squares import Squares
from thalweg.proofs.gram import certify_squares
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal
from thalweg.solvers.newton.descent import smooth_descent
from thalweg.solvers.newton.truncated import TruncatedModel

_WELL_CONDITIONED = 0.05  # the smallest pivot at which float64 residuals lose next to nothing


def _refine(objective: Smooth, point: Point, factor: MinimumNorm, at: Callable[[Array], Point]) -> Progress:
    """Go on until rounding stops it: a small gap alone would leave few digits in `w`."""
    last = np.inf
    while True:
        direction = factor.solve(-point.gradient)
        decrement = abs(np.vdot(direction, point.gradient)) / 2
        if not 1e-26 * point.value < decrement < 0.01 * last:
            dual = partial(objective.slopes_after, point, direction, point)
            return Progress(point.w + direction, point.value, decrement, dual, decrement)
        point, last = at(point.w + direction), decrement


def _is_easy(factor: MinimumNorm) -> bool:
    return bool(np.abs(factor.upper.diagonal()).min(initial=1.0) >= _WELL_CONDITIONED)


def by_normal_equations(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    """A small problem goes to orthogonal factors, unless its columns are clearly independent."""
    squares, small = Squares.of(problem), is_small(problem)
    factor = MinimumNorm.from_gram(squares.gram)
    if small and len(factor.kept) < problem.rows.n_features:
        return
    w, objective = factor.solve(squares.linear_term), Smooth.of(problem)
    if _is_easy(factor) and (bound := certify_squares(problem, squares, w)) and bound.repaired:
        yield Progress(bound.w, bound.objective, bound.gap, bound.dual, bound=bound)  # in one pass
    if not small:
        yield _refine(objective, objective.at(w), factor, objective.at)


def by_orthogonal_factors(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    objective = Smooth.of(problem)
    point = objective.at(problem.start())
    factor = MinimumNorm.from_root(hessian_root(objective, point))
    yield _refine(objective, point, factor, objective.at if _is_easy(factor) else objective.precisely_at)


def by_products(problem: Problem, w: Array, goal: Goal, budget: float) -> Iterator[Progress]:
    """Unscaled conjugate gradients, from 0 or from where another route that stays in the span has ended."""
    start = problem.start() if problem.warm.w is None else problem.warm.w
    return smooth_descent(problem, start, goal, partial(TruncatedModel, budget=budget, scaled=False))
