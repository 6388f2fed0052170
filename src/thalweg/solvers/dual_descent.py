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

_COUPLING = 0.03  # of the mean ‖x‖²: enough to move the intercept, too little to slow the rows
_QUORUM = 0.2  # share of the rows without which a sweep leaves the multiplier alone
_HARD_SHARE = 1 / 3  # of the rows: those with most curvature, which settle last and get a second sweep
_SAFE_DISTANCE = 2.0  # typical changes of a score that a row must be from leaving an end of its range
_NARROWING_WORK = 0.5  # visits per row for sweeps over the rows that still move
_SWEEP_COST = 100  # the Python around a sweep, in visits
_WINDOW = 8  # rounds over which progress is judged, and after which all rows are looked at again
_FLOAT32_GAP = 1e-7  # a relative gap that rows rounded to float32 leave well within reach
_CAUTION = 2.0  # on the expected gap, since a failed proof costs more than a round
_NANOSECONDS_BETWEEN_CHECKPOINTS = 5e7


def _on_huge_pages(length: int) -> Array:
    """Zeros for random access. NumPy asks for 2 MB pages from 4 MB up, and only aligned ones are granted."""
    page = 2**18
    buffer = np.zeros(length + 2 * page)
    return buffer[-buffer.ctypes.data // 8 % page :][:length]


class _Sweeper:
    """The slopes, and the coefficients that they give."""

    def __init__(self, problem: Problem, start: Array, roughly: bool) -> None:
        from thalweg.solvers.dual_loops import epoch_for

        rows = problem.rows
        assert isinstance(rows.X, Sparse)
        self.X = rows.remembered("rounded", rows.X.rounded) if roughly else rows.X  # sweeps wait on memory
        self.loss, self.epoch = problem.loss, epoch_for(problem.loss)
        self.y, weights, lengths = np.array(rows.y[:, 0]), rows.weights[:, 0], gather(rows.squared_lengths)
        self.reach = weights / problem.regularizer.l2
        self.coupling = _COUPLING * float(weights @ lengths) * problem.fit_intercept
        self.stiffness = self.reach * np.maximum(lengths + self.coupling, 1e-12 * lengths.max() + TINY)
        self.dual, self.fresh, self.scores = np.zeros((3, rows.height))
        self.w = _on_huge_pages(rows.width + 1)[:, None]
        self.multiplier = self.intercept = float(start[-1, 0])
        self.generator = np.random.default_rng(0)
        if start[:-1].any():
            self._resume(start, problem.memory.get("slopes"))
        problem.memory["slopes"] = rows.scatter(self.fresh[:, None])

    def _resume(self, start: Array, known: list[Array] | None) -> None:
        """From slopes that give coefficients no longer than the start's."""
        X, loss = self.X, self.loss
        slopes = (
            gather(known)[:, 0] if known else loss.slope(self.y, X.times(start[:-1])[:, 0] + self.intercept)
        )
        w = X.transposed_times(-(self.reach * slopes)[:, None])
        share = (
            min(1.0, float(np.linalg.norm(start[:-1]) / (np.linalg.norm(w) + TINY))) if loss.smooth else 1.0
        )
        self.w[:-1], self.dual[:], self.fresh[:] = share * w, share * slopes, share * slopes

    def sweep(self, which: Array) -> Array:
        """Visit some rows in random order. Returns those that moved."""
        order = self.generator.permutation(which.astype(np.uint64))
        before = self.dual[order]
        state = self.y, self.reach, self.stiffness, self.dual, self.fresh, self.scores, self.w[:-1, 0]
        for span in spans(len(order), int(2 * self.X.product_cost() / _NANOSECONDS_BETWEEN_CHECKPOINTS)):
            checkpoint()
            self.intercept = self.epoch(*self.X.arrays, order[span], *state, self.intercept, self.coupling)
        self.w[-1] = self.intercept
        if len(which) >= _QUORUM * len(self.y):
            self.multiplier, self.intercept = self.intercept, 2 * self.intercept - self.multiplier
        return order[self.dual[order] != before]

    def revisit_hard_rows(self) -> None:
        count = max(1, int(_HARD_SHARE * len(self.y)))
        self.sweep(
            np.argpartition(self.stiffness * self.loss.curvature(self.y, self.scores), -count)[-count:]
        )

    def narrow_down(self, moving: Array) -> None:
        """Nearly identical rows pass their slopes back and forth for long after the others have settled."""
        work, typical = 0, moving[: max(300, len(moving) // 20)]
        while len(moving) and (work := work + len(moving) + _SWEEP_COST) < _NARROWING_WORK * len(self.y):
            moving = self.sweep(moving)
        self.sweep(typical)  # the last few rows have pulled all scores their own way

    def unsettled(self, distance: float) -> Array:
        """The rows whose slope would change if their score moved this far."""
        target = self.scores + self.stiffness * self.dual
        low, high = (
            t - self.loss.prox(self.y, t, self.stiffness) for t in (target - distance, target + distance)
        )
        return np.flatnonzero(high - low > 1e-9 * distance)


def dual_descent(problem: Problem, w: Array, goal: Goal, least_gain: float) -> Iterator[Progress]:
    """Hands over when a window of rounds shrinks the gap by less than `least_gain`."""
    from thalweg._runtime.jit import NotCompilable

    roughly = goal(problem.baseline.saturated + 1.0) >= _FLOAT32_GAP
    try:
        yield from _rounds(problem, _Sweeper(problem, w, roughly), goal, least_gain)
    except NotCompilable:
        return


def _rounds(problem: Problem, state: _Sweeper, goal: Goal, least_gain: float) -> Iterator[Progress]:
    loss, y, weights = problem.loss, state.y, problem.rows.weights[:, 0]
    everyone = active = np.arange(len(y))
    last_gap = window_gap = np.inf
    for count in itertools.count(1):
        slopes_before, scores_before = state.fresh.copy(), state.scores.copy()
        moving = state.sweep(active)
        # Each row's share of the gap as the sweep met it. That lags, so look one round's progress ahead.
        values, conjugates = loss.value(y, state.scores), loss.conjugate(y, loss.confine(y, slopes_before))
        gap = float(weights @ (values + conjugates - slopes_before * state.scores))
        objective = float(weights @ values) + problem.regularizer.value(state.w[:-1])
        if not np.isfinite(objective):
            return
        expected, last_gap = (
            gap * min(1.0, _CAUTION * gap / last_gap) if count > 1 else np.inf,
            max(gap, TINY),
        )

        if loss.has_prox and count > 1:
            change = np.sqrt(np.mean((state.scores - scores_before)[active] ** 2))
            active = np.union1d(state.unsettled(_SAFE_DISTANCE * change), moving.view(np.int64))
            state.narrow_down(moving)
        elif not (loss.has_prox or loss.quadratic):
            state.revisit_hard_rows()
        yield Progress(
            state.w.copy(), objective, expected, partial(problem.rows.scatter, state.fresh[:, None].copy())
        )

        if expected <= goal(objective) or count % _WINDOW == 0 or not len(active):
            active = everyone  # the proof failed, or it is time to look for rows that were dropped too soon
        if count % _WINDOW == 0:
            if not 0 < gap < window_gap / least_gain:
                return
            window_gap = gap
