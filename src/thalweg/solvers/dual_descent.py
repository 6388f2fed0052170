"""Dual coordinate descent, for wide sparse rows under an L2 penalty.

The intercept stays free through an augmented Lagrangian on Σ s θ = 0, whose multiplier it is.
"""

from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import checkpoint, spans
from thalweg.matrices import Sparse
from thalweg.objectives import Problem
from thalweg.solvers.driver import Goal, Progress

_COUPLING = 0.05  # of the mean ‖x‖²: enough to move the intercept, too little to slow the rows
_WINDOW = 10  # full epochs' worth of work over which progress is judged
_NANOSECONDS_BETWEEN_CHECKPOINTS = 5e7


def dual_descent(problem: Problem, w: Array, goal: Goal, least_gain: float) -> Iterator[Progress]:
    """Hands over when a window of epochs shrinks the gap by less than `least_gain`."""
    from thalweg._runtime.jit import NotCompilable

    try:
        yield from _epochs(problem, w, goal, least_gain)
    except NotCompilable:
        return


def _epochs(problem: Problem, start: Array, goal: Goal, least_gain: float) -> Iterator[Progress]:
    from thalweg.solvers.dual_loops import epoch_for

    rows, loss, l2 = problem.rows, problem.loss, problem.regularizer.l2
    X, y, weights = rows.X, np.array(rows.y[:, 0]), rows.weights[:, 0]
    assert isinstance(X, Sparse)
    epoch = epoch_for(loss)
    reach, lengths = weights / l2, X.squared_lengths
    coupling = _COUPLING * float(weights @ lengths) * problem.fit_intercept
    stiffness = reach * np.maximum(lengths + coupling, 1e-12 * lengths.max() + TINY)
    dual, scores, w = np.zeros(len(y)), np.zeros(len(y)), np.zeros((rows.width + 1, 1))
    multiplier = intercept = float(start[-1, 0])
    generator = np.random.default_rng(0)
    everyone = active = np.arange(len(y), dtype=np.uint64)
    last_gap = window_gap = np.inf
    work = 0.0
    while True:
        before, order = dual.copy(), generator.permutation(active)
        for span in spans(len(order), int(2 * X.product_cost() / _NANOSECONDS_BETWEEN_CHECKPOINTS)):
            checkpoint()
            intercept = epoch(
                *X.arrays, order[span], y, reach, stiffness, dual, scores, w[:-1, 0], intercept, coupling
            )
        w[-1] = intercept
        multiplier, intercept = intercept, 2 * intercept - multiplier

        # Each row's share of the gap as the epoch met it. That lags, so look one epoch's progress ahead.
        values = loss.value(y, scores)
        gap = float(weights @ (values + loss.conjugate(y, loss.confine(y, before)) - before * scores))
        objective = float(weights @ values) + problem.regularizer.value(w[:-1])
        if not np.isfinite(objective):
            return
        expected = gap * min(1.0, gap / last_gap) if last_gap < np.inf else np.inf
        yield Progress(w.copy(), objective, expected, lambda kept=dual.copy(): rows.scatter(kept[:, None]))  # type: ignore[misc]
        last_gap = max(gap, TINY)

        work += len(active) / len(y)
        if work >= _WINDOW:
            if not gap < window_gap / least_gain:
                return
            work, window_gap = 0.0, gap
        active = everyone
