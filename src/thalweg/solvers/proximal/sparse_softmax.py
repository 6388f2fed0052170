"""Softmax with an L1 term: Newton's method on the coefficients that are not 0, and the likeliest to join.

A column mostly serves few classes, so their Hessian is far smaller than that of a set of whole columns.
"""

from itertools import pairwise

import numpy as np

from thalweg._runtime.arrays import Array, matmul
from thalweg._runtime.threads import checkpoint, spans
from thalweg.linalg.submatrices import Submatrices
from thalweg.objectives import Problem
from thalweg.objectives.rows import Block
from thalweg.objectives.smooth import Local, Point, Smooth
from thalweg.solvers.goals import Goal
from thalweg.solvers.newton.exact import ExactModel
from thalweg.solvers.proximal.active_set import ActiveSet
from thalweg.solvers.proximal.models import EXACT_ROUNDS, NEAR

_FEWEST_PARAMETERS = 300  # the whole Hessian of fewer costs next to nothing
_MOST_CHOSEN = 3000
_FEWEST_JOINING, _JOINING = 100, 0.5  # in a step; the second is a share of those that are not 0
_TILE_ROWS = 1024
_FIRST_FLOOR, _LAST_FLOOR = 3e-3, 1e-12  # under a coefficient's curvature, in its column's units
_MOST_SOLVES = 30  # for one step; dependent columns would take hundreds to find a face that does not last
_MOST_STEPS = 60


def pays(problem: Problem) -> bool:
    return problem.rows.n_features * problem.rows.n_outputs >= _FEWEST_PARAMETERS


def _hessian(block: Block, local: Local, classes: Array, columns: Array) -> tuple[None, tuple[Array]]:
    """Among these coefficients, which are sorted by class. The column after the last is the intercept's."""
    total, n_features = np.zeros((len(columns),) * 2), block.X.shape[1]
    edges = np.searchsorted(classes, np.arange(local.curvature.shape[1] + 1))
    own = [np.zeros((stop - start,) * 2) for start, stop in pairwise(edges)]
    used, places = np.unique(np.minimum(columns, n_features - 1), return_inverse=True)
    for span in spans(len(block.y), -(-len(block.y) // _TILE_ROWS)):
        checkpoint()
        p, values = local.curvature[span].T, block.X.rows(span).columns(used).dense().T[places]
        values[columns == n_features] = 1.0
        values *= np.sqrt(block.weights[span].T)
        for k, (start, stop) in enumerate(pairwise(edges)):
            part = values[start:stop] * np.sqrt(p[k] * (1 - p[k]))
            own[k] += matmul(part, part.T)
            values[start:stop] *= p[k]
        total -= values @ values.T
    for part, (start, stop) in zip(own, pairwise(edges), strict=True):
        total[start:stop, start:stop] = part
    return None, (total,)


def _candidates(objective: Smooth, point: Point) -> Array:
    """Positions in `w.T.ravel()`."""
    spreads = np.sqrt(objective.rows.moments[1])[:, None]
    excess = np.abs(point.gradient[:-1]) - objective.regularizer.l1
    merit = np.full(point.w.shape, np.inf if objective.fit_intercept else 0.0)
    merit[:-1] = np.where(point.w[:-1] != 0, np.inf, excess / (spreads + (spreads == 0)))
    flat = merit.T.ravel()
    held, wanted = np.count_nonzero(flat == np.inf), np.flatnonzero(flat > 0)
    return np.sort(wanted[np.argsort(-flat[wanted])[: held + max(_FEWEST_JOINING, int(_JOINING * held))]])


class SparseSoftmaxModel(ExactModel):
    def __init__(self, goal: Goal) -> None:
        super().__init__(goal)
        self.chosen, self.steps = np.zeros(0, np.intp), 0

    def direction(self, objective: Smooth, point: Point) -> Array:
        self.wanted, self.steps = _candidates(objective, point), self.steps + 1
        if not 0 < len(self.wanted) <= _MOST_CHOSEN:
            self.basis = point
            return np.zeros_like(point.w)
        if self.decrement > NEAR * abs(point.value) or not np.isin(self.wanted, self.chosen).all():
            self.basis = None
        return super().direction(objective, point)

    def _refresh(self, objective: Smooth, point: Point) -> None:
        self.chosen = self.wanted
        classes, columns = np.divmod(self.chosen, len(point.w))
        (matrix,) = objective.rows.total(_hessian, point.state, classes=classes, columns=columns)
        # Where a class is certain there is no curvature, and a step would have no end.
        floor = _LAST_FLOOR + _FIRST_FLOOR * min(1.0, self.decrement / point.value)
        diagonal = matrix.diagonal() + objective.regularizer.l2 * (columns < objective.rows.n_features)
        squares = np.append(objective.rows.moments[1], 1.0)[columns]
        np.fill_diagonal(matrix, np.maximum(diagonal, floor * squares))
        self.quadratic = Submatrices(matrix)

    def _solve(self, objective: Smooth, point: Point) -> Array:
        method = ActiveSet(objective.regularizer, point.w.shape, objective.fit_intercept, _MOST_SOLVES)
        w, gradient = (part.T.ravel()[self.chosen] for part in (point.w, point.gradient))
        move = np.zeros(point.w.size)
        move[self.chosen] = method.among(self.chosen).minimise(self.quadratic, w, gradient, 0.0, EXACT_ROUNDS)
        return objective.centred(move.reshape(point.w.T.shape).T.copy())

    def spent(self, decrement: float, wanted: float) -> bool:
        return self.steps > _MOST_STEPS
