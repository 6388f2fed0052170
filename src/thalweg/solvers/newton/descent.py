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
from thalweg.solvers.driver import Goal, Progress, refined_gap

VALUE_NOISE = 1e-14  # relative error of a computed objective
_MOST_TRIALS = 50
_PIECEWISE_FLATNESS = 0.03  # the more exact the search, the sooner each row finds its piece
_DISTANT_FLATNESS = 0.5  # there another trial costs as much as another Newton step
_MOST_STEPS = 1000  # far beyond any convergent run
_PATIENCE = 4  # steps without visible progress before descent gives up


class Model(Protocol):
    """A way to turn gradients into directions."""

    exact: bool  # whether a direction solves its model to rounding
    flatness: float  # the share of the first slope that the line search may leave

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
    flatness: float,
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
        if falls and (left <= flatness * -slope or -slope <= noise):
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


def descend(objective: Smooth, point: Point, model: Model) -> Iterator[Step]:
    """Report each point before leaving it. Ends when rounding hides all progress."""
    longest = math.inf if objective.regularizer.smooth else 1.0  # further lie bounds and kinks
    flatness = _DISTANT_FLATNESS if model.exact and not objective.rows.in_memory else model.flatness
    flatness = _PIECEWISE_FLATNESS if objective.loss.is_piecewise else flatness
    lowest_decrement, idle = math.inf, 0
    for _ in range(_MOST_STEPS):
        if not (math.isfinite(point.value) and math.isfinite(point.gradient.sum())):
            return
        direction = model.direction(objective, point)
        slope = objective.first_slope(point, direction)
        if not math.isfinite(slope):
            return
        decrement = abs(slope) / 2
        yield Step(point, direction, decrement, partial(model.dual, objective, point, direction))
        if idle >= _PATIENCE or not direction.any() or slope > VALUE_NOISE * abs(point.value):
            return
        line = objective.line(point, direction)
        trial = line_search(partial(objective.trial, line), point.value, -2 * decrement, flatness, longest)
        if trial is None:
            return
        visible = point.value - trial.value > 10 * VALUE_NOISE * abs(point.value)
        idle = 0 if visible or decrement < 0.5 * lowest_decrement else idle + 1
        lowest_decrement = min(lowest_decrement, decrement)

        point = objective.accept(trial)


def smooth_descent(
    problem: Problem, w: Array, goal: Goal, new_model: Callable[[Goal], Model]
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
