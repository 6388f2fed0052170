"""A quadratic loss needs the rows only once: after XᵀX and Xᵀy, both the fit and its proof are free of them.

Sums of squares lose digits when the fit is nearly perfect or the columns nearly dependent. This route then
steps aside for those that look at the residuals.
"""

from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.matrices.factors import cholesky
from thalweg.matrices.submatrices import Submatrices
from thalweg.objectives import Problem
from thalweg.objectives.squares import Squares
from thalweg.solvers.active_set import ActiveSet
from thalweg.solvers.driver import Goal, Progress
from thalweg.solvers.proximal_newton import EXACT_ROUNDS


def from_gram(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    memory, regularizer = problem.memory, problem.regularizer  # a path comes back for these
    squares = memory["squares"] = memory.get("squares") or Squares(problem)
    if regularizer.smooth:
        w = cholesky(squares.hessian(regularizer.l2)).solve(squares.pull)
    else:
        if memory.get("l2") != regularizer.l2:
            memory.update(l2=regularizer.l2, quadratic=Submatrices(squares.hessian(regularizer.l2)))
        quadratic, x = memory["quadratic"], w[:, 0]
        method = ActiveSet(regularizer, w.shape, problem.fit_intercept)
        move = method.minimise(quadratic, x, quadratic.times(x) - squares.pull[:, 0], 0.0, EXACT_ROUNDS)
        w = regularizer.snapped(w + move[:, None])
    if np.isfinite(w).all():
        bound = squares.certify(problem, w)
        if bound is not None:
            yield Progress(bound.w, bound.objective, bound.gap, bound.dual, bound=bound)
