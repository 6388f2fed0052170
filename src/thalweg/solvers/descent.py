"""Descent on a smooth objective: a direction from some model of the curvature, then a line search."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives.rows import State
from thalweg.objectives.smooth import Point, Smooth, Trial

_VALUE_NOISE = 1e-14  # relative error of a computed objective
_MOST_TRIALS = 50
_PATIENCE = 4  # steps without visible progress before descent gives up


class Model(Protocol):
    """A way to turn gradients into directions."""

    flatness: float  # the share of the first slope that the line search may leave

    def direction(self, objective: Smooth, point: Point) -> Array: ...

    def dual(self, objective: Smooth, point: Point, direction: Array) -> State: ...

    def moved(self, step: float) -> None: ...


class Step(NamedTuple):
    point: Point
    decrement: float  # the fall that the model predicts
    dual: Callable[[], State]


def line_search(
    trial_at: Callable[[float], Trial], value: float, slope: float, flatness: float
) -> tuple[float, Trial] | None:
    """Find where a convex function's slope has shrunk to a share of its first: Newton's method in a bracket.

    It steers by slopes, which stay accurate long after differences of values have drowned in rounding.
    """
    low, high, step, stride, best = 0.0, math.inf, 1.0, math.inf, None
    ceiling = value + _VALUE_NOISE * (abs(value) + 1e-2 * -slope)
    for _ in range(_MOST_TRIALS):
        trial = trial_at(step)
        falls = trial.value <= ceiling
        if falls and (abs(trial.slope) <= flatness * -slope or -slope <= _VALUE_NOISE * abs(value)):
            return step, trial
        if trial.slope < 0 and math.isfinite(trial.value):
            low, best = step, (step, trial)
        else:
            high = step
        if high - low <= 1e-6 * low:
            break
        guess = step - trial.slope / trial.curvature if trial.curvature > 0 else math.nan
        if high == math.inf:
            guess = min(guess, 10 * step) if guess - step > 0 else 10 * step
            guess = max(guess, 2 * step) if guess - step > 0.5 * stride else guess
        elif not (low < guess < high and abs(guess - step) <= 0.5 * stride):
            guess = high * max(min(0.25, high), 1e-4) if low == 0 else math.sqrt(low * high)
        step, stride = guess, abs(guess - step)
    return best


def descend(objective: Smooth, point: Point, model: Model) -> Iterator[Step]:
    """Report each point before leaving it. Ends when rounding hides all progress."""
    lowest_decrement, idle = math.inf, 0
    while math.isfinite(point.value) and np.isfinite(point.gradient).all():
        direction = model.direction(objective, point)
        slope = float(np.vdot(point.gradient, direction))
        decrement = abs(slope) / 2
        if not math.isfinite(slope):
            return
        yield Step(point, decrement, partial(model.dual, objective, point, direction))
        if slope >= 0 or idle >= _PATIENCE:
            return
        along = partial(objective.trial, point, direction, objective.change(direction))
        found = line_search(along, point.value, slope, model.flatness)
        if found is None:
            return
        step, trial = found
        visible = point.value - trial.value > 10 * _VALUE_NOISE * abs(point.value)
        idle = 0 if visible or decrement < 0.5 * lowest_decrement else idle + 1
        lowest_decrement = min(lowest_decrement, decrement)
        model.moved(step)
        point = objective.accept(trial)
