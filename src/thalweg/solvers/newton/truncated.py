"""Truncated Newton: preconditioned conjugate gradients on Hessian products, for any number of features."""

import itertools
from collections.abc import Callable

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import OutOfTime
from thalweg.objectives.hessians import hessian_product
from thalweg.objectives.preconditioners import Diagonal, diagonal
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Local, Point, Smooth
from thalweg.proofs.fenchel_young import SUM_ERROR
from thalweg.solvers.driver import Goal

_FORCING = 0.1  # stop when another product adds less than this share of the mean gain per product
_MOST_PRODUCTS = 2000  # in a rough direction
UNPROVEN_MARGIN = 1e-3  # a truncated solve understates the error, so an estimate must beat the goal by this
_STUCK = 1e-2  # of the goal; a fit that goes on from so small a decrement lacks only a sharper dual point


def conjugate_gradients(
    curve: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    target: Array,
    forcing: float,
    enough: Callable[[float], float] = lambda gain: 0.0,
    solved: Callable[[Array], bool] | None = None,
) -> Array:
    """Solve `curve(x) = target` roughly. The stopping rule is Nash and Sofer's.

    It also stops once the gain in sight is below `enough(the gain so far)`, or once `solved(residual)`."""
    x, residual = np.zeros_like(target), target.copy()
    search = precondition(residual)
    size = first_size = np.vdot(residual, search)
    gained = 0.0
    for count in itertools.count(1) if solved else range(1, _MOST_PRODUCTS + 1):
        if not size > 1e-24 * first_size:
            break
        try:
            curved = curve(search)
        except OutOfTime:  # the next pass raises it again, once the caller has reported this progress
            break
        curvature = np.vdot(search, curved)
        if not curvature > 1e-14 * size:  # a flat direction: the line search finds its length
            return x if count > 1 else search
        length = size / curvature
        x += length * search
        gained += length * size
        if count * length * size <= max(forcing * gained, enough(gained / 2)):
            break
        residual -= length * curved
        if solved and solved(residual):
            break
        preconditioned = precondition(residual)
        size, previous = np.vdot(residual, preconditioned), size
        search *= size / previous
        search += preconditioned
    return x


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

    exact, flatness = False, 0.1

    def __init__(self, goal: Goal, budget: float, scaled: bool = True) -> None:
        self.goal, self.budget, self.scaled = goal, budget, scaled
        self.products = 0
        self.stuck = False  # the fit seems done, but the proof has failed
        self.preconditioner: Diagonal | None = None

    def direction(self, objective: Smooth, point: Point) -> Array:
        if self.preconditioner is None or not objective.loss.quadratic:
            self.preconditioner = diagonal(objective, point, self.scaled)

        product = hessian_product(objective, point)

        def curve(search: Array) -> Array:
            self.products += 1
            return product(search)

        precondition = self.preconditioner.restricted().solve
        if self.stuck:
            provable = _provable(objective, point, self.goal(point.value))

            def solved(residual: Array) -> bool:
                return self.products >= self.budget or provable(residual)

            return conjugate_gradients(curve, precondition, -point.gradient, 0.0, solved=solved)
        if not objective.loss.quadratic:
            return conjugate_gradients(curve, precondition, -point.gradient, _FORCING)

        def enough(gain: float) -> float:
            if self.products >= self.budget:
                return np.inf
            return UNPROVEN_MARGIN * min(gain, self.goal(point.value - gain))

        # One long run, since a restart would forget the spectrum.
        return conjugate_gradients(curve, precondition, -point.gradient, 1e-14, enough)

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        return objective.slopes_after(point, direction, point)

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        return 2 * decrement

    def spent(self, decrement: float, wanted: float) -> bool:
        self.stuck = decrement <= _STUCK * wanted
        return self.products >= self.budget
