"""Truncated Newton: preconditioned conjugate gradients on Hessian products, for any number of features."""

from collections.abc import Callable

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg.linalg.conjugate_gradients import conjugate_gradients
from thalweg.objectives.hessians import hessian_product
from thalweg.objectives.preconditioners import Diagonal, diagonal
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Local, Point, Smooth
from thalweg.proofs.fenchel_young import SUM_ERROR
from thalweg.solvers.goals import Goal

_FORCING = 0.1  # stop when another product adds less than this share of the mean gain per product
UNPROVEN_MARGIN = 1e-3  # a truncated solve understates the error, so an estimate must beat the goal by this
_STUCK = 1e-2  # of the goal; a fit that goes on from so small a decrement lacks only a sharper dual point


def _slope_square(block: Block, local: Local) -> tuple[None, tuple[Array]]:
    return None, (block.mean(local.slopes**2),)


def _provable(objective: Smooth, point: Point, wanted: float) -> Callable[[Array], bool]:
    """A test of whether a residual of Newton's equations is small enough for a gap of `wanted`.

    The residual is what the predicted slopes leave of the dual's equalities. The proof forgives rounding,
    and charges for the rest in inverse proportion to the L2 penalty.
    """
    (square,) = objective.rows.total(_slope_square, point.state)
    forgiven = 0.5 * SUM_ERROR * np.sqrt(square * np.append(objective.rows.moments[1], 1.0))[:, None]
    l2 = np.ravel(objective.regularizer.l2)[:, None]

    def provable(residual: Array) -> bool:
        excess = np.maximum(np.abs(residual) - forgiven, 0.0)[:-1]
        return bool(np.sum(excess**2 / (l2 + TINY)) <= 0.1 * wanted)

    return provable


class TruncatedModel:
    """Gives up after `budget` products. Unless `scaled`, its steps stay in the span of the rows."""

    exact, wolfe_c2 = False, 0.1

    def __init__(self, goal: Goal, budget: float, scaled: bool = True) -> None:
        self.goal, self.budget, self.scaled = goal, budget, scaled
        self.products = 0
        self.stuck = False  # the fit seems done, but the proof has failed
        self.preconditioner: Diagonal | None = None

    def direction(self, objective: Smooth, point: Point) -> Array:
        if self.preconditioner is None or not objective.loss.quadratic:
            self.preconditioner = diagonal(objective, point, self.scaled)

        product = hessian_product(objective, point)

        def counted_product(search: Array) -> Array:
            self.products += 1
            return product(search)

        precondition = self.preconditioner.restricted().solve
        if self.stuck:
            provable = _provable(objective, point, self.goal(point.value))

            def solved(residual: Array) -> bool:
                return self.products >= self.budget or provable(residual)

            return conjugate_gradients(counted_product, precondition, -point.gradient, 0.0, solved=solved)
        if not objective.loss.quadratic:
            return conjugate_gradients(counted_product, precondition, -point.gradient, _FORCING)

        def enough(gain: float) -> float:
            if self.products >= self.budget:
                return np.inf
            return UNPROVEN_MARGIN * min(gain, self.goal(point.value - gain))

        # One long run, since a restart would forget the spectrum.
        return conjugate_gradients(counted_product, precondition, -point.gradient, 1e-14, enough)

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        return objective.slopes_after(point, direction, point)

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        return 2 * decrement

    def spent(self, decrement: float, wanted: float) -> bool:
        self.stuck = decrement <= _STUCK * wanted
        return self.products >= self.budget
