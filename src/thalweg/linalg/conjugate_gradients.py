"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952) for A x = b."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import OutOfTime

_FLAT = 1e-14  # a curvature, in the preconditioner's units, that is put down to rounding
_SOLVED = 1e-24  # of the residual's first square
_MOST_PRODUCTS = 2000  # in a truncated solve


class Recurrence:
    """The residual r and the search direction p. The caller applies A and the preconditioner, and keeps x.

    Both must be symmetric in the `inner` product. If that has a value for each column, each is solved alone.
    """

    def __init__(self, residual: Array, inner: Callable[[Array, Array], Any] = np.vdot) -> None:
        self.residual, self.inner, self.search = residual, inner, np.zeros_like(residual)
        self.square: Any = np.inf  # ⟨r, z⟩, where z is the preconditioned residual

    def turn(self, preconditioned: Array) -> Array:
        """The next search direction: z + β p, which is conjugate to all earlier ones."""
        previous = np.where(self.square > 0, self.square, np.inf)
        self.square = self.inner(self.residual, preconditioned)
        self.search *= self.square / previous
        self.search += preconditioned
        return self.search

    def advance(self, image: Array) -> Any:
        """Given A p, step along p. Returns the length, or None if A has no positive curvature there."""
        curvature, solved = self.inner(self.search, image), self.square <= 0
        if not (solved | (curvature > _FLAT * self.square)).all():
            return None
        length = self.square / np.where(solved, np.inf, curvature)
        self.residual = self.residual - length * image
        return length


def conjugate_gradients(
    product: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    target: Array,
    forcing: float,
    enough: Callable[[float], float] = lambda gain: 0.0,
    solved: Callable[[Array], bool] | None = None,
) -> Array:
    """Solve `product(x) = target` until a step gains less than `forcing` of the mean (Nash and Sofer, 1990).

    It also stops once the gain in sight is below `enough(the gain so far)`, or once `solved(residual)`.
    """
    x, recurrence, gained = np.zeros_like(target), Recurrence(target), 0.0
    search = recurrence.turn(precondition(target))
    floor = _SOLVED * recurrence.square
    for count in itertools.count(1) if solved else range(1, _MOST_PRODUCTS + 1):
        if not recurrence.square > floor:
            break
        try:
            length = recurrence.advance(product(search))
        except OutOfTime:  # the next pass raises it again, once the caller has reported this progress
            break
        if length is None:  # a flat direction: the line search finds its length
            return x if count > 1 else search
        x += length * search
        gain = length * recurrence.square
        gained += gain
        if count * gain <= max(forcing * gained, enough(gained / 2)):
            break
        if solved and solved(recurrence.residual):
            break
        search = recurrence.turn(precondition(recurrence.residual))
    return x
