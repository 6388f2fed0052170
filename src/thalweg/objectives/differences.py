"""Finite differences that keep within bounds, and away from where a function is not defined."""

from collections.abc import Callable

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array

# Relative spacings at which rounding and truncation balance.
FORWARD, CENTRAL = EPSILON ** (1 / 2), EPSILON ** (1 / 3)
NARROW = 2 * FORWARD  # central, and seldom across a kink
COARSE = 1e-3  # central, and above most noise


def sizes(x: Array) -> Array:
    """The scale of each coordinate."""
    return np.maximum(np.abs(x), 1.0)


def differences(
    f: Callable[[Array], Array | float],
    x: Array,
    here: Array | float,
    spacing: float,
    bounds: tuple[Array, Array],
    central: bool | None = None,
) -> Array:
    """The derivatives of f by each coordinate, along the first axis. `here` is f(x).

    Unless told, they are central at any spacing but `FORWARD`. They are 0 where neither side can be had.
    """
    central = spacing != FORWARD if central is None else central
    slopes, moved = np.zeros((len(x), *np.shape(here))), x.copy()

    def slope(k: int, end: float) -> tuple[Array | float, float]:
        moved[k] = end
        rise = f(moved) - here if end != x[k] else np.nan
        moved[k] = x[k]
        return rise, (end - x[k] if np.isfinite(rise).all() else 0.0)

    above, below = (np.clip(x + side * spacing * sizes(x), *bounds) for side in (1, -1))
    for k in range(len(x)):
        rise, run = slope(k, above[k])
        if central or not run:
            fall, back = slope(k, below[k])
            if not (run or back):
                continue
            if not (run and back):
                rise, run = (rise, run) if run else (fall, back)
                fall, back = slope(k, x[k] + run / 2)
            if back:  # the parabola through the three points
                slopes[k] = (rise / run * back - fall / back * run) / (back - run)
                continue
        slopes[k] = rise / run
    return slopes
