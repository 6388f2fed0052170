"""Unpenalised least squares: the direct solution of least norm, refined on its own residuals."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.matrices.minimum_norm import IllConditioned, MinimumNorm
from thalweg.objectives import Problem
from thalweg.objectives.hessians import hessian_root, loss_hessian
from thalweg.objectives.smooth import Point, Smooth
from thalweg.solvers.descent import smooth_descent
from thalweg.solvers.driver import Goal, Progress
from thalweg.solvers.newton import ExactModel
from thalweg.solvers.newton_cg import TruncatedModel


def _from_gram(objective: Smooth, point: Point) -> MinimumNorm:
    return MinimumNorm.from_gram(to_host(loss_hessian(objective, point)))


def _from_root(objective: Smooth, point: Point) -> MinimumNorm:
    return MinimumNorm.from_root(hessian_root(objective, point))


def _refined(steps: Iterator[Progress]) -> Iterator[Progress]:
    """Report the start, then only the end of refinement: a small gap alone leaves few digits in `w`."""
    yield (last := next(steps))._replace(gap=np.inf)
    for progress in steps:
        settled = not progress.gap < 0.01 * last.gap or progress.gap <= 1e-26 * progress.objective
        last = progress
        if settled:
            break
    yield last


def by_normal_equations(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    # Every step lies in the span of the rows, so from 0 the solution has the least norm.
    with suppress(IllConditioned):
        yield from _refined(
            smooth_descent(problem, problem.start(), goal, partial(ExactModel, factorise=_from_gram))
        )


def by_orthogonal_factors(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    yield from _refined(
        smooth_descent(problem, problem.start(), goal, partial(ExactModel, factorise=_from_root))
    )


def by_products(problem: Problem, w: Array, goal: Goal, budget: float) -> Iterator[Progress]:
    return smooth_descent(
        problem, problem.start(), goal, partial(TruncatedModel, budget=budget, scaled=False)
    )
