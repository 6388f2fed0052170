"""Newton's method with the exact Hessian H: the direction is −H⁻¹g, from a Cholesky or QR factor.

Its steps do not depend on the columns' scales or means. Half of gᵀH⁻¹g, the decrement, estimates the gap.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.linalg.factors import JITTER, Factor, cholesky
from thalweg.objectives.hessians import hessian, hessian_root
from thalweg.objectives.rows import State
from thalweg.objectives.smooth import Point, Smooth
from thalweg.solvers.goals import Goal

_STILL_GOOD = 1e-3  # an old Hessian serves while each step cuts the decrement to this share
_MOST_DAMPED_STEPS = 20  # full steps whose length the added diagonal set; more show that QR is needed


class Solver(Protocol):
    def solve(self, g: Array) -> Array: ...


def by_cholesky(objective: Smooth, point: Point) -> Solver:
    return cholesky(hessian(objective, point))


def by_qr(objective: Smooth, point: Point) -> Solver:
    """A few times slower, and good for condition numbers up to 10¹² where Cholesky stops at 10⁷."""
    return hessian_root(objective, point).factor()


class ExactModel:
    """The curvature model that factors the Hessian. Near the end it reuses the last factor.

    `basis` is the point at which that factor was made.
    """

    exact, wolfe_c2 = True, 0.1

    def __init__(self, goal: Goal, factorise: Callable[[Smooth, Point], Solver] = by_cholesky) -> None:
        self.goal, self.factorise = goal, factorise
        self.basis: Point | None = None
        self.decrement, self.damped_steps = np.inf, 0
        self.added_diagonal: Array | None = None  # outweighs the Hessian's rounding
        self.damped_step: tuple[Array, Array] | None = None

    def _refresh(self, objective: Smooth, point: Point) -> None:
        self.factor = self.factorise(objective, point)
        if isinstance(self.factor, Factor):
            self.added_diagonal = JITTER * self.factor.scale**2

    def _solve(self, objective: Smooth, point: Point) -> Array:
        gradient = point.gradient
        if objective.loss.coupled:
            direction = self.factor.solve(-gradient.T.reshape(-1, 1)).reshape(gradient.T.shape).T.copy()
        else:
            direction = self.factor.solve(-gradient)
        direction[-1] *= objective.fit_intercept
        return objective.centred(direction)

    def direction(self, objective: Smooth, point: Point) -> Array:
        direction = self._direction(objective, point)
        if self.damped_step is not None:
            start, step = self.damped_step
            self.damped_steps += np.abs(point.w - start).sum() > 0.9 * np.abs(step).sum()
        if self.added_diagonal is not None:
            damping = np.vdot(direction, self.added_diagonal.reshape(-1, len(direction)).T * direction)
            self.damped_step = (point.w, direction) if damping > self.decrement else None
        return direction

    def _direction(self, objective: Smooth, point: Point) -> Array:
        previous = self.decrement
        at_hand = not (objective.rows.in_memory or objective.loss.quadratic)  # it came with the point
        if self.basis is not None and not (objective.loss.is_piecewise or at_hand):
            direction = self._solve(objective, point)
            self.decrement = -0.5 * objective.first_slope(point, direction)
            finishing = self.decrement <= self.goal(point.value) < previous
            if objective.loss.quadratic or finishing or self.decrement < _STILL_GOOD * previous:
                return direction
        self.basis = point
        self._refresh(objective, point)
        direction = self._solve(objective, point)
        self.decrement = -0.5 * objective.first_slope(point, direction)
        return direction

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        return objective.slopes_after(point, direction, self.basis or point)

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        return decrement

    def spent(self, decrement: float, wanted: float) -> bool:
        return self.damped_steps > _MOST_DAMPED_STEPS
