"""Penalties: formulas in the coefficients `w`, an array of shape (features, outputs)."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.parameters import Parameters
from thalweg.linalg.semidefinite import definite_solver, is_semidefinite, least_squares_solver
from thalweg.regularizers.constraints import Box, soft_threshold
from thalweg.regularizers.groups import Groups

_HALVINGS = 52  # the digits of a float64


class Terms(NamedTuple):
    """Σ l1 |w| + ½ Σ l2 w² + ½ wᵀ matrix w: the form that the fast routes know.

    `l1` and `l2` are numbers, or columns with a weight for each feature.
    """

    l1: Any = 0.0
    l2: Any = 0.0
    matrix: Any = None


class Penalty(Parameters):
    """A convex function of the coefficients that is finite and never negative. `alpha` multiplies it.

    A new penalty defines `value`, `prox` and `conjugate`. Each takes an array of shape (features, outputs).
    """

    def value(self, w: Array) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define value(w).")

    def prox(self, v: Array, step: Any) -> Array:
        """argmin over w of step·value(w) + ½ ‖w − v‖², for a positive number `step`."""
        raise NotImplementedError(f"{type(self).__name__} must define prox(v, step).")

    def conjugate(self, u: Array) -> float:
        """sup over w of u·w − value(w). It may be infinite, and must never be understated."""
        raise NotImplementedError(f"{type(self).__name__} must define conjugate(u).")

    def check(self, n_features: int) -> None:
        """Raise ValueError if a parameter is out of range, or does not suit this many features."""

    # The rest is optional, and serves the solvers.

    def terms(self) -> Terms | None:
        """The penalty as `Terms`, if it has that form."""
        return None

    def steps(self, wanted: Array) -> Any:
        """The `step` for `prox` that is nearest to this column of steps, which has one for each feature.

        A prox that can take such a column is not slowed by features in different units.
        """
        return float(np.exp(np.log(wanted).mean()))

    def dual_scale(self, u: Array) -> float:
        """The largest t ≤ 1 at which the conjugate of t·u is finite."""
        if self.conjugate(u) < np.inf:
            return 1.0
        low, high = 0.0, 1.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if self.conjugate(middle * u) < np.inf else (low, middle)
        return low

    def restricted(self, columns: Array) -> "Penalty":
        """The penalty on these features when all others are 0. Only working sets need it."""
        raise NotImplementedError


def _check_ratio(l1_ratio: Any) -> None:
    if not (isinstance(l1_ratio, numbers.Real) and 0 <= float(l1_ratio) <= 1):
        raise ValueError(f"l1_ratio must be a number from 0 to 1, not {l1_ratio!r}.")


class ElasticNet(Penalty):
    """Σ v (l1_ratio |w| + (1 − l1_ratio)/2 w²), with a weight v ≥ 0 for each feature; by default 1.

    A weight of 0 leaves a feature unpenalised.
    """

    def __init__(self, l1_ratio: float = 0.5, weights: ArrayLike | None = None) -> None:
        self.l1_ratio = l1_ratio
        self.weights = weights

    def check(self, n_features: int) -> None:
        _check_ratio(self.l1_ratio)
        if self.weights is None:
            return
        weights = np.asarray(self.weights)
        if weights.shape != (n_features,):
            raise ValueError(
                f"The penalty's weights have shape {weights.shape}, but there are {n_features} features."
            )
        if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("The penalty's weights must be finite numbers of 0 or more.")

    @cached_property
    def _terms(self) -> Terms:
        weights: Any = 1.0 if self.weights is None else np.asarray(self.weights, np.float64)[:, None]
        if self.weights is not None and np.ptp(weights) == 0:  # the fastest routes need a single number
            weights = float(weights[0, 0])
        l1, l2 = float(self.l1_ratio), 1 - float(self.l1_ratio)
        return Terms(l1 and l1 * weights, l2 and l2 * weights)

    def terms(self) -> Terms:
        return self._terms

    def value(self, w: Array) -> float:
        l1, l2, _ = self._terms
        absolute = np.sum(l1 * np.abs(w)) if self.l1_ratio > 0 else 0.0
        squared = np.vdot(l2 * w, w) if self.l1_ratio < 1 else 0.0
        return absolute + 0.5 * squared

    def prox(self, v: Array, step: Any) -> Array:
        l1, l2, _ = self._terms
        return soft_threshold(v, step * l1) / (1 + step * l2)

    def conjugate(self, u: Array) -> float:
        l1, l2, _ = self._terms
        return sum(Box().conjugate(column, np.ravel(l1), np.ravel(l2)) for column in u.T)

    def steps(self, wanted: Array) -> Array:
        return wanted

    def restricted(self, columns: Array) -> Penalty:
        return self if self.weights is None else ElasticNet(self.l1_ratio, np.asarray(self.weights)[columns])


class L1(ElasticNet):
    """Σ v |w|, the lasso's penalty, which gives exact zeros. See `ElasticNet` for the weights v."""

    l1_ratio = 1.0

    def __init__(self, weights: ArrayLike | None = None) -> None:
        self.weights = weights


class L2(ElasticNet):
    """½ Σ v w², the ridge penalty. See `ElasticNet` for the weights v."""

    l1_ratio = 0.0

    def __init__(self, weights: ArrayLike | None = None) -> None:
        self.weights = weights


class Quadratic(Penalty):
    """½ wᵀPw for each output, with P symmetric and positive semi-definite, dense or sparse."""

    def __init__(self, P: Any) -> None:
        self.P = P

    @cached_property
    def _matrix(self) -> Any:
        if scipy.sparse.issparse(self.P):
            return scipy.sparse.csr_array(self.P, dtype=np.float64)
        return np.asarray(self.P, np.float64)

    @cached_property
    def _solve(self) -> Callable[[Array], Array]:
        return least_squares_solver(self._matrix)

    @cached_property
    def _components(self) -> Array:
        from scipy.sparse.csgraph import connected_components

        return connected_components(self._matrix != 0, directed=False)[1]

    def check(self, n_features: int) -> None:
        P = self._matrix
        if P.shape != (n_features, n_features):
            raise ValueError(f"Quadratic's P has shape {P.shape}, but there are {n_features} features.")
        if not np.isfinite(size := abs(P).max()):
            raise ValueError("Quadratic's P contains NaN or infinity.")
        if abs(P - P.T).max() > 1e-12 * size:
            raise ValueError("Quadratic's P must be symmetric.")
        if not is_semidefinite(P):
            raise ValueError("Quadratic's P must be positive semi-definite, or the problem is not convex.")

    def terms(self) -> Terms:
        return Terms(matrix=self._matrix)

    def value(self, w: Array) -> float:
        return 0.5 * max(np.vdot(w, self._matrix @ w), 0.0)

    def prox(self, v: Array, step: Any) -> Array:
        return definite_solver(step * self._matrix, np.ones(len(v)))(v)

    def conjugate(self, u: Array) -> float:
        return self.conjugate_near(u, np.zeros_like(u), 1e-12 * np.abs(u).max())

    def conjugate_near(self, u: Array, w: Array, error: Array) -> float:
        """The conjugate, which is finite only on the range of P, for a `u` that may be off by `error`.

        It is computed from the distance to `w`, so it is most accurate where u is nearly the gradient there.
        """
        excess = u - self._matrix @ w
        move = self._solve(excess)
        rounding = 32 * EPSILON * (abs(self._matrix) @ (np.abs(w) + np.abs(move)))
        # The solve spreads what lies outside the range over all the features that P ties together.
        outside, allowed = np.abs(excess - self._matrix @ move), error + rounding
        if (np.bincount(self._components, (outside - allowed).sum(axis=1)) > 0).any():
            return np.inf
        return np.vdot(u, w) - self.value(w) + 0.5 * abs(np.vdot(excess, move))


class GroupLasso(Penalty):
    """(1 − l1_ratio) Σ √size ‖w_g‖ + l1_ratio ‖w‖₁, which sets whole groups of features to 0.

    `groups` gives each feature's group, as any label. A group spans all outputs, and its size is its number
    of features. See Yuan and Lin (2006) and, for the L1 term, Simon and others (2013).
    """

    def __init__(self, groups: ArrayLike, l1_ratio: float = 0.0) -> None:
        self.groups = groups
        self.l1_ratio = l1_ratio

    def check(self, n_features: int) -> None:
        _check_ratio(self.l1_ratio)
        if (shape := np.shape(self.groups)) != (n_features,):
            raise ValueError(
                f"groups must give the group of each of the {n_features} features, but has shape {shape}."
            )
        labels = np.asarray(self.groups)
        if labels.dtype.kind in "fO" and any(label is None or label != label for label in labels):
            raise ValueError("groups has a missing label. Give each such feature a group of its own.")

    @cached_property
    def partition(self) -> Groups:
        return Groups(self.groups)

    @cached_property
    def _group_weights(self) -> Array:
        return (1 - self.l1_ratio) * np.sqrt(self.partition.sizes)

    def value(self, w: Array) -> float:
        absolute = np.abs(w).sum() if self.l1_ratio else 0.0
        return float(self._group_weights @ self.partition.norms(w) + self.l1_ratio * absolute)

    def prox(self, v: Array, step: Any) -> Array:
        w, codes = soft_threshold(v, step * self.l1_ratio), self.partition.codes
        norms, weights = self.partition.norms(w)[codes, None], self._group_weights[codes, None]
        return w * (np.maximum(norms - step * weights, 0.0) / (norms + (norms == 0)))

    def conjugate(self, u: Array) -> float:
        pulls = self.partition.norms(soft_threshold(u, self.l1_ratio))
        return 0.0 if (pulls <= self._group_weights).all() else np.inf

    def steps(self, wanted: Array) -> Array:
        return np.exp(self.partition.averaged(np.log(wanted[:, 0])))[:, None]

    def dual_scale(self, u: Array) -> float:
        if self.l1_ratio:
            return super().dual_scale(u)
        dual_norm = (self.partition.norms(u) / self._group_weights).max()
        return 1.0 if dual_norm <= 1 - 1e-14 else (1 - 1e-14) / dual_norm

    def restricted(self, columns: Array) -> Penalty:
        """For columns that make up whole groups."""
        return GroupLasso(self.partition.codes[columns], self.l1_ratio)
