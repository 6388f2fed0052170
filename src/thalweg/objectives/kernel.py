"""A kernel machine: scores f(x) + b with f = Σ a k(x, ·), and the penalty alpha/2 ‖f‖² = alpha/2 aᵀKa.

As for linear problems, `w` holds all parameters: the expansion coefficients a, then the intercepts. At the
optimum a = −C θ, where θ are the loss's slopes and C = weights / alpha, as in LIBSVM.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg.kernels.points import Points
from thalweg.losses import Loss
from thalweg.losses.pieces import pieces_of
from thalweg.matrices import Dense, Matrix
from thalweg.objectives.baseline import Baseline
from thalweg.objectives.origin import Origin
from thalweg.objectives.rows import LocalRows

if TYPE_CHECKING:
    from thalweg.solvers.kernel.equations import Equations

_WORTH_SYMMETRY = 500  # support points; with fewer, a second product costs more than it saves


class Scores(NamedTuple):
    """Ka, and how far it may be off."""

    values: Array  # (rows, outputs)
    errors: Array  # (rows, outputs)


class QuadraticDual(NamedTuple):
    """Minimise ½ aᵀKa + Σ (½ ridge a² − target·a) over lower ≤ a ≤ upper, with targets by the sign of a."""

    lower: Array
    upper: Array
    positive: Array  # the target where a > 0
    negative: Array  # where a < 0; never less
    ridge: Array


class KernelFit(NamedTuple):
    """What the planner sees of a whole fit, before it is split into a problem for each output or pair."""

    points: Points
    loss: Loss
    weights: Array  # (rows,)
    alpha: Array  # a number, or one for each output
    codes: Array | None  # each row's class, if each output tells two classes apart
    n_monomials: int  # of a polynomial kernel, or 0
    restricted: bool  # to the span of some centres
    fit_intercept: bool
    timed: bool
    budget: float  # bytes for kernel values


@dataclass
class KernelWarmStart:
    """What routes leave for the next route, or for the next output on the same points."""

    equations: "Equations | None" = None  # Newton's, with their kernel values and their low-rank factor
    factored: bool = False  # whether the last search for a whole factor of the Gram matrix found one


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
    warm: KernelWarmStart = field(default_factory=KernelWarmStart)
    peers: int = 1  # problems that may be solved side by side, this one among them
    refine: bool = False  # whether a quadratic loss goes on past `tol`, though not as far as rounding

    @cached_property
    def rows(self) -> LocalRows:
        """The targets alone, in one block."""
        return LocalRows(Dense(np.empty((len(self.y), 0))), self.y, self.weights, [slice(None)])

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.rows, self.loss, self.fit_intercept)

    @cached_property
    def C(self) -> Array:
        """For each row, the bound on its coefficient under the hinge loss."""
        return self.weights / self.alpha

    @cached_property
    def lengths(self) -> Array:
        """Each point's norm in feature space."""
        return np.sqrt(np.abs(self.points.diagonal()))

    @cached_property
    def features(self) -> Matrix | None:
        """Rows whose inner products are the kernel, if the linear routes would be faster on them."""
        return self.points.features()

    @property
    def stiffness(self) -> float:
        """The mean of C k(x, x). The larger it is, the worse the dual is conditioned."""
        return float(np.mean(self.C[:, 0] * self.lengths**2))

    @cached_property
    def quadratic_dual(self) -> QuadraticDual | None:
        """The dual as a quadratic programme, if the loss is piecewise quadratic and has one output."""
        if self.y.shape[1] > 1 or not (self.loss.has_prox or self.loss.quadratic):
            return None
        if (pieces := pieces_of(self.loss, self.y[:, 0])) is None:
            return None
        C, (low, high, left_kink, right_kink, curvature) = self.C[:, 0], pieces
        return QuadraticDual(-C * high, -C * low, left_kink, right_kink, curvature / C)

    def mean(self, values: Array) -> float:
        """The weighted mean over the rows, summed over the outputs."""
        return float(self.rows.blocks[0].mean(values))

    def slopes_of(self, a: Array) -> Array:
        """The slopes that coefficients stand for, within the domain of the loss's conjugate."""
        return self.loss.project_slopes(self.y, -a / self.C)

    def with_loss(self, loss: Loss) -> "KernelProblem":
        return replace(self, loss=loss)

    def start(self) -> Array:
        w = np.zeros((len(self.y) + 1, self.y.shape[1]))
        w[-1] = self.baseline.intercept
        return w

    def product_error(self, errors: Array, a: Array) -> Array:
        """How far one product Ka may be off, if the points have these relative `errors`."""
        return np.outer(errors * self.lengths, self.lengths @ np.abs(a))

    def from_product(self, a: Array, f: Array) -> Scores:
        """`f` must be one product Ka in float64, and not a sum of updates."""
        return Scores(f, self.product_error(self.points.errors(), a))

    def scores(self, a: Array, estimate: Scores | None = None, intercept: float = 0.0) -> Scores:
        """Ka in float64. Rows keep their `estimate` if it shows them to have no coefficient or slope."""
        used = a.any(axis=1)
        if estimate is None or not used.any():
            scores, needed = Scores(np.zeros(a.shape), np.zeros(a.shape)), ~used
        else:
            scores, z = Scores(estimate.values.copy(), estimate.errors.copy()), estimate.values + intercept
            slopes = (self.loss.slope(self.y, z + side * estimate.errors) for side in (-1, 1))
            needed = ~used & np.logical_or(*slopes).any(axis=1)
        support, others = np.flatnonzero(used), np.flatnonzero(needed)
        if not len(support):
            return scores
        points, size = self.points.take(support), self.lengths @ np.abs(a)
        few = len(others) and len(support) < _WORTH_SYMMETRY
        for which in [np.concatenate([support, others])] if few else [support, others]:
            if len(which):
                own = points if which is support else self.points.take(which)
                scores.values[which] = own.times(points, a[support])
                scores.errors[which] = np.outer(own.errors() * self.lengths[which], size)
        return scores
