"""A linear problem with a piecewise loss and few rows, solved in the dual on its Gram matrix."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.kernels import Linear
from thalweg.objectives import Problem
from thalweg.objectives.kernel import KernelProblem
from thalweg.solvers.driver import Goal, Progress
from thalweg.solvers.kernel.pieces import pieces_of
from thalweg.solvers.kernel.smo import smo

_MOST_ROWS = 3000
_MOST_ENTRIES = 3e6
_STIFFEST = 1e5  # C ‖x‖², beyond which coefficients rebuilt from the dual lose too many digits
_MOST_ROUNDS = 20


def through_gram(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    rows, alpha = problem.rows.local, problem.regularizer.l2
    few = rows.n_samples <= _MOST_ROWS and rows.n_samples * rows.n_features <= _MOST_ENTRIES
    if problem.loss.quadratic or not (few and 0 < rows.mean_square < _STIFFEST * alpha * rows.n_samples):
        return
    X = rows.X.dense()
    twin = KernelProblem(Linear().points(X), rows.y, rows.weights, problem.loss, alpha, problem.fit_intercept)
    if (pieces := pieces_of(twin)) is None:
        return
    for progress in islice(smo(twin, w, goal, pieces), _MOST_ROUNDS):
        if progress.bound:
            a = progress.w[:-1]
            slopes = rows.scatter(-a / twin.C)
            yield Progress(
                np.vstack([X.T @ a, progress.w[-1]]), progress.objective, progress.gap, slopes.copy
            )
            return
