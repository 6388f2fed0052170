"""The group lasso's fast routes: Newton's method, whose steps are found by block coordinate descent."""

from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.objectives import Problem
from thalweg.objectives.hessians import hessian
from thalweg.objectives.rows import Rows, gather
from thalweg.objectives.smooth import Point, Smooth
from thalweg.objectives.squares import Squares
from thalweg.proofs.gram import certify_squares
from thalweg.proofs.linear import certify
from thalweg.regularizers import Regularizer
from thalweg.regularizers.groups import Groups
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal
from thalweg.solvers.proximal.block_descent import BlockDescent
from thalweg.solvers.proximal.block_hessians import BlockHessian, DenseRoot, Formed, SparseRoot
from thalweg.solvers.proximal.models import ExactProximalModel

_MOST_SWEEPS = 3000  # on a formed Hessian; columns that need more are better served by ADMM's factor
_MARGIN = 0.5  # the share of the wanted gap that a step aims for
_TIGHT, _LOOSE = 1e-3, 3e-2  # of its first gap that a step may leave, on a formed Hessian and on columns
_ROUNDING = 1e-14  # of the objective: no smaller gap can be seen


def _groups(regularizer: Regularizer) -> Groups:
    assert regularizer.groups is not None
    return regularizer.groups


def _levels(regularizer: Regularizer) -> Array:
    return regularizer.alpha * np.sqrt(_groups(regularizer).sizes)


def _wanted(goal: Goal, objective: float) -> float:
    return max(_MARGIN * goal(objective), _ROUNDING * abs(objective))


def _root(rows: Rows, groups: Groups, curvatures: Array, fit_intercept: bool) -> BlockHessian:
    X, weighted = rows.local.X, (curvatures * rows.local.weights)[:, 0]
    if X.is_sparse:
        return SparseRoot(groups, X.as_sparse(), weighted, fit_intercept)
    return DenseRoot(groups, X, weighted, fit_intercept)


def _constant_root(rows: Rows, groups: Groups, curvature: float, fit_intercept: bool) -> BlockHessian:
    return _root(rows, groups, np.array(curvature), fit_intercept)


def _formed_gram(rows: Rows, groups: Groups, curvature: float, fit_intercept: bool) -> BlockHessian:
    gram = curvature * to_host(rows.gram)
    gram[-1] *= fit_intercept
    return Formed(groups, gram)


class GroupModel(ExactProximalModel):
    """On the `formed` Hessian, or else on the columns themselves. Its `budget` is in sweeps."""

    def __init__(self, goal: Goal, formed: bool, budget: float = _MOST_SWEEPS) -> None:
        super().__init__(goal)
        self.formed, self.sweeps_left, self.step_gap = formed, budget, np.inf

    def _refresh(self, objective: Smooth, point: Point) -> None:
        rows, loss, groups = objective.rows, objective.loss, _groups(objective.regularizer)
        if self.formed:
            self.hessian: BlockHessian = Formed(groups, to_host(hessian(objective, point)))
        elif loss.quadratic:  # a path comes back for it
            curvature = float(loss.curvature(np.ones(()), np.zeros(())))
            self.hessian = rows.cached(_constant_root, groups, curvature, objective.fit_intercept)
        else:
            curvatures = gather(rows.field(point.state, "curvature"))
            self.hessian = _root(rows, groups, curvatures, objective.fit_intercept)

    def _solve(self, objective: Smooth, point: Point) -> Array:
        method = BlockDescent(self.hessian, _levels(objective.regularizer), point.w, point.gradient)
        share = 0.0 if objective.loss.quadratic else _TIGHT if self.formed else _LOOSE
        wanted = _wanted(self.goal, point.value)
        self.exhausted = self.sweeps_left <= 0  # known a step late, so that the last direction is still taken
        direction, self.step_gap, sweeps = method.minimise(abs(point.value), wanted, share, self.sweeps_left)
        self.sweeps_left -= sweeps
        return objective.centred(direction)

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        return decrement + self.step_gap

    def spent(self, decrement: float, wanted: float) -> bool:
        return self.exhausted


def group_from_gram(problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    """A quadratic loss needs the rows only once, for the fit and for its proof."""
    regularizer, squares = problem.regularizer, Squares.of(problem)
    gram = problem.rows.cached(_formed_gram, _groups(regularizer), squares.curvature, problem.fit_intercept)
    sweeps_left = _MOST_SWEEPS
    while sweeps_left > 0:  # the goal tightens as the objective falls
        gradient = squares.gram @ w - squares.linear_term
        objective = (
            0.5 * np.vdot(w, gradient - squares.linear_term) + squares.constant + regularizer.value(w[:-1])
        )
        method = BlockDescent(gram, _levels(regularizer), w, gradient)
        step = method.minimise(abs(objective), _wanted(goal, objective), 0.0, sweeps_left)
        w = w + step.direction
        bound = certify_squares(problem, squares, w) or certify(problem, w)
        yield Progress(bound.w, bound.objective, bound.gap, bound.dual, bound=bound)
        if not bound.objective < (1 - _ROUNDING) * objective:
            return
        sweeps_left -= step.sweeps
