"""Dual coordinate descent, for wide sparse rows under an L2 penalty.

The intercept stays free through an augmented Lagrangian on Σ s θ = 0, whose multiplier it is.
"""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import checkpoint, spans
from thalweg.matrices import Sparse
from thalweg.objectives import Problem
from thalweg.objectives.rows import gather
from thalweg.solvers.driver import Goal, Progress

_COUPLING = 0.01  # of the mean ‖x‖²: enough to move the intercept, too little to slow the rows
_WINDOW = 6  # full epochs over which progress is judged
_SHRINK_BELOW = 0.7  # share of rows still moving
_SHRUNK_WORK = 1.5  # full epochs' worth of visits spent on them
_SWEEP_COST = 100  # the Python around an epoch, in visits
_NANOSECONDS_BETWEEN_CHECKPOINTS = 5e7


def dual_descent(problem: Problem, w: Array, goal: Goal, least_gain: float) -> Iterator[Progress]:
    """Hands over when a window of epochs shrinks the gap by less than `least_gain`."""
    from thalweg._runtime.jit import NotCompilable

    try:
        yield from _epochs(problem, w, goal, least_gain)
    except NotCompilable:
        return


def _on_huge_pages(length: int) -> Array:
    """Zeros for random access. NumPy asks for 2 MB pages from 4 MB up, and only aligned ones are granted."""
    page = 2**18
    buffer = np.zeros(length + 2 * page)
    return buffer[-buffer.ctypes.data // 8 % page :][:length]


def _epochs(problem: Problem, start: Array, goal: Goal, least_gain: float) -> Iterator[Progress]:
    from thalweg.solvers.dual_loops import epoch_for

    rows, loss, l2 = problem.rows, problem.loss, problem.regularizer.l2
    X, y, weights = rows.X, np.array(rows.y[:, 0]), rows.weights[:, 0]
    assert isinstance(X, Sparse)
    epoch = epoch_for(loss)
    reach, lengths = weights / l2, gather(rows.squared_lengths)
    coupling = _COUPLING * float(weights @ lengths) * problem.fit_intercept
    stiffness = reach * np.maximum(lengths + coupling, 1e-12 * lengths.max() + TINY)
    dual, fresh, scores = np.zeros((3, len(y)))
    w = _on_huge_pages(rows.width + 1)[:, None]
    multiplier = intercept = float(start[-1, 0])
    if start[:-1].any():  # resume from slopes that give coefficients no longer than the start's
        dual[:] = (
            gather(problem.memory["slopes"])[:, 0]
            if "slopes" in problem.memory
            else loss.slope(y, X.times(start[:-1])[:, 0] + intercept)
        )
        w[:-1] = X.transposed_times(-(reach * dual)[:, None])
        share = (
            min(1.0, float(np.linalg.norm(start[:-1]) / (np.linalg.norm(w) + TINY))) if loss.smooth else 1.0
        )
        w *= share
        dual *= share
        fresh[:] = dual
    problem.memory["slopes"] = rows.scatter(fresh[:, None])
    generator = np.random.default_rng(0)
    pieces = int(2 * X.product_cost() / _NANOSECONDS_BETWEEN_CHECKPOINTS)

    def sweep(which: Array) -> Array:
        """An epoch over some rows. Returns those that moved."""
        nonlocal intercept, multiplier
        order = generator.permutation(which)
        before = dual[order]
        for span in spans(len(order), pieces):
            checkpoint()
            intercept = epoch(
                *X.arrays,
                order[span],
                y,
                reach,
                stiffness,
                dual,
                fresh,
                scores,
                w[:-1, 0],
                intercept,
                coupling,
            )
        w[-1] = intercept
        multiplier, intercept = intercept, 2 * intercept - multiplier
        return order[dual[order] != before]

    everyone = np.arange(len(y), dtype=np.uint64)
    last_gap = window_gap = np.inf
    for count in itertools.count(1):
        before = fresh.copy()
        moving = sweep(everyone)
        # Each row's share of the gap as the epoch met it. That lags, so look one round's progress ahead.
        values = loss.value(y, scores)
        gap = float(weights @ (values + loss.conjugate(y, loss.confine(y, before)) - before * scores))
        objective = float(weights @ values) + problem.regularizer.value(w[:-1])
        if not np.isfinite(objective):
            return
        expected = gap * min(1.0, (2.5 if loss.smooth else 1.0) * gap / last_gap) if count > 1 else np.inf
        last_gap = max(gap, TINY)

        # Rows at an end of their range mostly stay there, so the rest get several epochs to themselves.
        if loss.has_prox and len(moving) < _SHRINK_BELOW * len(y):
            work, typical = 0, moving[: max(300, len(moving) // 20)]
            while len(moving) and (work := work + len(moving) + _SWEEP_COST) < _SHRUNK_WORK * len(y):
                moving = sweep(moving)
            sweep(typical)  # the last few rows have pulled all scores their own way
        yield Progress(w.copy(), objective, expected, partial(rows.scatter, fresh[:, None].copy()))

        if count % _WINDOW == 0:
            if not gap < window_gap / least_gain:
                return
            window_gap = gap
