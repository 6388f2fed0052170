"""Coordinate descent on the quadratic model of a proximal Newton step (Friedman and others, 2010).

On sparse columns it finds the coefficients that are 0 in far fewer passes than conjugate gradients would.
"""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint
from thalweg.objectives.preconditioners import Diagonal
from thalweg.objectives.rows import Rows, gather
from thalweg.objectives.smooth import Point, Smooth
from thalweg.regularizers import Regularizer

_MOST_SWEEPS = 25
_ENOUGH = 3e-3  # a sweep that adds this share to the gain so far is the last
_STEADY = 1e-3  # share of the non-zeros that may still switch on a face that counts as found


def applies(rows: Rows, regularizer: Regularizer) -> bool:
    separable = not (regularizer.opaque or regularizer.region.budget) and regularizer.matrix is None
    return rows.X.is_sparse and rows.n_outputs == 1 and separable


def coordinate_descent(
    objective: Smooth, point: Point, diagonal: Diagonal, bounds: Array
) -> tuple[Array, bool]:
    """A direction that lowers the quadratic model, and whether conjugate gradients should go on from it."""
    from thalweg.solvers.proximal.coordinate_loops import sweep

    rows, regularizer = objective.rows.local, objective.regularizer
    columns, weights = rows.X.as_sparse().by_columns, rows.weights[:, 0]
    slopes = gather([local.slopes for local in point.state])[:, 0] * weights
    curvature = gather([local.curvature for local in point.state])[:, 0] * weights
    means, entries, total = (
        diagonal.means[:, 0].copy(),
        diagonal.entries[:, 0].copy(),
        float(diagonal.totals[0]),
    )
    w, generator = point.w[:-1, 0].copy(), np.random.default_rng(0)
    l1, ridge = (np.zeros_like(w) + np.ravel(factor) for factor in (regularizer.l1, objective.ridge))
    linear_term = (
        np.zeros_like(w)
        if objective.proximal_term is None
        else objective.proximal_term.gradient(0 * point.w)[:, 0]
    )
    gained, go_on = 0.0, True
    for count in range(_MOST_SWEEPS):
        checkpoint()
        # Coordinates at 0 mostly stay there, so they are visited only now and then.
        order = generator.permutation(np.flatnonzero(w) if count % 4 else len(w))
        gain, switches = sweep(
            *columns.arrays,
            order,
            curvature,
            slopes,
            means,
            entries,
            bounds,
            l1,
            ridge,
            linear_term,
            total,
            w,
        )
        gained += gain
        if count == 0 and switches <= _STEADY * np.count_nonzero(w):
            break
        if gain <= _ENOUGH * gained:
            go_on = False
            break
    direction = np.zeros_like(point.w)
    direction[:-1, 0] = w - point.w[:-1, 0]
    direction[-1] = -slopes.sum() / total * objective.fit_intercept
    return direction, go_on
