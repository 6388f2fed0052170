"""The dual on one working set. Pairwise steps find the face; where they crawl, Newton steps cross it."""

from functools import cache
from types import ModuleType

import numpy as np
from scipy.linalg import lapack

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint
from thalweg.linalg.factors import small_cholesky
from thalweg.objectives.kernel import QuadraticDual

_STEPS_PER_ROW = 15  # pairwise steps before a Newton step; a well conditioned block needs fewer
_FLOPS_PER_ENTRY = 25  # of a factorisation, in the time that a pairwise step spends on one row
_MOST_ROUNDS = 12
_DAMPING = {np.dtype(np.float32): 2e-6, np.dtype(np.float64): 1e-11}  # above the rounding in a unit diagonal


@cache
def loops() -> ModuleType:
    from thalweg.solvers.kernel import smo_loops

    return smo_loops


def _face_step(gram: Array, values: Array, a: Array, lower: Array, upper: Array, balanced: bool) -> Array:
    """The free coefficients, moved by a d that lowers ½ dᵀ·gram·d − values·d."""
    damping, gram = _DAMPING[gram.dtype], gram.astype(np.float64)
    if (upper_factor := small_cholesky(gram.copy(), damping)) is None:
        return a
    inverse = lapack.dpotri(upper_factor)[0]
    inverse = inverse + inverse.T
    inverse.flat[:: len(a) + 1] *= 0.5
    if balanced:
        sums = inverse.sum(axis=0)
        inverse -= np.outer(sums, sums / sums.sum())
    new = a.copy()
    loops().cross_face(np.ascontiguousarray(inverse), inverse @ values, new, lower, upper)
    if balanced:  # rounding in the inverse leaves a sum, which the coefficient with most room takes up
        room = np.minimum(new - lower, upper - new)
        if not abs(excess := (new - a).sum()) <= room.max():
            return a
        new[room.argmax()] -= excess
    move = new - a
    return new if move @ gram @ move < 2 * move @ values else a


def solve_block(
    gram: Array, a: Array, f: Array, qp: QuadraticDual, balanced: bool, tolerance: float
) -> Array:
    """New coefficients whose violation is within `tolerance`, or at least better ones.

    `f` holds the scores with their intercept. If `balanced`, the coefficients keep their sum.
    """
    count, gram = len(a), np.ascontiguousarray(gram)
    if qp.ridge.any():
        gram = gram + np.diag(qp.ridge.astype(gram.dtype))
    state = np.array([a, f + qp.ridge * a, *qp[:4], 0.0 * a])
    if not balanced:  # a partner for any row, which costs nothing and moves no score
        gram, state = np.pad(gram, (0, 1)), np.c_[state, [0, 0, -np.inf, np.inf, 0, 0, 0]]
    a, f, lower, upper, positive, negative, _ = state
    steps = _STEPS_PER_ROW * len(a) + 100
    for _ in range(_MOST_ROUNDS):
        before = a.copy()
        limits = np.empty((2, len(a)))
        highest, lowest, intercept = loops().kkt_thresholds(np.arange(len(a)), *state, True, *limits)
        if not (violation := highest - lowest) > tolerance:
            break
        up, down = ((limits - intercept) / violation).astype(gram.dtype)
        gaps = (negative - positive) / violation
        if loops().minimise_block(gram, up, down, a, lower, upper, gaps, violation, tolerance, steps):
            break
        checkpoint()
        f += gram @ (a - before)
        free = np.flatnonzero(((lower < a) & (a < upper) & (a != 0))[:count])
        if len(free) > balanced:
            old, above = a[free], a[free] > 0
            values = np.where(above, positive[free], negative[free]) - f[free]
            bounds = np.where(above, 0.0, lower[free]), np.where(above, upper[free], 0.0)
            a[free] = _face_step(
                gram[np.ix_(free, free)], values - balanced * values.mean(), old, *bounds, balanced
            )
            f += (a[free] - old) @ gram[free]
        steps = len(a) + len(free) ** 3 // (_FLOPS_PER_ENTRY * len(a))
    return a[:count]
