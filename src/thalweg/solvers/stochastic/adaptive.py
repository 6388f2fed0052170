"""SGD with no step size.

Each row remembers its last slope, and steps along the change in it, so the noise dies out as in SAGA. The
steps are implicit, on centred columns scaled by their spread. An epoch of them is dual coordinate ascent on

    loss + L2 penalty + stiffness/2 Σ variance (w − anchor)²,

and between epochs the anchor follows the iterates, with momentum. An L1 term or a constraint acts on the
anchor, by Douglas-Rachford splitting, so that a row costs only its non-zeros whatever the regularizer is.

See Defazio, Bach and Lacoste-Julien (2014) for SAGA, Shalev-Shwartz and Zhang (2014) for accelerated proximal
dual coordinate ascent, and Lions and Mercier (1979) for the splitting.
"""

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.objectives import Problem
from thalweg.solvers.stochastic.adaptive_layout import LENGTH, TARGETS, WEIGHT

_SNAPSHOTS = 8  # iterates of the last epoch that are averaged, at most; each costs a visit to every column
_SPLITTING = 0.05  # of a typical curvature: the least first stiffness at which a constraint is soon felt
_NOISE = 3.0  # weight of the rows' own moves against the anchor's, when the stiffness balances them
_ADAPTATION = 0.05  # of the logarithm of that imbalance, each epoch; slow, so that momentum can build up
_RANGE = 1e12  # how far the stiffness may move from its first value
_SETBACK = 2.0  # growth of an epoch's squared move that ends the momentum


class AdaptiveSGD:
    """Parameters are held for centred columns: their last row is the score at the mean."""

    def __init__(
        self, problem: Problem, first: Array, random: np.random.Generator, batch: int, end: int
    ) -> None:
        """If `end` is not 0, the output after so many rows is an average."""
        rows, self.problem, self.random = problem.rows.local, problem, random
        self.mean = rows.moments[0] * problem.fit_intercept
        self.variances = np.append(problem.deviations**2, 1.0)[:, None]
        self.table = np.zeros((rows.n_samples, TARGETS + 2 * rows.n_outputs))
        self.table[:, WEIGHT] = to_host(rows.weights[:, 0])
        self.table[:, TARGETS : -rows.n_outputs] = to_host(rows.y)
        self.slopes = self.table[:, -rows.n_outputs :].copy()  # as the epoch began

        self.point = self.previous = first.copy()
        self.point[-1] += self.mean @ first[:-1]
        self.streak, self.least_move, self.imbalance = 0, np.inf, 0.0
        self.batch, self.visited, self.end, self.total = batch, 0, end, np.zeros_like(first)
        count = int(np.clip(rows.X.product_cost() / (50 * rows.n_features), 1, _SNAPSHOTS)) if end else 0
        self.marks = sorted({end - min(rows.n_samples, end // 2) * k // count for k in range(count)})
        self.averaged = len(self.marks)

        # At this stiffness a step takes a typical row half way to its target.
        share = (np.count_nonzero(rows.moments[1]) + 1) / rows.n_samples
        self.first_stiffness = max(share, 0.0 if problem.regularizer.smooth else _SPLITTING)
        self.first_stiffness /= problem.baseline.inverse_curvature
        self._stiffen(self.first_stiffness)
        self._begin_epoch(np.zeros_like(first))

    def _stiffen(self, stiffness: float) -> None:
        self.stiffness, self.metric = stiffness, stiffness * self.variances
        self.rates = 1 / (self.metric + self.problem.regularizer.l2)
        self.rates[-1] = self.problem.fit_intercept / stiffness
        self.drifts = self.rates[:-1, 0] * self.mean
        self.constant = float(self.mean @ self.drifts + self.rates[-1, 0])
        self.table[:, LENGTH] = np.nan

    def _prox(self, point: Array) -> Array:
        regularizer = self.problem.regularizer
        if regularizer.smooth:
            return point
        return np.vstack([regularizer.prox(point[:-1], 1 / self.metric[:-1]), point[-1]])

    def _begin_epoch(self, gradient: Array) -> None:
        """Set the iterate from the anchor and `gradient`, the weighted sum of remembered slope × row."""
        self.feasible = self._prox(self.point)
        self.anchor = self.point if self.feasible is self.point else 2 * self.feasible - self.point
        w = self.rates * (self.metric * self.anchor - gradient)
        self.v, self.moved = np.ascontiguousarray(w[:-1].T), np.zeros(w.shape[1])
        self.intercepts = w[-1] - self.mean @ w[:-1]

    def _iterate(self) -> Array:
        w = np.empty_like(self.point)
        np.add(self.v.T, self.drifts[:, None] * self.moved, out=w[:-1])
        w[-1] = (self.intercepts + self.mean @ w[:-1]) * self.problem.fit_intercept
        return w

    def _square(self, move: Array) -> float:
        return float(np.vdot(self.metric * move, move))

    def _end_epoch(self) -> Array:
        """Move the point with momentum, adapt the stiffness, and return the remembered slopes' gradient."""
        w, table, smooth = self._iterate(), self.table, self.problem.regularizer.smooth
        gradient = self.metric * (self.anchor - w)
        gradient[:-1] -= self.problem.regularizer.l2 * w[:-1]
        residual = w - self.feasible
        new = w if smooth else self.point + residual
        feasible, stride = self._prox(new), new - self.previous

        before, self.slopes = self.slopes, table[:, -w.shape[1] :].copy()
        noise = ((table[:, WEIGHT] ** 2 * table[:, LENGTH]) @ (self.slopes - before) ** 2).sum()
        onward = self._square(feasible - self.feasible)
        aside = _NOISE * noise + (0.0 if smooth else self._square(w - feasible))
        steady = onward + aside < _SETBACK * self.least_move and np.vdot(self.metric * residual, stride) > 0
        self.streak = self.streak + 1 if steady else 0
        self.least_move = min(self.least_move if steady else np.inf, onward + aside)
        self.point = new + (self.streak - 1) / (self.streak + 2) * stride if self.streak > 1 else new
        self.previous = new

        if onward > 0 and aside > 0:
            self.imbalance += _ADAPTATION * np.clip(np.log(aside / onward), -2, 2)
        if abs(self.imbalance) > np.log(2):
            limits = self.first_stiffness / _RANGE, self.first_stiffness * _RANGE
            stiffness = np.clip(self.stiffness * np.exp(self.imbalance), *limits)
            self.point = self.previous = feasible + (new - feasible) * (self.stiffness / stiffness)
            self.streak, self.least_move, self.imbalance = 0, np.inf, 0.0
            self._stiffen(stiffness)
        return gradient

    def _output(self) -> Array:
        w = self._iterate()
        if not self.problem.regularizer.smooth:
            w = self._prox(self.point + w - self.feasible)
        w[-1] -= self.mean @ w[:-1]
        return w

    def advance(self, count: int) -> Array:
        """Visit this many more batches of rows, and return the output."""
        from thalweg.matrices.row_loops import pieces
        from thalweg.solvers.loss_loops import with_loss
        from thalweg.solvers.stochastic.adaptive_loops import sweep

        rows, goal = self.problem.rows.local, self.visited + count * self.batch
        loop = with_loss(sweep, self.problem.loss, "implicit")
        while self.visited < goal:
            if (place := self.visited % rows.n_samples) == 0:
                if self.visited:
                    self._begin_epoch(self._end_epoch())
                self.order = self.random.permutation(rows.n_samples)
            order = self.order[place : place + min([goal, *self.marks[:1]]) - self.visited]
            metric = self.rates[:-1, 0], self.drifts, self.constant
            for piece in pieces(rows.X, order, rows.n_outputs):
                loop(*piece, self.table, *metric, self.v, self.moved, self.intercepts)
            self.visited += len(order)
            if self.marks[:1] == [self.visited]:
                del self.marks[0]
                self.total += self._output()
        w = self.total / self.averaged if self.visited == self.end else self._output()
        return self.problem.regularizer.clipped(w)
