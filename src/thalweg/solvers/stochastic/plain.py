"""Projected stochastic gradient steps, w ← project(w − η g), on rows in a given order.

On random rows this is SGD (Robbins and Monro, 1951), whose iterates may be averaged (Polyak and Juditsky,
1992). On a stream it is online gradient descent (Zinkevich, 2003).
"""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.matrices import Matrix
from thalweg.regularizers import Regularizer
from thalweg.regularizers.constraints import require_described
from thalweg.solvers.classical.steps import Diverged, Step, step_sizes
from thalweg.solvers.stochastic.plain_layout import LOSS, MASS, SCALE, SQUARE, STEPS, StepOptions

_NOTHING = np.zeros(0)


class Iterates(NamedTuple):
    """The current iterate and the sum of the earlier ones, in the lazy form of `plain_loops`."""

    v: Array  # (outputs, features + 1)
    lag: Array  # the same, or (outputs, 0) without averaging
    totals: Array  # (outputs, 5)

    @staticmethod
    def shapes(n_features: int, outputs: int) -> tuple[tuple[int, int], ...]:
        """Of `v` and `totals`."""
        return (outputs, n_features + 1), (outputs, 5)

    @classmethod
    def at(cls, w: Array, average: bool) -> "Iterates":
        v, totals = np.array(w.T, order="C"), np.zeros((w.shape[1], 5))
        totals[:, SCALE], totals[:, SQUARE] = 1.0, np.einsum("jc,jc->c", w[:-1], w[:-1])
        return cls(v, np.zeros(v.shape if average else (len(v), 0)), totals)

    @property
    def taken(self) -> int:
        return int(self.totals[0, STEPS])

    @property
    def cumulative_loss(self) -> float:
        return float(self.totals[:, LOSS].sum())

    def coefficients(self, columns: Array | slice = slice(-1)) -> Array:
        """(outputs, columns) of the output: the mean of w¹…wᵀ, or the last iterate."""
        if not self.lag.size:
            return self.totals[:, SCALE, None] * self.v[:, columns]
        return (self.totals[:, MASS, None] * self.v[:, columns] + self.lag[:, columns]) / self.taken

    def intercepts(self) -> Array:
        return self.lag[:, -1] / self.taken if self.lag.size else self.v[:, -1].copy()

    def assign(self, coefficients: Array, intercepts: Array) -> None:
        """Go on from this model. It is for runs without averaging."""
        self.v[:, :-1], self.v[:, -1] = coefficients, intercepts
        self.totals[:, SCALE], self.totals[:, SQUARE] = 1.0, np.square(coefficients).sum(axis=1)

    def parameters(self) -> Array:
        """The output, as solvers hold it."""
        return np.vstack([self.coefficients().T, self.intercepts()])

    def descend(
        self,
        X: Matrix,
        y: Array,
        order: Array,
        loss: Loss,
        regularizer: Regularizer,
        fit_intercept: bool,
        step: Step,
        batch: int = 1,
        weights: Array | None = None,
    ) -> None:
        """A step for each `batch` of the rows `order`.

        `weights` scale the rows' gradients. With them the run is an online one, and adds up its loss.
        """
        from thalweg.matrices.row_loops import pieces
        from thalweg.solvers.loss_loops import with_loss
        from thalweg.solvers.stochastic.plain_loops import descend

        loop = with_loss(descend, loss, "slope", *([] if weights is None else ["value"]))
        constraint, n_features = regularizer.constraint, X.shape[1]
        require_described(constraint, "A stochastic method with a step size")
        power, radius, spent = regularizer.region.budget or (0, 0.0, False)
        options = StepOptions(
            batch, float(fit_intercept), regularizer.l1, regularizer.l2, power, float(radius), spent
        )
        bounds = [_NOTHING, _NOTHING]
        if constraint is not None and not power:
            bounds = [np.full(n_features, bound) for bound in constraint.bounds()]
        work = float(len(self.v))
        if regularizer.l1 or (constraint is not None and power != 2):  # each step visits every column
            work *= 1 + 4 * n_features / (batch * (16 + X.product_cost() / X.shape[0]))
        for rows, places, which in pieces(X, order, work, batch):
            sizes = step_sizes(step, self.taken + 1, len(which) // batch)
            shares = _NOTHING if weights is None else weights[which]
            done = loop(rows, places, targets_of(y, which), sizes, shares, options, *bounds, *self)
            self.totals[0, STEPS] += done
            if done < len(sizes):
                raise Diverged(step, self.taken)


def targets_of(y: Array, which: Array) -> Array:
    """In the order of the turns, so that loops need not wait for them, and in one type for all loops."""
    return np.ascontiguousarray(y.take(which, axis=0) if y.flags.c_contiguous else y[which], np.float64)
