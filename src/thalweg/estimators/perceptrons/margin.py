"""The widest separator of some contrasts, in input space or in a kernel's feature space.

A contrast z stands for a row and a rival class: the row's features, added in its own class's block and taken
away in the rival's. The widest separator is the shortest w with w·z ≥ 1 for all z.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.optimize import nnls

from thalweg import kernels, losses
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.kernel import exact
from thalweg.estimators.kernel.base import MEMORY
from thalweg.estimators.kernel.task import FitOptions, split_outputs
from thalweg.estimators.online import stream
from thalweg.estimators.training import Targets, Training
from thalweg.kernels.check import refute
from thalweg.kernels.features.low_rank import LowRank
from thalweg.kernels.points import Points
from thalweg.matrices import as_matrix
from thalweg.regularizers import Regularizer
from thalweg.solvers.solution import Watch

FEW = 1500  # contrasts up to which an active-set solve takes about a second, however thin the margin is
_TOL = 1e-5  # of a soft margin's fit
_KINK_TOL = 1e-3  # the same for the hinge loss
_EASY = 3  # the power of ten of C R² up to which decomposition is quick
_DENSE = 0.2  # share of non-zeros from which contrasts are stored in full
# R²/γ², as a power of ten, beyond which float64 cannot tell a margin from none. A kernel has only squares.
_LINEAR_DIGITS, _KERNEL_DIGITS = 26, 12


class Separator(NamedTuple):
    leads: Array  # w·z for each contrast
    squared_norm: float
    scores: Callable[[], Array]  # of all rows


def _ones(loss: losses.Loss, count: int) -> Targets:
    return Targets(loss, np.ones((count, 1)), np.ones(count), together=False)


def _alphas(squared_radius: float, count: int, digits: int) -> Array:
    """Penalties under which a soft margin hardens. Newton's method needs many steps after a larger jump."""
    return squared_radius / count * 0.1 ** np.arange(1, digits + 1)


class InputSpace:
    def __init__(self, X: Array, bias: float) -> None:
        self.X, self.bias, self.matrix = X, bias, as_matrix(X)
        self.squared_radius = float(self.matrix.squared_lengths().max()) + bias
        if not self.squared_radius < inputs.LARGEST**2:
            raise stream.bad_values(X)

    def separators(self, rows: Array, signs: Array) -> Iterator[Separator]:
        """Ever nearer to the widest, if there is one. `signs` has a column for each block."""
        chosen = scipy.sparse.csr_array(self.X[rows].astype(np.float64))
        chosen = scipy.sparse.hstack([chosen, np.full((len(rows), 1), self.bias)], "csr")
        blocks = scipy.sparse.hstack([scipy.sparse.diags_array(s) @ chosen for s in signs.T], "csr")
        if not blocks.nnz:
            return
        used = np.flatnonzero(np.bincount(blocks.indices, minlength=blocks.shape[1]))
        full, blocks = np.zeros(blocks.shape[1]), blocks[:, used]
        contrasts = as_matrix(blocks.toarray() if blocks.nnz > _DENSE * math.prod(blocks.shape) else blocks)
        training = Training(contrasts, _ones(losses.SquaredHinge(), len(rows)), fit_intercept=False)
        penalties = [Regularizer(a) for a in _alphas(self.squared_radius, len(rows), _LINEAR_DIGITS)]
        for w, _ in training.follow(penalties, None, _TOL, Watch()):
            full[used] = w[:-1, 0]
            by_class = full.reshape(signs.shape[1], -1).T.copy()
            yield Separator(contrasts.times(w[:-1]), float(np.vdot(w, w)), partial(self._scores, by_class))

    def _scores(self, w: Array) -> Array:
        return self.matrix.times(w[:-1]) + self.bias * w[-1]


class _Contrasts(Points):
    """The kernel between contrasts: (k + bias) times the inner product of their signs."""

    def __init__(self, points: Points, signs: Array, bias: float) -> None:
        self.points, self.signs, self.bias, self.cost = points, signs, bias, points.cost + 2.0

    def __len__(self) -> int:
        return len(self.points)

    def take(self, which: slice | Array) -> "_Contrasts":
        return _Contrasts(self.points.take(which), self.signs[which], self.bias)

    def alike(self, objects: Any) -> Points:
        raise TypeError("An object without a class has no contrast.")

    def diagonal(self) -> Array:
        return (self.points.diagonal() + self.bias) * np.square(self.signs).sum(axis=1)

    def errors(self) -> Array:
        return self.points.errors()

    def tile(self, other: "_Contrasts") -> Array:
        return (self.points.tile(other.points) + self.bias) * (self.signs @ other.signs.T)


class FeatureSpace:
    def __init__(self, kernel: kernels.Kernel, X: Any, bias: float) -> None:
        self.points, self.bias = kernel.points(X), bias
        if not kernel.definite and refute(self.points) is not None:
            raise ValueError(f"{kernel!r} is not a valid kernel on this data, so it has no feature space.")
        self.squared_radius = float(self.points.diagonal().max()) + bias

    def separators(self, rows: Array, signs: Array) -> Iterator[Separator]:
        contrasts, budget = exact.tabulated(_Contrasts(self.points.take(rows), signs, self.bias), MEMORY)
        for a in self._coefficients(contrasts, budget):
            if len(used := np.flatnonzero(a)):
                leads = contrasts.times(contrasts.take(used), a[used])
                scores = partial(self._scores, rows[used], a[used] * signs[used])
                yield Separator(leads, float(np.vdot(a, leads)), scores)

    def _coefficients(self, contrasts: Points, budget: float) -> Iterator[Array]:
        """Decomposition is fastest on a wide margin, and very slow on a thin one."""
        count = len(contrasts)
        for alpha in _alphas(self.squared_radius, count, _EASY if count <= FEW else _KERNEL_DIGITS)[1:]:
            parts = split_outputs(_ones(losses.Hinge(), count), alpha)
            yield exact.solve_on_kernel(contrasts, parts, FitOptions(False, _KINK_TOL, budget, Watch()))[0].a
        if count <= FEW:
            yield from self._least_distance(contrasts)

    def _least_distance(self, contrasts: Points) -> Iterator[Array]:
        """The hard margin's dual is non-negative least squares, with the residual 1/√(1 + R²/γ²)."""
        count = len(contrasts)
        low_rank = LowRank(contrasts, np.ones(count), count)
        while low_rank.can_grow:
            low_rank.grow()
        system = np.vstack([low_rank.factor.T / math.sqrt(self.squared_radius), np.ones(count)])
        shares, residual = nnls(system, np.append(np.zeros(low_rank.rank), 1.0), maxiter=count**2 + 10)
        if residual**2 > 0.1**_KERNEL_DIGITS:
            yield shares[:, None] / (self.squared_radius * residual**2)

    def _scores(self, support: Array, a: Array) -> Array:
        return self.points.times(self.points.take(support), a) + self.bias * a.sum(axis=0)
