"""Penalty and constraint as one function, since the duality gap needs the conjugate of their sum."""

from dataclasses import dataclass, replace

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.regularizers.constraints import Box, Constraint

_ROUNDING = 1e-11  # of the largest coefficient, after a sum over all of them


@dataclass(frozen=True)
class Regularizer:
    """l1 ‖w‖₁ + l2/2 ‖w‖² on the constraint set. Coefficients have shape (features, outputs)."""

    l1: float = 0.0
    l2: float = 0.0
    constraint: Constraint | None = None

    @property
    def region(self) -> Constraint:
        return self.constraint or Box()

    @property
    def smooth(self) -> bool:
        return self.l1 == 0 and self.constraint is None

    def restricted(self, columns: Array) -> "Regularizer":
        return replace(self, constraint=self.constraint and self.constraint.restricted(columns))

    def value(self, w: Array) -> float:
        return (self.l1 and self.l1 * np.abs(w).sum()) + (self.l2 and 0.5 * self.l2 * np.vdot(w, w))

    def gradient(self, w: Array) -> Array:
        """The penalty's smallest subgradient."""
        return self.l2 * w + self.l1 * np.sign(w) if self.l1 else self.l2 * w

    def conjugate(self, u: Array) -> float:
        if self.smooth:
            return np.vdot(u, u) / (2 * self.l2) if self.l2 else np.inf if u.any() else 0.0
        return sum(self.region.conjugate(column, self.l1, self.l2) for column in u.T)

    def reach(self, u: Array) -> float:
        """The largest t ≤ 1 at which the conjugate of t·u is finite."""
        if self.l2 or self.region.budget:
            return 1.0
        lower, upper = self.region.bounds()
        pull = max((u.T * np.isinf(upper)).max(), (-u.T * np.isinf(lower)).max())
        return 1.0 if pull <= self.l1 else self.l1 / pull * (1 - 2 * EPSILON)

    def project(self, w: Array, metric: Array) -> Array:
        """The nearest feasible coefficients, under a diagonal metric."""
        return np.column_stack([self.region.prox(column, metric, 0.0) for column in w.T])

    def contains(self, w: Array) -> bool:
        """Whether the coefficients lie in the constraint set, to within rounding."""
        if self.constraint is None:
            return True
        return bool(np.abs(self.project(w, np.ones(len(w))) - w).max() <= _ROUNDING * np.abs(w).max())

    def snapped(self, w: Array) -> Array:
        """Coefficients with intercepts below them, put back in the set if rounding took them out."""
        if self.constraint is not None:
            np.clip(w[:-1].T, *self.constraint.bounds(), out=w[:-1].T)
            if budget := self.constraint.budget:
                used = np.linalg.norm(w[:-1], budget.power, axis=0) / budget.radius
                w[:-1] /= used if budget.spent else np.maximum(used, 1.0)
        return w

    def unhindered(self, direction: Array) -> Array:
        """The part of a direction that can be followed for ever at no cost."""
        if self.l1 or self.l2 or self.region.budget:
            return np.zeros_like(direction)
        lower, upper = self.region.bounds()
        return direction * np.transpose(np.where(direction.T > 0, np.isinf(upper), np.isinf(lower)))
