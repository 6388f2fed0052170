"""Methods with a line search. Each yields its points, and ends when it finds no lower one."""

import math
from collections.abc import Callable, Iterator

from thalweg._runtime.arrays import Array
from thalweg.objectives.function import UserFunction
from thalweg.objectives.smooth import Point, Trial
from thalweg.solvers.classical.accelerated import accelerate
from thalweg.solvers.functions.curvature import Curvature, from_gradients, from_hessians
from thalweg.solvers.newton.descent import VALUE_NOISE, line_search

Search = Callable[[UserFunction, Point], Iterator[Point]]

_WOLFE_CURVATURE = 0.9  # Wolfe's usual constant: the full step is nearly always taken
_LEAST_CUT = 0.1  # a parabola through a huge value would ask for a needlessly short step


class _Vanished(Exception):
    """The step has become too short to change the point."""


def _along(function: UserFunction, point: Point, direction: Array) -> Point | None:
    """A lower point on the path project(x + step·direction), if there is one to be found."""
    slope = float(point.gradient @ direction)
    last = [0.0, slope]

    def trial_at(step: float) -> Trial:
        straight = point.w + step * direction
        x = function.project(straight) if step > 1 else function.clipped(straight)
        if (x == point.w).all():
            raise _Vanished
        new = function.at(x)
        rise = new.value - point.value
        if not rise <= 2 * VALUE_NOISE * abs(point.value):  # no use, so a parabola stands in for the gradient
            curvature = min(2 * (rise - step * slope) / step**2, -slope / (_LEAST_CUT * step))
            return Trial(x, new.value, slope + curvature * step, curvature, [])
        new = function.sloped(new)
        if not math.isfinite(here := float(new.gradient @ direction)):
            return Trial(x, math.inf, math.nan, math.nan, [])
        if step > 1 and (x != straight).any():  # the path has met the edge of the set
            here = max(here, 0.0)
        curvature = (here - last[1]) / (step - last[0]) if step != last[0] else 0.0
        last[:] = step, here
        return Trial(x, new.value, here, curvature, [], new.gradient)

    if not -math.inf < slope < 0:
        return None
    try:
        found = line_search(trial_at, point.value, slope, _WOLFE_CURVATURE, math.inf, weak=True)
    except _Vanished:
        return None
    if found is None:
        return None
    return Point(found.w, found.value, found.gradient, [])


def _second_order(function: UserFunction, point: Point, curvature: Curvature) -> Iterator[Point]:
    curvature.update(point, None)
    while (direction := curvature.direction(point)) is not None:
        if (found := _along(function, point, direction)) is None:
            return
        yield found
        curvature.update(found, point)
        point = found
    yield from first_order(function, point)


def newton(function: UserFunction, point: Point) -> Iterator[Point]:
    """Newton's method, on the Hessian or on its products."""
    return _second_order(function, point, from_hessians(function, point))


def quasi_newton(function: UserFunction, point: Point) -> Iterator[Point]:
    """BFGS, with limited memory for many variables."""
    return _second_order(function, point, from_gradients(function, point))


def first_order(function: UserFunction, point: Point) -> Iterator[Point]:
    """Accelerated projected gradient descent with backtracking (Beck and Teboulle, 2009)."""
    return (new for new, _ in accelerate(function, point, function.unit_step(point)))
