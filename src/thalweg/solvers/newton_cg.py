"""Truncated Newton: preconditioned conjugate gradients on Hessian products, for any number of features."""

from collections.abc import Callable, Iterator

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives import Problem
from thalweg.objectives.preconditioners import Preconditioner, diagonal
from thalweg.objectives.rows import State
from thalweg.objectives.smooth import Point, Smooth
from thalweg.solvers.descent import descend
from thalweg.solvers.driver import Goal, Progress
from thalweg.solvers.quasi_newton import gradient_gap

_FORCING = 0.1  # stop when another product adds less than this share of the mean gain per product
_MOST_PRODUCTS = 2000  # in one direction
_UNPROVEN_MARGIN = 1e-3  # a truncated solve understates the error, so an estimate must beat the goal by this


def conjugate_gradients(
    curve: Callable[[Array], Array], precondition: Callable[[Array], Array], target: Array, forcing: float
) -> tuple[Array, int]:
    """Solve `curve(x) = target` roughly; also count the products. The stopping rule is Nash and Sofer's."""
    x, residual = np.zeros_like(target), target.copy()
    search = precondition(residual)
    size = first_size = np.vdot(residual, search)
    gained = 0.0
    for count in range(1, _MOST_PRODUCTS + 1):
        curved = curve(search)
        curvature = np.vdot(search, curved)
        if not curvature > 0:
            return (x if count > 1 else search), count
        length = size / curvature
        x += length * search
        gained += length * size
        if count * length * size <= forcing * gained:
            break
        residual -= length * curved
        preconditioned = precondition(residual)
        size, previous = np.vdot(residual, preconditioned), size
        if not size > 1e-24 * first_size:
            break
        search *= size / previous
        search += preconditioned
    return x, count


class TruncatedModel:
    flatness = 0.1

    def __init__(self, scaled: bool = True) -> None:
        self.scaled = scaled
        self.damping = 0.0
        self.products = 0
        self.preconditioner: Preconditioner | None = None

    def direction(self, objective: Smooth, point: Point) -> Array:
        if self.preconditioner is None or not objective.constant_hessian:
            self.preconditioner = diagonal(objective, point, self.damping)
            if not self.scaled:
                self.preconditioner = self.preconditioner.unscaled()
        damping = self.damping and self.damping * np.append(objective.rows.moments[1], 1.0)[:, None]

        def curve(search: Array) -> Array:
            curved = objective.curve(point, search)
            return curved + damping * search if self.damping else curved

        forcing = _FORCING * (0.01 if objective.constant_hessian else 1.0)  # a restart forgets the spectrum
        direction, count = conjugate_gradients(curve, self.preconditioner.solve, -point.gradient, forcing)
        self.products += count
        return direction

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        return objective.slopes_after(point, direction, point)

    def moved(self, step: float) -> None:
        pass


def newton_cg(
    problem: Problem, w: Array, goal: Goal, budget: float, scaled: bool = True
) -> Iterator[Progress]:
    """Gives up after `budget` products. Unless `scaled`, steps stay in the span of the rows."""
    objective = Smooth.of(problem)
    model = TruncatedModel(scaled)
    for point, decrement, dual in descend(objective, objective.at(w if scaled else problem.start()), model):
        assert model.preconditioner is not None
        gap = decrement + gradient_gap(problem, point, model.preconditioner.means)
        yield Progress(point.w, point.value, min(gap, 2 * decrement), dual, decrement / _UNPROVEN_MARGIN)
        settled = not problem.regularizer.l2 and decrement <= _UNPROVEN_MARGIN * goal(point.value)
        if settled or model.products >= budget:
            return
