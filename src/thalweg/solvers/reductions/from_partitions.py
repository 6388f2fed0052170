"""A start for Newton's method that is worth several rounds, and takes one.

Each partition fits a few of its own rows, and expands its whole objective to second order there. The sum of
those quadratics errs only in the third order, and each counts in the directions that its rows know about.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.linalg.factors import cholesky
from thalweg.losses import Loss
from thalweg.objectives import LocalRows, Problem, Rows
from thalweg.objectives.hessians import coupled_outputs, hessian
from thalweg.objectives.smooth import Smooth
from thalweg.regularizers import Regularizer
from thalweg.solvers.driver import Progress, Run
from thalweg.solvers.goals import Goal
from thalweg.solvers.newton.descent import descend
from thalweg.solvers.newton.exact import ExactModel
from thalweg.solvers.reductions.from_sample import if_it_gains

_ROWS_PER_PARAMETER = 25  # the sample's optimum is then about 1 / 50 of a unit of likelihood too high
_FEWEST_ROWS = 2000  # a smaller sample would take as long
_STEPS = 3  # with exact line searches; more would only fit the sample's noise


def _sample_size(rows: Rows, loss: Loss) -> int:
    return max(_FEWEST_ROWS, _ROWS_PER_PARAMETER * rows.n_features * coupled_outputs(rows, loss))


def pays(problem: Problem) -> bool:
    rows, loss = problem.rows, problem.loss
    return not loss.quadratic and rows.n_samples >= 2 * rows.n_partitions * _sample_size(rows, loss)


def _expansion(
    rows: LocalRows, loss: Loss, regularizer: Regularizer, fit_intercept: bool, w: Array
) -> list[Array]:
    """H and H w − g, at a point near this partition's optimum."""
    share, few = float(rows.weights.sum()), rows.sample(_sample_size(rows, loss))
    # Without a ridge, columns that are rare in the sample would run away.
    ridge = max(np.min(regularizer.l2), 1 / few.n_samples)
    sampled = Smooth(few, loss, Regularizer(share * ridge), fit_intercept)
    *_, last = islice(descend(sampled, sampled.at(w), ExactModel(lambda _: 0.0)), _STEPS + 1)
    whole = Smooth(rows, loss, replace(regularizer, alpha=share * regularizer.alpha), fit_intercept)
    point = whole.at(last.point.w)
    matrix = to_host(hessian(whole, point))
    return [matrix, matrix @ point.w.T.ravel() - point.gradient.T.ravel()]


def from_partitions(
    problem: Problem, w: Array, goal: Goal, routes_for: Callable[[Problem], Sequence[Run]]
) -> Iterator[Progress]:
    """Newton's method from that start. It yields nothing if the start is poor."""
    terms = problem.loss, problem.regularizer, problem.fit_intercept, w
    matrix, linear_term = problem.rows.sum_over_partitions(_expansion, *terms)
    if np.isfinite(linear_term).all():  # a row outside the sample may have overflowed
        start = cholesky(matrix).solve(linear_term[:, None]).reshape(w.T.shape).T.copy()
        yield from if_it_gains(problem, routes_for(problem)[0](problem, problem.start(start), goal))
