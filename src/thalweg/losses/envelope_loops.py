"""The envelope in one compiled loop, in place of thirty passes of NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import NotCompilable, inlined, specialised
from thalweg.losses.base import Loss
from thalweg.losses.envelope_formula import smoothed

__all__ = ["NotCompilable", "loop_for"]

_smoothed = inlined(smoothed, early=True)

# Bound to the loss's own methods when the loop is compiled.
value: Any = None
curvature: Any = None
prox: Any = None
slope_range: Any = None


def loop_for(loss: Loss) -> Callable[..., Any]:
    return specialised(_along, loss, ["value", "curvature", "prox", "slope_range"])


def _along(
    loss: Any, y: Array, z: Array, change: Array, weights: Array, step: float, smoothing: float
) -> tuple[Array, tuple[float, float, float]]:
    out = np.empty((3, len(z)))
    total = first = second = 0.0
    for i in range(len(z)):
        score, weighted = z[i] + step * change[i], weights[i] * change[i]
        row_loss, slope, row_curvature = _smoothed(
            loss, value, curvature, prox, slope_range, y[i], score, smoothing
        )
        out[0, i], out[1, i], out[2, i] = score, slope, row_curvature
        total += weights[i] * row_loss
        first += weighted * slope
        second += weighted * change[i] * row_curvature
    return out, (total, first, second)
