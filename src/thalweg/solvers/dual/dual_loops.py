"""One epoch of dual coordinate descent, compiled for each loss."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.intrinsics import prefetch
from thalweg.losses import Loss
from thalweg.matrices.sparse_loops import add, dot
from thalweg.solvers.loss_loops import compiled_for

_NEGLIGIBLE = 0.02  # of the mean effect: such updates are half of the work and a hundredth of the gain

accurate_implicit: Any = None  # bound to the loss's own when the loop is compiled


def epoch_for(loss: Loss) -> Callable[..., float]:
    return compiled_for(_epoch, loss, ("accurate_implicit",))


def _epoch(
    loss: Any,
    values: Array,
    indices: Array,  # None for full rows,
    starts: Array,
    stops: Array,
    centre: Array,  # which are read less this
    order: Array,
    y: Array,
    offset: Array | None,
    C: Array,
    stiffness: Array,
    dual: Array,
    newest: Array,
    scores: Array,
    w: Array,
    intercept: float,
    coupling: float,
) -> float:
    """Maximise the dual in each row's slope in turn, keeping w = −Σ C·dual·x.

    The new slope is the implicit one that `loss_loops` describes.
    It goes into `newest`, and into `dual` and `w` unless it moves them far less than other rows do.
    """
    effects = 0.0
    for turn, i in enumerate(order):
        z = intercept
        if offset is not None:
            z += offset[i]
        if centre is not None:
            for j in range(np.uint64(len(w))):
                z += (values[starts[i] + j] - centre[j]) * w[j]
        if indices is not None:
            following = order[min(turn + 1, len(order) - 1)]  # the processor cannot guess a shuffled order
            for k in range(starts[following], stops[following], np.uint64(8)):
                prefetch(values, k)
                prefetch(indices, k)
            z += dot(values, indices, starts[i], stops[i], w)
        q = stiffness[i]
        target = z + q * dual[i]
        new = accurate_implicit(loss, y[i], z, dual[i], q)
        scores[i], newest[i] = z, new
        change = C[i] * (dual[i] - new)
        effect = change * q * (dual[i] - new)  # the square of the move in w
        effects += effect
        if effect * (turn + 1) > _NEGLIGIBLE * effects and abs(q * (dual[i] - new)) > 1e-14 * abs(target):
            dual[i] = new
            intercept += coupling * change
            if centre is not None:
                for j in range(np.uint64(len(w))):
                    w[j] += change * (values[starts[i] + j] - centre[j])
            if indices is not None:
                add(values, indices, starts[i], stops[i], change, w)
    return intercept
