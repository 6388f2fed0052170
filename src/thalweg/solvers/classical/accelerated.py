"""Proximal gradient descent with a line search, Nesterov's momentum and restarts, on any oracle."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives.smooth import Point
from thalweg.solvers.newton.descent import VALUE_NOISE

_GROWTH = 1.1  # of the step size in each step; a halving then costs one trial in seven
_FLAT = 0.02  # a step that met this share of the curvature it allowed for doubles the next
_MOST_HALVINGS = 100
_NOISY = 1e4  # a fall of less than this many roundings says too little about curvature


class Landscape(Protocol):
    """A smooth function plus one with a prox, in a metric. A point's `value` is that of the smooth part."""

    def at(self, w: Array) -> Point:
        """Perhaps without the gradient. The value is infinite outside the function's domain."""

    def sloped(self, point: Point) -> Point:
        """The same point with its gradient."""

    def ahead(self, new: Point, old: Point, momentum: float) -> Point:
        """The point new + momentum (new − old), with its gradient."""

    def downhill(self, point: Point, size: float) -> Array:
        """Where a proximal gradient step of this size leads."""

    def inner(self, a: Array, b: Array) -> float: ...

    def total(self, point: Point) -> float: ...


def _search(landscape: Landscape, base: Point, size: float) -> tuple[Point, float, float] | None:
    """Shrink the step until the function lies below its model. Returns the point, size and share of bend."""
    for _ in range(_MOST_HALVINGS):
        point = landscape.at(landscape.downhill(base, size))
        move = point.w - base.w
        if not (allowed := landscape.inner(move, move) / size):
            return None
        if allowed > _NOISY * VALUE_NOISE * abs(base.value) or not math.isfinite(point.value):
            bend = 2 * (point.value - base.value - np.vdot(base.gradient, move))
        else:
            point = landscape.sloped(point)
            bend = np.vdot(point.gradient - base.gradient, move)
        if (share := bend / allowed) <= 1:
            return point, size, share
        size *= max(min(0.5, 1 / share), 0.01) if share < math.inf else 0.01
    return None


def accelerate(landscape: Landscape, point: Point, size: float) -> Iterator[tuple[Point, float]]:
    """Each step's point and size, until no step is left to take. No step raises the total."""
    point = base = landscape.sloped(point)
    pace = 1.0
    while True:
        found = _search(landscape, base, size) if math.isfinite(base.value) else None
        level = landscape.total(point)
        if found is None or landscape.total(found[0]) > level + 10 * VALUE_NOISE * abs(level):
            if base is point:
                return
            point = base = landscape.sloped(point)
            pace = 1.0
            continue
        old, (point, size, share) = point, found
        yield point, size
        if landscape.inner(base.w - point.w, point.w - old.w) > 0:  # the momentum has carried it uphill
            pace = 1.0
        previous, pace = pace, (1 + math.sqrt(1 + 4 * pace * pace)) / 2
        if previous == 1:
            point = base = landscape.sloped(point)
        else:
            base = landscape.ahead(point, old, (previous - 1) / pace)
        size *= 2.0 if share < _FLAT else _GROWTH
