"""Newton's method with the exact Hessian. Its steps do not depend on the columns' scales or offsets."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.matrices.factors import cholesky
from thalweg.objectives import Problem
from thalweg.objectives.hessians import hessian, hessian_root
from thalweg.objectives.rows import State
from thalweg.objectives.smooth import Point, Smooth
from thalweg.solvers.descent import descend
from thalweg.solvers.driver import Goal, Progress

_STILL_GOOD = 1e-3  # an old Hessian serves while each step cuts the decrement to this share
_MOST_STEPS = 1000  # far beyond any convergent run


class Solver(Protocol):
    def solve(self, g: Array) -> Array: ...


Factorise = Callable[[Smooth, Point, float], Solver]


def by_cholesky(objective: Smooth, point: Point, damping: float) -> Solver:
    return cholesky(hessian(objective, point, damping))


def by_qr(objective: Smooth, point: Point, damping: float) -> Solver:
    """A few times slower, and good for condition numbers up to 10¹² where Cholesky stops at 10⁷."""
    return hessian_root(objective, point, damping).factor()


class ExactModel:
    """Newton's direction. Near the end the last factor is reused, which saves forming a Hessian."""

    flatness = 0.1

    def __init__(self, factorise: Factorise, enough: Goal = lambda objective: 0.0) -> None:
        self.factorise, self.enough = factorise, enough
        self.damping = 0.0
        self.factor: Solver | None = None
        self.decrement = np.inf

    def _solve(self, objective: Smooth, gradient: Array) -> tuple[Array, float]:
        assert self.factor is not None
        if objective.loss.coupled:
            direction = self.factor.solve(-gradient.T.reshape(-1, 1)).reshape(gradient.T.shape).T.copy()
        else:
            direction = self.factor.solve(-gradient)
        direction[-1] *= objective.fit_intercept
        return objective.centred(direction), -0.5 * float(np.vdot(direction, gradient))

    def direction(self, objective: Smooth, point: Point) -> Array:
        previous = self.decrement
        if self.factor is not None:
            direction, self.decrement = self._solve(objective, point.gradient)
            finishing = self.decrement <= self.enough(point.value) < previous
            if objective.constant_hessian or finishing or self.decrement < _STILL_GOOD * previous:
                return direction
        self.factor, self.basis = self.factorise(objective, point, self.damping), point
        direction, self.decrement = self._solve(objective, point.gradient)
        return direction

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        return objective.slopes_after(point, direction, self.basis)

    def moved(self, step: float) -> None:
        pass


def newton(problem: Problem, w: Array, goal: Goal, factorise: Factorise = by_cholesky) -> Iterator[Progress]:
    objective = Smooth.of(problem)
    steps = descend(objective, objective.at(w), ExactModel(factorise, goal))
    for _, (point, decrement, dual) in zip(range(_MOST_STEPS), steps, strict=False):
        yield Progress(point.w, point.value, decrement, dual, decrement)
