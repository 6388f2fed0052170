"""What entrants are asked to minimise, and the benchmark's own evaluation of their answers.

mean loss(y, x·w + b) + alpha ‖w‖₁   or   mean loss(y, x·w + b) + alpha/2 ‖w‖²

With groups, the L1 norm becomes Σ √size ‖w_g‖.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, xlogy

from benchmarks.storage import Data

FOLDS = 5  # stratified and unshuffled, so that every entrant gets the same ones

LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "logistic": lambda y, z: np.logaddexp(0, -y * z),
    "softmax": lambda y, z: logsumexp(z, axis=1) - z[np.arange(len(y)), y],
    "hinge": lambda y, z: np.maximum(0, 1 - y * z),
    "squared": lambda y, z: (z - y) ** 2 / 2,
    "absolute": lambda y, z: np.abs(z - y),
    "quantile": lambda y, z: np.abs(z - y) / 2,  # the median's pinball loss
    "poisson": lambda y, z: np.exp(z) - y * z,
}


class Solution(NamedTuple):
    """An entrant's answer: one row of `coefs` (dense or sparse) per class, or per point of a path."""

    coefs: Any
    intercepts: Any
    alpha: float | None = None  # the one that cross-validation chose


@dataclass(frozen=True)
class Problem:
    """One fit, a path over the descending `alphas`, or a cross-validated choice among them."""

    loss: str
    alphas: tuple[float, ...] = ()
    l1: bool = False
    non_negative: bool = False
    task: Literal["fit", "path", "cv"] = "fit"
    groups: tuple[int, ...] = ()  # the sizes of a group lasso's groups, which are runs of columns

    @property
    def alpha(self) -> float:
        return self.alphas[0]

    def cost(self, rows: int) -> float:
        """The C of LIBLINEAR and its heirs. They cannot drop the penalty, so alpha = 0 gets their default."""
        return 1 / (self.alpha * rows) if self.alpha else 1.0

    @property
    def group_starts(self) -> np.ndarray:
        return np.cumsum(self.groups) - self.groups

    def group_norms(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.add.reduceat(values.ravel() ** 2, self.group_starts))

    def objectives(self, data: Data, solution: Solution) -> np.ndarray:
        """The objective at each of `alphas`; NaN at those that cross-validation did not choose."""
        coefs = solution.coefs.toarray() if sparse.issparse(solution.coefs) else solution.coefs
        coefs = np.asarray(coefs, dtype=float).reshape(-1, data.X.shape[1])
        intercepts = np.asarray(solution.intercepts, dtype=float).ravel()
        if self.task == "path":
            points = zip(coefs, intercepts, self.alphas, strict=True)
            return np.array([self._objective(data, w[None], b, alpha) for w, b, alpha in points])
        chosen = np.argmin(np.abs(np.log(np.divide(self.alphas, solution.alpha)))) if self.task == "cv" else 0
        values = np.full(len(self.alphas), np.nan)
        values[chosen] = self._objective(data, coefs, intercepts, self.alphas[chosen])
        return values

    def floor(self, y: np.ndarray) -> float:
        """The mean of each row's lowest possible loss."""
        return float(np.mean(y - xlogy(y, y))) if self.loss == "poisson" else 0.0

    def _objective(self, data: Data, coefs: np.ndarray, intercepts: np.ndarray, alpha: float) -> float:
        if self.non_negative and coefs.min() < 0:
            return np.inf
        scores = (data.X @ coefs.T + intercepts).squeeze()
        penalty = np.abs(coefs).sum() if self.l1 else np.square(coefs).sum() / 2
        if self.groups:
            penalty = np.sqrt(self.groups) @ self.group_norms(coefs)
        value = LOSSES[self.loss](data.y, scores).mean() + alpha * penalty
        return float(value) if np.isfinite(value) else np.inf
