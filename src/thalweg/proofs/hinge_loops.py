"""The proof of `kernel.py` for the hinge loss, compiled for fits too small to repay Python's calls."""

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.jit import compiled
from thalweg.proofs.fenchel_young import TERM_ERROR

_DRIFT = 1e-11  # of Σ|a|: what rounding in the steps may leave of Σa


@compiled
def certify_hinge(f: Array, columns: Array, target: Array, a: Array, intercept: float, out: Array) -> None:
    """Set `out` to the objective and the gap, from the scores `f`, which are one product Ka.

    Both are in units of alpha. `columns` holds each row's C, its length, and the error of its kernel values.
    The gap is infinite unless `a` is feasible for the dual: within its bounds, and with a sum of 0.
    """
    size, margin, C, lengths, errors = len(a), abs(target[0]), columns[0], columns[1], columns[2]
    norm = total = mass = farthest = objective = gap = 0.0
    feasible = True
    for i in range(size):
        side, own = np.sign(target[i]), abs(a[i])
        feasible &= 0 <= side * a[i] <= C[i]
        norm, total, mass = norm + lengths[i] * own, total + a[i], mass + own
        farthest = max(farthest, abs(f[i]))
        shortfall = margin - side * (f[i] + intercept)
        objective += C[i] * max(shortfall, 0.0) + 0.5 * a[i] * f[i]
        gap += (C[i] - own) * shortfall if shortfall > 0 else -own * shortfall
    # Allow for the error in each score that can matter, and for a sum of `a` that is not quite 0.
    extent = margin + farthest + abs(intercept)
    gap += abs(total) * extent
    for i in range(size):
        error = errors[i] * norm + 2 * TERM_ERROR * extent
        matters = a[i] != 0 or np.sign(target[i]) * (f[i] + intercept) <= margin + error
        gap += matters * C[i] * error + size * EPSILON * abs(a[i]) * extent
    out[0], out[1] = objective, gap if feasible and abs(total) <= _DRIFT * mass else np.inf
