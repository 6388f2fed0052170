"""Descent on a smooth loss: a direction from some model of the curvature, then a line search."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives import Problem
from thalweg.objectives.fused import fused
from thalweg.objectives.rows import State
from thalweg.objectives.smooth import Point, Smooth, Trial
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal, refined_gap

VALUE_NOISE = 1e-14  # relative error of a computed objective
_MOST_TRIALS = 50
_PIECEWISE_WOLFE_C2 = 0.03  # the more exact the search, the sooner each row finds its piece
_PARTITIONED_WOLFE_C2 = 0.5  # on Dask another trial costs as much as another Newton step
_MOST_STEPS = 1000  # far beyond any convergent run
_PATIENCE = 4  # steps without visible progress before descent gives up


class CurvatureModel(Protocol):
    """A way to turn gradients into directions."""

    exact: bool  # whether a direction solves its model to rounding
    wolfe_c2: float  # Wolfe's c₂: the share of the first slope that the line search may leave

    def direction(self, objective: Smooth, point: Point) -> Array: ...

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State:
        """A guess at the optimal slopes."""

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        """The gap that those slopes are expected to give."""

    def spent(self, decrement: float, wanted: float) -> bool:
        """Whether another route would now do better."""


class Step(NamedTuple):
    point: Point
    direction: Array
    decrement: float  # the fall that the model predicts
    dual: Callable[[], State]


def line_search(
    trial_at: Callable[[float], Trial],
    value: float,
    slope: float,
    wolfe_c2: float,
    longest: float,
    weak: bool = False,
) -> Trial | None:
    """Find where a convex function's slope has shrunk to a share of its first: Newton's method in a bracket.

    It steers by slopes, which stay accurate long after differences of values have drowned in rounding.
    A `weak` search also takes any lower point past the minimum, as it must where the slope may jump.
    """
    low, high, step, stride, best = 0.0, math.inf, 1.0, math.inf, None
    noise = VALUE_NOISE * abs(value)
    for _ in range(_MOST_TRIALS):
        trial = trial_at(step)
        # A fall far short of the promised one means a step deep into a flat zone, with needlessly large w.
        falls = trial.value <= value + 1e-4 * step * slope + noise
        left = -trial.slope if weak else abs(trial.slope)
        if falls and (left <= wolfe_c2 * -slope or -slope <= noise):
            return trial
        if falls and trial.slope < 0:
            low, best = step, trial
        else:
            high = step
        if low >= longest or high - low <= 1e-6 * low:
            break
        if trial.advice:
            guess = trial.advice()
        else:
            guess = step - trial.slope / trial.curvature if trial.curvature > 0 else math.nan
        if high == math.inf:
            guess = min(guess, 10 * step) if guess > step else 10 * step
            guess = max(guess, 2 * step) if guess - step > 0.5 * stride else guess
        elif not (low < guess < high and abs(guess - step) <= 0.5 * stride):
            guess = high * max(min(0.25, high), 1e-4) if low == 0 else math.sqrt(low * high)
        step, stride = guess, abs(guess - step)
    return best


class Descent:
    """The steps of a line-search method along its directions, and the rules that end them."""

    def __init__(self, wolfe_c2: float, longest: float = math.inf) -> None:
        self.wolfe_c2, self.longest = wolfe_c2, longest
        self.steps, self.idle, self.lowest_decrement = 0, 0, math.inf

    @property
    def exhausted(self) -> bool:
        """Whether rounding hides all progress."""
        return self.idle >= _PATIENCE or self.steps >= _MOST_STEPS

    @staticmethod
    def falls(value: float, slope: float) -> bool:
        """Whether a direction with this slope leads down, as far as rounding shows."""
        return slope <= VALUE_NOISE * abs(value)

    def advance(self, trial_at: Callable[[float], Trial], value: float, slope: float) -> Trial | None:
        """The next point on a line that `falls`, unless the search finds none."""
        if (trial := line_search(trial_at, value, -abs(slope), self.wolfe_c2, self.longest)) is None:
            return None
        decrement, visible = abs(slope) / 2, value - trial.value > 10 * VALUE_NOISE * abs(value)
        self.idle = 0 if visible or decrement < 0.5 * self.lowest_decrement else self.idle + 1
        self.steps, self.lowest_decrement = self.steps + 1, min(self.lowest_decrement, decrement)
        return trial


def descend(objective: Smooth, point: Point, model: CurvatureModel) -> Iterator[Step]:
    """Report each point before leaving it. Ends when rounding hides all progress."""
    longest = math.inf if objective.regularizer.smooth else 1.0  # further lie bounds and kinks
    wolfe_c2 = _PARTITIONED_WOLFE_C2 if model.exact and not objective.rows.in_memory else model.wolfe_c2
    descent = Descent(_PIECEWISE_WOLFE_C2 if objective.loss.is_piecewise else wolfe_c2, longest)
    while math.isfinite(point.value) and math.isfinite(point.gradient.sum()):
        direction = model.direction(objective, point)
        slope = objective.first_slope(point, direction)
        if not math.isfinite(slope):
            return
        yield Step(point, direction, abs(slope) / 2, partial(model.dual, objective, point, direction))
        if descent.exhausted or not direction.any() or not descent.falls(point.value, slope):
            return
        trial_at = partial(objective.trial, objective.line(point, direction))
        if (trial := descent.advance(trial_at, point.value, slope)) is None:
            return
        point = objective.accept(trial)


def smooth_descent(
    problem: Problem, w: Array, goal: Goal, new_model: Callable[[Goal], CurvatureModel]
) -> Iterator[Progress]:
    """The route for a smooth loss."""
    model = new_model(goal)
    objective = fused(Smooth.of(problem), hessians=model.exact)
    for point, direction, decrement, dual in descend(objective, objective.at(w), model):
        gap, ahead = model.gap(objective, point, decrement), partial(np.add, point.w, direction)
        ready = not model.exact or decrement <= refined_gap(problem, point.value)
        yield Progress(point.w, point.value, gap, dual, decrement, ahead, ready=ready)
        if model.spent(decrement, goal(point.value)):
            return
