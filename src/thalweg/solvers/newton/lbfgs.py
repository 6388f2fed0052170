"""L-BFGS (Liu and Nocedal, 1989), for dense data whose exact Hessian would cost many passes.

Its first matrix is a Hessian from a sample of the rows, in float32. The pairs (s, y) are the changes of the
point and of the gradient over the latest steps.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives import Problem
from thalweg.objectives.preconditioners import sample_cost, sampled
from thalweg.objectives.rows import Rows, State
from thalweg.objectives.smooth import Point, Smooth
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal, unit_goal
from thalweg.solvers.newton.descent import smooth_descent

_PAIRS = 20
_ROWS_PER_COLUMN = 16  # half as many when each class needs a block of its own
_PASSES_PER_SAMPLE = 6  # what a sample may cost; doubling it saves about as many
_REBUILD_AT = (0, 3, 8, 20, 50)  # curvature moves fast at first, then settles
_MOST_STEPS = 150  # by then the exact Hessian is the better buy
_FLOAT32_GAP = 1e-9  # a relative gap that products in float32 can reach
_OVERSHOOT = 1e-6  # of the goal: the fit is long done, and only a sharper dual point can prove it


def sample_size(rows: Rows) -> int:
    """Rows per block: the spectrum of a sample of m is off by about √(d/m)."""
    count = (rows.n_features + 1) * _ROWS_PER_COLUMN // min(rows.n_outputs, 2)
    if rows.X.in_strips:  # whose width is chosen freely, and may be too much for so many
        cost = rows.n_outputs * sample_cost(rows, count)
        count = int(count * np.clip(_PASSES_PER_SAMPLE * rows.X.product_cost(rows.n_outputs) / cost, 0.25, 1))
    return max(2000, count)


def two_loops(
    pairs: Sequence[tuple[Array, Array, float]], precondition: Callable[[Array], Array], direction: Array
) -> Array:
    """L-BFGS's inverse Hessian times `direction`, which is overwritten."""
    shares = []
    for s, y, product in reversed(pairs):
        shares.append(np.vdot(s, direction) / product)
        direction -= shares[-1] * y
    direction = precondition(direction)
    for (s, y, product), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - np.vdot(y, direction) / product) * s
    return direction


class QuasiNewtonModel:
    exact, wolfe_c2 = False, 0.3

    def __init__(self, goal: Goal, most_steps: float = _MOST_STEPS) -> None:
        self.patience, self.most_steps = _OVERSHOOT, min(most_steps, _MOST_STEPS)
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_PAIRS)
        self.last: Point | None = None
        self.steps = 0

    def direction(self, objective: Smooth, point: Point) -> Array:
        if self.last is not None:
            s, y = point.w - self.last.w, point.gradient - self.last.gradient
            if (product := np.vdot(s, y)) > 0:
                self.pairs.append((s, y, product))
        if self.steps == 0 or (self.steps in _REBUILD_AT and not objective.loss.quadratic):
            self.preconditioner = sampled(objective, point, sample_size(objective.rows), seed=self.steps)
            self.pairs.clear()
        if objective.loss.quadratic and objective.rows.X.in_strips:
            self.wolfe_c2 = 1e-3  # exact steps cost no more there, and make this conjugate gradients
        self.last, self.steps = point, self.steps + 1
        return two_loops(self.pairs, self.preconditioner.solve, -point.gradient)

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        return objective.balanced_slopes(point)

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        """‖g‖²/(2 l2), once the intercept has taken its share of g."""
        if not objective.regularizer.l2:
            self.patience = 0.1  # only an exact Hessian can prove this fit
            return np.inf
        centred = point.gradient[:-1] - self.preconditioner.means * point.gradient[-1]
        return decrement + np.vdot(centred, centred) / (2 * objective.regularizer.l2)

    def spent(self, decrement: float, wanted: float) -> bool:
        return decrement <= self.patience * wanted or self.steps >= self.most_steps


def quasi_newton(problem: Problem, w: Array, goal: Goal, budget: float) -> Iterator[Progress]:
    model = partial(QuasiNewtonModel, most_steps=budget)
    in_float32 = unit_goal(problem, goal) >= _FLOAT32_GAP
    return smooth_descent(
        replace(problem, rows=problem.rows.local.float32) if in_float32 else problem, w, goal, model
    )
