"""Dual coordinate descent, for wide rows under an L2 penalty (Hsieh and others, 2008).

With C = weights/alpha and w = −Σ C θ x, each step maximises the dual objective in one row's θ. Rows whose θ
has settled at an end of its range are left out for a while, which LIBLINEAR calls shrinking. The intercept
stays unpenalised through an augmented Lagrangian on Σ s θ = 0, whose multiplier it is.
"""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import brentq

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.memory import aligned_zeros
from thalweg._runtime.threads import checkpoint, spans
from thalweg.matrices import Dense, Matrix
from thalweg.objectives import LocalRows, Problem
from thalweg.objectives.rows import float32_matrix, gather
from thalweg.solvers.driver import Progress
from thalweg.solvers.dual.pace import too_slow
from thalweg.solvers.goals import Goal, unit_goal

_COUPLING = 0.03  # of the mean ‖x‖²: enough to move the intercept, too little to slow the rows
_QUORUM = 0.2  # share of the rows without which a sweep leaves the multiplier alone
_STEADY = 0.1  # if the intercept's step changes by less than this share, it is drifting and is extrapolated
_HARD_SHARE = 1 / 3  # of the rows: those with most curvature, which settle last and get a second sweep
_SAFE_DISTANCE = 2.0  # typical changes of a score that a row must be from leaving an end of its range
_NARROWING_WORK = 0.5  # visits per row for sweeps over the rows that still move
_SWEEP_COST = 100  # the Python around a sweep, in visits
_WINDOW = 8  # rounds over which progress is judged, and after which all rows are looked at again
_FLOAT32_GAP = 1e-7  # a relative gap that rows rounded to float32 leave well within C
_CAUTION = 2.0  # on the expected gap, since a failed proof costs more than a round
_NANOSECONDS_BETWEEN_CHECKPOINTS = 5e7


def _as_full_rows(rows: LocalRows, centred: bool) -> tuple[tuple[Array | None, ...], Array]:
    """Dense rows as the loop reads them, less a mean that would make them undo each other; and their ‖x‖²."""
    X, mean = rows.X.as_dense(), rows.moments[0] * centred
    values = np.ascontiguousarray(X.values, np.result_type(X.values, np.float32)).ravel()
    values.flags.writeable = False  # so that writable and read-only input share one compiled loop
    ends = np.arange(rows.n_samples + 1, dtype=np.uint64) * rows.n_features
    centre = mean + (0.0 if X.shift is None else X.shift)
    lengths = gather(rows.with_matrix(Dense(X.values, centre)).squared_lengths)
    return (values, None, ends[:-1], ends[1:], centre), lengths


class _DualState:
    """The dual variables θ, and the coefficients w = −Σ C θ x that they give.

    `dual` holds the values that are in w. `newest` also has the updates that were too small to apply.
    """

    def __init__(self, problem: Problem, start: Array, in_float32: bool) -> None:
        from thalweg.solvers.dual.dual_loops import epoch_for

        rows = problem.rows.local
        self.X: Matrix
        if rows.X.is_sparse:
            X = rows.cached(float32_matrix) if in_float32 else rows.X  # sweeps wait on memory
            self.X = X.as_sparse()
            self.arrays, self.mean, lengths = (*self.X.arrays, None), None, gather(rows.squared_lengths)
        else:
            self.mean = rows.moments[0] * problem.fit_intercept
            self.arrays, lengths = rows.cached(_as_full_rows, problem.fit_intercept)
            self.X = Dense(rows.X.as_dense().values, self.arrays[-1])
        self.loss, self.epoch = problem.loss, epoch_for(problem.loss)
        self.y, self.weights = np.array(rows.y[:, 0]), rows.weights[:, 0]
        self.offset = None if rows.offset is None else np.array(rows.offset[:, 0])
        self.C, self.drift = self.weights / problem.regularizer.l2, 0.0
        self.coupling = _COUPLING * float(self.weights @ lengths) * problem.fit_intercept
        self.stiffness = self.C * np.maximum(lengths + self.coupling, 1e-12 * lengths.max() + TINY)
        self.dual, self.newest, self.scores = np.zeros((3, rows.n_samples))
        self.w = aligned_zeros(rows.n_features + 1)[:, None]
        self.multiplier = self.intercept = float(start[-1, 0]) + self._mean_score(start)
        self.generator = np.random.default_rng(0)
        if start[:-1].any():
            self._resume(start, problem.warm.slopes)
        problem.warm.slopes = rows.scatter(self.newest[:, None])

    def _mean_score(self, w: Array) -> float:
        """What centring the rows adds to the intercept."""
        return 0.0 if self.mean is None else float(self.mean @ w[:-1, 0])

    def parameters(self) -> Array:
        w = self.w.copy()
        w[-1] -= self._mean_score(w)
        return w

    def _resume(self, start: Array, known: list[Array] | None) -> None:
        """From slopes that give coefficients no longer than the start's."""
        X, loss = self.X, self.loss
        level = self.intercept if self.offset is None else self.intercept + self.offset
        slopes = gather(known)[:, 0] if known else loss.slope(self.y, X.times(start[:-1])[:, 0] + level)
        w = X.transposed_times(-(self.C * slopes)[:, None])
        share = min(1.0, float(np.linalg.norm(start[:-1]) / (np.linalg.norm(w) + TINY)))
        self.w[:-1], self.dual[:], self.newest[:] = share * w, share * slopes, share * slopes
        self.intercept -= self.coupling * float(self.C @ self.dual)

    def sweep(self, which: Array) -> Array:
        """Visit some rows in random order. Returns those that moved."""
        order = self.generator.permutation(which.astype(np.uint64))
        before = self.dual[order]
        data = self.y, self.offset, self.C, self.stiffness
        state = *data, self.dual, self.newest, self.scores, self.w[:-1, 0]
        for span in spans(len(order), int(2 * self.X.product_cost() / _NANOSECONDS_BETWEEN_CHECKPOINTS)):
            checkpoint()
            self.intercept = self.epoch(*self.arrays, order[span], *state, self.intercept, self.coupling)
        self.w[-1] = self.intercept
        if len(which) >= _QUORUM * len(self.y):
            self.multiplier, self.intercept = self.intercept, 2 * self.intercept - self.multiplier
        return order[self.dual[order] != before]

    def revisit_hard_rows(self) -> None:
        count = max(1, int(_HARD_SHARE * len(self.y)))
        self.sweep(
            np.argpartition(self.stiffness * self.loss.curvature(self.y, self.scores), -count)[-count:]
        )

    def sweep_until_settled(self, moving: Array) -> None:
        """Nearly identical rows pass their slopes back and forth for long after the others have settled."""
        work, typical = 0, moving[: max(300, len(moving) // 20)]
        while len(moving) and (work := work + len(moving) + _SWEEP_COST) < _NARROWING_WORK * len(self.y):
            moving = self.sweep(moving)
        self.sweep(typical)  # the last few rows have pulled all scores their own way

    def _responses(self, shift: float) -> Array:
        """Each row's next slope times its stiffness, if all scores moved this far."""
        target = self.scores + self.stiffness * self.dual + shift
        return target - self.loss.prox(self.y, target, self.stiffness)

    def unsettled(self, distance: float) -> Array:
        """Whether each row's slope would change if its score moved this far."""
        return self._responses(distance) - self._responses(-distance) > 1e-9 * distance

    def extrapolate_intercept(self) -> float:
        """With no row at a kink the intercept only creeps, so take it to where the slopes would balance.

        Returns about how much that gains.
        """
        last = self.drift
        drift = self.drift = self.intercept - self.multiplier

        def short(shift: float) -> float:
            return -drift * (self.C / self.stiffness @ self._responses(shift))

        if not (abs(drift - last) < _STEADY * abs(drift) and short(drift) > 0):
            return 0.0
        far = next((drift * 4.0**k for k in range(1, 30) if short(drift * 4.0**k) <= 0), 0.0)
        shift = far and brentq(short, far / 4, far, xtol=abs(drift))
        self.multiplier, self.intercept = self.multiplier + shift, self.intercept + shift
        return abs(shift * float(self.weights @ self.dual))


def dual_descent(problem: Problem, w: Array, goal: Goal, budget: float) -> Iterator[Progress]:
    """Hands over once it seems to need over `budget` rounds."""
    from thalweg._runtime.jit import NotCompilable

    in_float32 = unit_goal(problem, goal) >= _FLOAT32_GAP
    try:
        yield from _rounds(problem, _DualState(problem, w, in_float32), goal, budget)
    except NotCompilable:
        return


def _rounds(problem: Problem, state: _DualState, goal: Goal, budget: float) -> Iterator[Progress]:
    loss, y, weights = problem.loss, state.y, state.weights
    everyone = active = np.arange(len(y))
    gaps: list[float] = []
    for count in itertools.count(1):
        slopes_before, scores_before = state.newest.copy(), state.scores.copy()
        moving = state.sweep(active)
        # Each row's share of the gap as the sweep met it. That lags, so look one round's progress ahead.
        values, conjugates = (
            loss.value(y, state.scores),
            loss.conjugate(y, loss.project_slopes(y, slopes_before)),
        )
        gap = float(weights @ (values + conjugates - slopes_before * state.scores))
        objective = float(weights @ values) + problem.regularizer.value(state.w[:-1])
        if not np.isfinite(objective):
            return
        gain = state.extrapolate_intercept() if loss.has_prox else 0.0
        gap += gain
        expected = gap * min(1.0, _CAUTION * gap / max(gaps[-1], TINY)) if gaps else np.inf
        gaps.append(gap)

        if gain:
            active, gaps = everyone, [max(g, gap) for g in gaps]  # they had missed the intercept's share
        elif loss.has_prox and count > 1:
            change = np.sqrt(np.mean((state.scores - scores_before)[active] ** 2))
            unsettled = state.unsettled(_SAFE_DISTANCE * change)
            unsettled[moving] = True
            active = np.flatnonzero(unsettled)
            state.sweep_until_settled(moving)
        elif not loss.has_prox:
            state.revisit_hard_rows()
        yield Progress(
            state.parameters(),
            objective,
            expected,
            partial(problem.rows.local.scatter, state.newest[:, None].copy()),
        )

        if expected <= goal(objective) or count % _WINDOW == 0 or not len(active):
            active = everyone  # the proof failed, or it is time to look for rows that were dropped too soon
        if count % _WINDOW == 0 and too_slow(gaps, goal(objective), budget):
            return
