"""The prox of a penalty on a set, from that of each, by Dykstra's algorithm (Bauschke and Combettes, 2008).

It seeks the push that the set exerts: the one under which the penalty's prox of v − push is feasible.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.linalg.anderson import fixed_point_steps

_STEPS, _ROUNDS = 12, 16  # a search follows each round of so many steps; most pairs need two steps
_MOST_STRETCHES = 16  # by a factor of 10


class Meeting(NamedTuple):
    shrunk: Array  # the penalty's last point
    projected: Array  # the set's last point
    normal: Array  # of the set, at that one


def alternate(
    shrink: Callable[[Array], Array], project: Callable[[Array], Array], v: Array, steps: Array
) -> Meeting:
    """`shrink` is the penalty's prox and `project` the set's, both under the metric 1/steps."""
    roots = np.sqrt(steps)

    def step(scaled_push: Array) -> tuple[Array, Meeting]:
        push = scaled_push.reshape(v.shape) * roots
        shrunk = shrink(v - push)
        projected = project(shrunk + push)
        push = shrunk + push - projected
        return (push / roots).ravel(), Meeting(shrunk, projected, push / steps)

    start, enough = ((v - project(v)) / roots).ravel(), 8 * EPSILON * np.linalg.norm(v / roots)
    for _ in range(_ROUNDS):
        for push, residual, meeting in islice(fixed_point_steps(step, start), _STEPS):  # noqa: B007
            if residual <= enough:
                return meeting
        start = _search(lambda x: step(x)[0] - x, push)
    return meeting


def _search(change: Callable[[Array], Array], push: Array) -> Array:
    """Follow a step's direction until steps turn back, unless they are longer there.

    While a kink holds the most mobile coefficients at 0, steps are short and all alike. Mixing cannot help.
    """
    from scipy.optimize import brentq

    direction = change(push)

    def slope(length: float) -> float:
        return float(change(push + length * direction) @ direction)

    for far in 10.0 ** np.arange(1, _MOST_STRETCHES):
        if slope(far) < 0:
            found = push + brentq(slope, 0.0, far, disp=False) * direction
            if np.linalg.norm(change(found)) <= np.linalg.norm(direction):
                return found
            break
    return push + direction
