"""Truncated Newton for a kink on dense rows: only those near it have curvature, so only they are read."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.linalg.conjugate_gradients import conjugate_gradients
from thalweg.linalg.factors import cholesky
from thalweg.objectives import Problem
from thalweg.objectives.preconditioners import Preconditioner, sample_cost, sampled
from thalweg.objectives.rows import LocalRows, State, gather
from thalweg.objectives.smooth import Local, Point, Smooth
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal
from thalweg.solvers.newton.descent import smooth_descent
from thalweg.solvers.newton.lbfgs import QuasiNewtonModel
from thalweg.solvers.newton.multipliers import method_of_multipliers

_FORCING = 0.1
_ROWS_PER_COLUMN = 4  # the rows with curvature change at every step, so a sample is soon stale
_WORTH_GATHERING = 0.25  # share of the rows; more would take too much memory for what it saves
_FEW_ROWS = 0.5  # for each column; up to here their own Gram matrix is the cheaper one to factor
_TRIES = 3  # proofs in float32, where the estimate of the gap is too crude to blame the rounding at once
_MOST_STEPS = 300  # by then the exact Hessian is the better buy


def _curved_rows(objective: Smooth, point: Point) -> tuple[Smooth, Point]:
    """An objective with the same Hessian at this point, and fewer rows."""
    rows, curvature = objective.rows.local, gather([local.curvature for local in point.state])
    which = np.flatnonzero(curvature)
    if not 0 < len(which) <= max(_WORTH_GATHERING * rows.n_samples, rows.n_features):
        return objective, point
    few = LocalRows(rows.X.rows(which), rows.y[which], rows.weights[which])
    unread = np.empty(0)  # a Hessian needs neither scores nor slopes
    state = [Local(unread, unread, part) for part in few.scatter(curvature[which])]
    return replace(objective, rows=few), point._replace(state=state)


def _through_rows(objective: Smooth, point: Point) -> Preconditioner:
    """The exact Hessian of fewer rows than columns, inverted by Woodbury's identity."""
    rows, l2 = objective.rows.local, objective.regularizer.l2
    weights = gather([local.curvature for local in point.state]) * rows.weights
    X, total = rows.X.dense(), weights.sum() or 1.0
    means = X.T @ weights * (objective.fit_intercept / total)
    roots = (X - means.T) * np.sqrt(weights)
    factor = cholesky(roots @ roots.T + l2 * np.eye(rows.n_samples))
    return Preconditioner(
        objective, means, np.array([total]), lambda g: (g - roots.T @ factor.solve(roots @ g)) / l2
    )


class SampledModel:
    """The sampled Hessian is built anew once the products since the last one have cost as much as it did."""

    exact, wolfe_c2 = False, 0.1

    def __init__(self, goal: Goal) -> None:
        self.preconditioner: Preconditioner | None = None
        self.steps, self.debt = 0, 0.0

    def direction(self, objective: Smooth, point: Point) -> Array:
        curved, there = _curved_rows(objective, point)
        count = _ROWS_PER_COLUMN * objective.rows.n_features
        if objective.regularizer.l2 and curved.rows.n_samples <= _FEW_ROWS * curved.rows.n_features:
            self.preconditioner = _through_rows(curved, there)
        elif self.preconditioner is None or self.debt >= sample_cost(curved.rows, count):
            self.preconditioner, self.debt = sampled(objective, point, count, seed=self.steps), 0.0
        self.steps += 1
        self.debt += 2 * objective.rows.X.product_cost()

        def curve(search: Array) -> Array:
            self.debt += curved.rows.X.product_cost() + objective.rows.n_features**2
            return curved.hessian_product(there, search)

        return conjugate_gradients(curve, self.preconditioner.solve, -point.gradient, _FORCING)

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        return objective.slopes_after(point, direction, point)

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        return 2 * decrement

    def spent(self, decrement: float, wanted: float) -> bool:
        return self.steps >= _MOST_STEPS


def sampled_newton(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    """The route for kernel features that are recomputed in each pass."""
    if problem.has_kink:
        return method_of_multipliers(problem, w, goal, SampledModel)
    return smooth_descent(problem, w, goal, QuasiNewtonModel)


def sampled_newton_in_float32(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    """The same on the faster twin of the features, until its proofs fail."""
    tries = _TRIES if problem.has_kink or problem.loss.coupled else 1
    for progress in sampled_newton(replace(problem, rows=problem.rows.local.float32), w, goal):
        yield progress
        tries -= progress.gap <= goal(progress.objective)
        if not tries:
            return
