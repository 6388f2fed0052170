"""Two ways to solve the system of `equations`: by Cholesky's method, or for a kernel of low rank instead."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.matrices import Dense
from thalweg.objectives.rows import LocalRows
from thalweg.objectives.smooth import Local, Point, Smooth
from thalweg.regularizers import Regularizer
from thalweg.solvers.kernel.gram import PanelGram
from thalweg.solvers.newton.exact import by_cholesky

_NO_CURVATURE = 1e-20  # of the largest: it stands for 0, and can be divided by


class RowCurvature(NamedTuple):
    """W = C × the loss's curvature: for each row a number or, under a coupled loss, a small matrix."""

    loss: Loss
    C: Array
    curvature: Array

    def times(self, x: Array) -> Array:
        return self.C * self.loss.hessian_times(self.curvature, x)

    @property
    def typical(self) -> Array:
        """A number for each row."""
        return self.C[:, 0] * self.loss.hessian_diagonal(self.curvature).mean(axis=1)


class Direct:
    """Solves the equations themselves, to rounding."""

    def __init__(self, gram: PanelGram, W: RowCurvature, fit_intercept: bool, dtype: type) -> None:
        weights = W.typical
        self.roots = np.sqrt(np.maximum(weights, _NO_CURVATURE * weights.max()))[:, None]
        self.factor = gram.factor(self.roots[:, 0], dtype)
        self.border = self.factor.solve(self.roots) if fit_intercept else None

    def guess(self, a: Array) -> Array:
        """It needs no good start."""
        return np.zeros_like(a)

    def solve(self, target: Array, total: Array) -> tuple[Array, Array]:
        x = self.factor.solve(self.roots * target)
        if self.border is None:
            return x / self.roots, np.zeros(x.shape[1])
        intercept = (self.roots[:, 0] @ x - total) / np.vdot(self.roots, self.border)
        return (x - self.border * intercept) / self.roots, intercept


class OnFeatures:
    """Solves them for L Lᵀ in place of K, which is a Newton step of a linear model on the features L."""

    def __init__(self, factor: Array, W: RowCurvature, fit_intercept: bool) -> None:
        loss, C, curvature = self.W = W
        self.rows = LocalRows(Dense(factor), curvature, C)
        self.objective = Smooth(self.rows, loss, Regularizer(1.0), fit_intercept)
        state = [Local(part, part, part) for part in self.rows.scatter(curvature)]
        w = np.zeros((factor.shape[1] + 1, curvature.shape[1]))
        self.hessian = by_cholesky(self.objective, Point(w, 0.0, w, state))

    def guess(self, a: Array) -> Array:
        """K a, roughly."""
        return self.rows.X.times(self.rows.X.transposed_times(a))

    def solve(self, target: Array, total: Array) -> tuple[Array, Array]:
        weighted, X, free = self.W.times(target), self.rows.X, self.objective.fit_intercept
        g = np.vstack([X.transposed_times(weighted), (weighted.sum(axis=0) - total) * free])
        if self.W.loss.coupled:
            w = self.objective.centred(self.hessian.solve(g.T.reshape(-1, 1)).reshape(g.T.shape).T.copy())
        else:
            w = self.hessian.solve(g)
        return target - X.times(w[:-1]) - w[-1] * free, w[-1] * free
