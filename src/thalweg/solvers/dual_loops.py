"""One epoch of dual coordinate descent, compiled for each loss."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import specialised
from thalweg.losses import Loss
from thalweg.matrices.sparse_loops import add, dot

# Bound to the loss's own methods when a loop is compiled.
slope: Any = None
curvature: Any = None
prox: Any = None


def epoch_for(loss: Loss) -> Callable[..., float]:
    return specialised(_epoch, loss, ["prox"] if loss.has_prox else ["slope", "curvature"])


def _epoch(
    loss: Any,
    values: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    order: Array,
    y: Array,
    reach: Array,
    stiffness: Array,
    dual: Array,
    scores: Array,
    w: Array,
    intercept: float,
    coupling: float,
) -> float:
    """Maximise the dual in each row's slope in turn, keeping w = −Σ reach·dual·x.

    The new slope is the loss's at the score u that solves u + q·slope(u) = z + q·(old slope): a prox.
    """
    for i in order:
        z = dot(values, indices, starts[i], stops[i], w) + intercept
        q = stiffness[i]
        target = z + q * dual[i]
        if prox is not None:
            new = (target - prox(loss, y[i], target, q)) / q
        else:
            u, new = z, slope(loss, y[i], z)
            low, high = min(z, target - q * new), max(z, target - q * new)
            for _ in range(40):
                excess = u + q * new - target
                if abs(excess) <= 1e-3 * abs(u - z) + 1e-14 * abs(target):
                    break
                low, high = (low, u) if excess > 0 else (u, high)
                u -= excess / (1.0 + q * curvature(loss, y[i], u))
                if not low < u < high:
                    u = 0.5 * (low + high)
                new = slope(loss, y[i], u)
        scores[i] = z
        change = reach[i] * (dual[i] - new)
        if np.abs(q * (dual[i] - new)) > 1e-15 * abs(target):
            dual[i] = new
            add(values, indices, starts[i], stops[i], change, w)
            intercept += coupling * change
    return intercept
