"""A quadratic loss: one linear system, solved in rounds that each start from a residual in float64."""

import math
from collections.abc import Iterator

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, minres

from thalweg._runtime.arrays import Array
from thalweg.linalg.panel_cholesky import Indefinite
from thalweg.objectives.kernel import KernelProblem, Scores
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal
from thalweg.solvers.kernel.equations import Equations
from thalweg.solvers.kernel.gram import PanelGram
from thalweg.solvers.kernel.preconditioners import RowCurvature
from thalweg.solvers.kernel.proof import proven

_REFINED_GAP = 1e-13  # predictions then have six or seven digits, for a few more products
_FLOAT32_ROUND = 1e-9  # the share of the gap that a round of float32 products can get to
_ROUND = 1e-24  # and one in float64
_STALLED = 0.25  # a round that leaves more of the gap has met rounding
_LAST_ERROR = 1e5  # times `enough`: what the proof may allow for a last correction in float32
_MOST_EFFORT = 50.0  # no fit hangs
_MOST_PRODUCTS = 5000  # under an indefinite kernel


def _indefinite(problem: KernelProblem, weights: Array, target: Array) -> Array:
    """The stationary point, which is a saddle."""
    size, border, roots = len(target), int(problem.fit_intercept), np.sqrt(weights)[:, None]
    sides = np.vstack([roots * target, np.zeros((border, target.shape[1]))])
    gram = PanelGram(problem.points)
    if 32 * size**2 <= problem.budget:
        matrix = np.pad(roots * problem.points.gram(problem.points) * roots.T, (0, border))
        matrix[np.diag_indices(size)] += 1.0
        matrix[:size, size:], matrix[size:, :size] = roots[:, :border], roots.T[:border]
        factors, order, singular = scipy.linalg.lapack.dgetrf(matrix)
        x = np.linalg.lstsq(matrix, sides)[0] if singular else scipy.linalg.lu_solve((factors, order), sides)
    else:

        def times(x: Array) -> Array:
            a = roots * x[:size, None]
            return np.append(x[:size] + (roots * (gram.times(a) + x[size:].sum()))[:, 0], [a.sum()] * border)

        gram.hold(0.9 * problem.budget)
        operator = LinearOperator((size + border,) * 2, times, dtype=float)
        x = np.column_stack(
            [minres(operator, side, rtol=1e-14, maxiter=_MOST_PRODUCTS)[0] for side in sides.T]
        )
    return np.vstack([roots * x[:size], x[size:].sum(axis=0)])


class _System:
    """(K + 1/weights) a + b = target. The gap is the residual's share of the objective.

    It stops by itself at a relative gap of `enough`.
    """

    def __init__(self, problem: KernelProblem, goal: Goal, enough: float) -> None:
        self.problem, self.goal, self.enough = problem, goal, enough
        _, slopes, curvature = problem.loss.expand(problem.y, np.zeros(problem.y.shape))
        self.W = RowCurvature(problem.loss, problem.C, curvature)
        self.weights, self.target = problem.C * curvature, -slopes / curvature
        accuracy = min(max(self.wanted(problem.baseline.saturated + 1.0), _ROUND), 0.1)
        self.equations = Equations(problem, None, 1, -0.5 * math.log(accuracy))
        self.move_to(problem.start(), Scores(*np.zeros((2, *problem.y.shape))))

    def wanted(self, objective: float) -> float:
        objective = max(objective, self.problem.baseline.saturated)
        return max(self.goal(objective), self.enough * self.problem.baseline.scale(objective))

    def objective(self, w: Array, f: Array) -> float:
        return self.size(self.target - f - w[-1]) + 0.5 * self.problem.alpha * np.vdot(w[:-1], f)

    def size(self, residual: Array) -> float:
        """Its weighted square, in the objective's units."""
        return 0.5 * self.problem.alpha * float(np.vdot(self.weights * residual, residual))

    def move_to(self, w: Array, scores: Scores) -> None:
        self.w, self.scores = w, scores
        self.residual = self.target - scores.values - w[-1] - w[:-1] / self.weights
        self.gap, self.value = self.size(self.residual), self.objective(w, scores.values)

    def round(self) -> Iterator[Progress]:
        """Correct the point for its residual, and then compute the scores well enough for a proof."""
        problem, equations, half = self.problem, self.equations, self.problem.alpha / 2
        if not equations.planned:
            equations.prepare(self.W)
        fresh, total = not self.w[:-1].any(), -self.w[:-1].sum(axis=0)
        floor = (_FLOAT32_ROUND if equations.float32_products else _ROUND) * self.gap
        for step in equations.solve(self.residual, None, total):
            w, f = self.w + np.vstack([step.a, step.intercept]), self.scores.values + step.scores
            value, gap = self.objective(w, f), half * step.residual_square
            if gap <= max(0.5 * self.wanted(value), floor):
                break
            fresh = False  # f will be a sum of products
            yield Progress(w, value, gap, lambda: None, ready=False)

        if not equations.float32_products:
            self.move_to(w, problem.from_product(w[:-1], f if fresh else equations.gram.times(w[:-1])))
            return
        errors = self.scores.errors + problem.product_error(equations.gram.error(), step.a)
        allowed = max(0.1 * self.goal(value), _LAST_ERROR * self.enough * problem.baseline.scale(value))
        if self.size(errors) <= allowed:
            self.move_to(w, Scores(self.scores.values + equations.gram.times(step.a), errors))
        else:
            self.move_to(w, problem.from_product(w[:-1], equations.exact_scores(w[:-1])))


def ridge(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    """Solve (K + diag(1/C)) a + b = y by iterative refinement, from 0. It does not need convexity."""
    problem.warm.equations = None  # it may need the whole memory budget
    system = _System(problem, goal, _REFINED_GAP if problem.refine else 0.0)
    equations = system.equations
    while system.gap > system.wanted(system.value) and equations.effort < _MOST_EFFORT:
        before = system.gap
        try:
            yield from system.round()
        except (Indefinite, FloatingPointError):
            if equations.to_float64():
                continue
            equations.release()
            yield proven(problem, _indefinite(problem, system.weights[:, 0], system.target), None)
            return
        if equations.planned and not system.gap < _STALLED * before and not equations.to_float64():
            break
    equations.release()
    yield proven(problem, system.w, system.scores)
