"""One sweep of coordinate descent on a quadratic model with an L1 term and bounds."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.jit import compiled
from thalweg.matrices.sparse_loops import dot


@compiled
def sweep(
    values: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    order: Array,
    curvature: Array,
    slopes: Array,
    means: Array,
    diagonal: Array,
    bounds: Array,
    l1: Array,
    ridge: Array,
    linear_term: Array,
    intercept_hessian: float,
    w: Array,
) -> tuple[float, int]:
    """The sparse arrays are the columns. Returns the gain, and how many coordinates reached or left a kink.

    The smooth penalty's gradient is `ridge · w + linear_term`. `slopes` are the model's, times the rows'
    weights, and are kept up to date. Columns act as if centred on `means`, which keeps the intercept at its
    best
    without touching every row.
    """
    total_slope, gain, switches = slopes.sum(), 0.0, 0
    for j in order:
        gradient = (
            dot(values, indices, starts[j], stops[j], slopes)
            - means[j] * total_slope
            + ridge[j] * w[j]
            + linear_term[j]
        )
        pull = w[j] * diagonal[j] - gradient
        new = min(max(np.sign(pull) * max(abs(pull) - l1[j], 0.0) / diagonal[j], bounds[0, j]), bounds[1, j])
        change = new - w[j]
        if change != 0.0:
            gain += 0.5 * diagonal[j] * change * change
            switches += new * w[j] <= 0.0 or new == bounds[0, j] or new == bounds[1, j]
            w[j] = new
            total_slope += change * means[j] * intercept_hessian
            for k in range(starts[j], stops[j]):
                slopes[indices[k]] += change * values[k] * curvature[indices[k]]
    return gain, switches
