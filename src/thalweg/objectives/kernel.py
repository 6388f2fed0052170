"""A kernel machine: scores f(x) + b with f = Σ a k(x, ·), and the penalty alpha/2 ‖f‖² = alpha/2 aᵀKa.

As for linear problems, `w` holds all parameters: the expansion coefficients a, then the intercepts. At the
optimum a = −C θ, where θ are the loss's slopes and C = weights / alpha, as in LIBSVM.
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
from thalweg.objectives.origin import Origin
from thalweg.objectives.rows import LocalRows

_WORTH_SYMMETRY = 500  # support points; with fewer, a second product costs more than it saves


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
    def rows(self) -> LocalRows:
        """The targets alone, in one block."""
        return LocalRows(Dense(np.empty((len(self.y), 0))), self.y, self.weights, [slice(None)])

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.rows, self.loss, self.fit_intercept)

    @cached_property
    def C(self) -> Array:
        return self.weights / self.alpha

    @cached_property
    def lengths(self) -> Array:
        """Each point's norm in feature space."""
        return np.sqrt(np.abs(self.points.diagonal()))

    def mean(self, values: Array) -> float:
        """The weighted mean over the rows, summed over the outputs."""
        return self.rows.blocks[0].mean(values)

    def slopes_of(self, a: Array) -> Array:
        """The slopes that coefficients stand for, within the domain of the loss's conjugate."""
        return self.loss.project_slopes(self.y, -a / self.C)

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
