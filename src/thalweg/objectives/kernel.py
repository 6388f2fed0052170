"""A kernel machine: scores f(x) + b with f = Σ a k(x, ·), and the penalty alpha/2 ‖f‖² = alpha/2 aᵀKa.

As for linear problems, `w` holds all parameters: the expansion coefficients a, then the intercepts. At the
optimum a = −reach·θ, where θ are the loss's slopes and reach = weights/alpha is LIBSVM's C. For any θ in the
conjugate's domain that sum to 0, and d = a + reach·θ, the gap is

    Σ s [loss(z) + loss*(θ) − θ z]  +  alpha/2 dᵀKd.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg.kernels.points import Points
from thalweg.losses import Loss
from thalweg.matrices import Dense
from thalweg.objectives.baseline import Baseline
from thalweg.objectives.gap import TERM_ERROR, Bound, loss_slack
from thalweg.objectives.origin import Origin
from thalweg.objectives.rows import Rows, State

_TINY_GAP = 1e-7  # relative; below every default tolerance
_BEYOND_ROUNDING = 100.0  # allowances; a conjugate may lose a few digits to cancellation
_WORTH_SYMMETRY = 500  # support points; with fewer, a second product costs more than it saves
_NEGLIGIBLE = 0.01  # of the first bracket: then a bound on the second saves a product


class Scores(NamedTuple):
    """Ka, and how far it may be off."""

    values: Array  # (rows, outputs)
    errors: Array  # (rows, outputs)


@dataclass(frozen=True)
class KernelProblem:
    points: Points
    y: Array  # (rows, outputs)
    weights: Array  # (rows, 1), positive, summing to 1
    loss: Loss
    alpha: float  # positive
    fit_intercept: bool
    budget: float = 1e9  # bytes that a route may spend on kernel values
    origin: Origin = field(default_factory=Origin)
    memory: dict[str, Any] = field(default_factory=dict)  # what routes keep from one output to the next
    peers: int = 1  # problems that may be solved side by side, this one among them

    @cached_property
    def rows(self) -> Rows:
        """The targets alone, in one block."""
        return Rows(Dense(np.empty((len(self.y), 0))), self.y, self.weights, [slice(None)])

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.rows, self.loss, self.fit_intercept)

    @cached_property
    def reach(self) -> Array:
        return self.weights / self.alpha

    @cached_property
    def lengths(self) -> Array:
        """Each point's norm in feature space."""
        return np.sqrt(np.abs(self.points.diagonal()))

    def start(self) -> Array:
        w = np.zeros((len(self.y) + 1, self.y.shape[1]))
        w[-1] = self.baseline.intercept
        return w

    def scores(self, a: Array, rough: Scores | None = None, intercept: Array = 0.0) -> Scores:
        """Ka in float64, but for the rows that `rough` shows to have no coefficient and no slope."""
        used = a.any(axis=1)
        needed = ~used
        scores = Scores(*np.zeros((2, *a.shape))) if rough is None else Scores(*map(np.copy, rough))
        if rough is not None:
            z = rough.values + intercept
            slopes = (self.loss.slope(self.y, z + side * rough.errors) for side in (-1, 1))
            needed &= np.logical_or(*slopes).any(axis=1)
        support, others = np.flatnonzero(used), np.flatnonzero(needed)
        if not len(support):
            return Scores(*np.zeros((2, *a.shape)))
        points, size = self.points.take(support), self.lengths @ np.abs(a)
        few = len(others) and len(support) < _WORTH_SYMMETRY
        for which in [np.concatenate([support, others])] if few else [support, others]:
            if len(which):
                own = points if which is support else self.points.take(which)
                scores.values[which] = own.times(points, a[support])
                scores.errors[which] = np.outer(own.errors() * self.lengths[which], size)
        return scores

    def certify(self, w: Array, dual: State | None = None, scores: Scores | None = None) -> Bound:
        """Bound the error of `w`. Without a guess at the optimal slopes, its own coefficients give one."""
        loss, y, (block,) = self.loss, self.y, self.rows.blocks
        w = self.origin.inward(self.origin.outward(w))
        a = w[:-1]
        f, errors = scores or self.scores(a)
        z = f + w[-1]
        values, penalty = loss.value(y, z), 0.5 * self.alpha * np.vdot(a, f)
        objective = float(block.mean(values) + penalty)
        slopes = loss.project_slopes(y, -a / self.reach if dual is None else np.concatenate(dual))
        if self.fit_intercept:
            slopes = loss.balance(y, slopes, loss.imbalance(y, slopes, self.weights))
        if not np.isfinite(objective):
            return Bound(w, np.inf, np.inf, False, lambda: [slopes])

        # A bracket is convex in z, so its slopes at both ends bound what the error in z can add.
        slack, size = map(block.mean, loss_slack(block, loss, z, values, slopes))
        errors = errors + TERM_ERROR * np.abs(w[-1])
        mismatch = np.maximum(*(np.abs(loss.slope(y, z + side * errors) - slopes) for side in (-1, 1)))
        size += 0.0 if loss.attains_minimum else self.baseline.excess  # probabilities near 1 err absolutely
        allowance = TERM_ERROR * size + block.mean(errors * (mismatch + loss.coupled * errors))
        rounding = allowance + (0.0 if loss.attains_minimum else TERM_ERROR)  # that of a probability
        if slack < -_BEYOND_ROUNDING * rounding:  # the conjugate is wrong, or θ is outside its domain
            return Bound(w, objective, np.inf, False, lambda: [slopes])
        gap = abs(slack) + allowance
        gap += self._penalty_slack(a + self.reach * slopes, _NEGLIGIBLE * gap)

        excess = objective - self.baseline.saturated
        blur = block.mean(errors * (mismatch + 2 * np.abs(slopes))) + self.alpha * np.vdot(np.abs(a), errors)
        plain = excess + TERM_ERROR * size + blur  # the gap at θ = 0
        repaired = bool(gap < plain or min(penalty, plain) < 0)  # only an invalid kernel goes below 0
        final = bool(gap <= min(2 * allowance, _TINY_GAP * excess))
        gap = float(gap if repaired else plain) * (1 + 1e-12)
        return Bound(w, objective, gap, repaired, lambda: [slopes], final)

    def _penalty_slack(self, d: Array, negligible: float) -> float:
        """The second bracket. Under an invalid kernel it may be negative, and its size stands in for it."""
        crude = 0.5 * self.alpha * np.sum((self.lengths @ np.abs(d)) ** 2)
        if not negligible < crude < np.inf:
            return crude
        moved, errors = self.scores(d)
        return 0.5 * self.alpha * (abs(np.vdot(d, moved)) + np.vdot(np.abs(d), errors))
