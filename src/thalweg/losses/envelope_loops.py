"""The envelope in one compiled loop, in place of thirty passes of NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import NotCompilable, inlined, specialised
from thalweg.losses.base import Loss
from thalweg.losses.envelope import smoothed

__all__ = ["NotCompilable", "loop_for"]

_smoothed = inlined(smoothed, early=True)

# Bound to the loss's own methods when the loop is compiled.
value: Any = None
curvature: Any = None
prox: Any = None
slope_range: Any = None


def loop_for(loss: Loss) -> Callable[..., Array]:
    return specialised(_expand, loss, ["value", "curvature", "prox", "slope_range"])


def _expand(loss: Any, y: Array, z: Array, width: float) -> Array:
    out = np.empty((3, len(z)))
    for i in range(len(z)):
        out[0, i], out[1, i], out[2, i] = _smoothed(
            loss, value, curvature, prox, slope_range, y[i], z[i], width
        )
    return out
