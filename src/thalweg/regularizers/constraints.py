"""Sets that the coefficients must lie in. Each applies to every row of `coef_`, in the user's units."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.parameters import Parameters


class Budget(NamedTuple):
    """‖w‖ ≤ radius in the 1-norm or the 2-norm."""

    power: int
    radius: float
    spent: bool = False  # in full: the norm equals the radius


class Constraint(Parameters):
    """A closed convex set. Its methods take one output's coefficients, as a vector.

    A new set defines `prox`. That is called with `l1 = 0`, so it is the projection under a diagonal metric.
    The sets here are also `described`, by `bounds` on each coefficient and a `budget` that they share.
    """

    @property
    def described(self) -> bool:
        """Whether `bounds` and `budget` are the whole set, and `prox` and `conjugate` take in a penalty."""
        return type(self).prox.__module__ == __name__

    @property
    def budget(self) -> Budget | None:
        return None

    def prox(self, v: Array, metric: Array, l1: float) -> Array:
        """argmin over w in the set of l1 ‖w‖₁ + ½ Σ metric (w − v)²."""
        raise NotImplementedError(f"{type(self).__name__} must define prox(v, metric, l1).")

    def conjugate(self, u: Array, l1: float, l2: float) -> float:
        """sup over w in the set of u·w − l1 ‖w‖₁ − l2/2 ‖w‖², never understated."""
        raise NotImplementedError

    def bounds(self) -> tuple[Array, Array]:
        return np.array(-np.inf), np.array(np.inf)

    def check(self, n_features: int) -> None:
        """Raise ValueError if the set is empty or does not suit this many features."""

    def restricted(self, columns: Array) -> "Constraint":
        """The set that is left when all other coefficients are 0."""
        return self


def require_described(constraint: Constraint | None, who: str) -> None:
    """For methods that see a set only by its bounds and its budget."""
    if constraint is not None and not constraint.described:
        raise ValueError(
            f"{who} takes only Thalweg's own constraints, not {constraint!r}. "
            'LinearClassifier and LinearRegressor take any, with solver="auto".'
        )


def soft_threshold(v: Array, threshold: Array | float) -> Array:
    return v - np.minimum(np.maximum(v, -threshold), threshold)


def _level(u: Array, metric: Array | float, total: float) -> float:
    """The λ at which Σ max(u − λ, 0)/metric equals `total`."""
    order = np.argsort(-u)
    rates = np.broadcast_to(1.0 / metric, u.shape)[order]
    return float(((np.cumsum(u[order] * rates) - total) / np.cumsum(rates)).max())


def _fill(u: Array, metric: Array, total: float) -> Array:
    """max(u − λ, 0)/metric, summing to `total`."""
    excess = u - _level(u, metric, total)
    free = (excess > 0) | (u == u.max())
    w = free * excess / metric
    # A small metric magnifies the rounding of λ; a second step on the small remainder takes that out.
    w = np.maximum(w + (total - w.sum()) * (free / metric) / (free / metric).sum(), 0.0)
    return w * (total / w.sum())


def _conjugate_on_simplex(u: Array, l2: float, total: float, lowest: float) -> float:
    """sup of u·w − l2/2 ‖w‖² over w ≥ 0 with Σw = total, by its dual, which any λ ≥ `lowest` bounds."""
    if l2 == 0:
        return total * max(float(u.max()), lowest)
    level = max(_level(u, l2, total), lowest)
    return total * level + float((np.maximum(u - level, 0.0) ** 2).sum()) / (2 * l2)


class Box(Constraint):
    """lower ≤ w ≤ upper. Each bound is a number or one number per feature, and may be infinite."""

    def __init__(self, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> None:
        self.lower = lower
        self.upper = upper

    def bounds(self) -> tuple[Array, Array]:
        return np.asarray(self.lower, dtype=np.float64), np.asarray(self.upper, dtype=np.float64)

    def check(self, n_features: int) -> None:
        lower, upper = self.bounds()
        for name, bound in ("lower", lower), ("upper", upper):
            if bound.shape not in ((), (n_features,)):
                raise ValueError(
                    f"Box's {name} has shape {bound.shape}, but there are {n_features} features."
                )
        if not np.all((lower <= upper) & (lower < np.inf) & (upper > -np.inf)):
            raise ValueError("The Box is empty: it needs lower ≤ upper, with ±inf (not NaN) for no bound.")

    def restricted(self, columns: Array) -> Constraint:
        return Box(*(bound[columns] if bound.ndim else bound for bound in self.bounds()))

    def prox(self, v: Array, metric: Array, l1: Any) -> Array:
        return np.clip(soft_threshold(v, l1 / metric), *self.bounds())

    def conjugate(self, u: Array, l1: Any, l2: Any) -> float:
        """Here `l1` and `l2` may differ from feature to feature."""
        pull = soft_threshold(u, l1)
        unopposed = np.where(pull == 0, 0.0, np.copysign(np.inf, pull))
        best = np.clip(np.divide(pull, l2, out=unopposed, where=l2 > 0), *self.bounds())
        if not np.isfinite(best).all():
            return np.inf
        return float(best @ (u - l1 * np.sign(best) - 0.5 * l2 * best))


class NonNegative(Box):
    """w ≥ 0"""

    lower, upper = 0.0, np.inf

    def __init__(self) -> None:
        pass


class _Round(Constraint):
    _power: ClassVar[int]

    def __init__(self, radius: float = 1.0) -> None:
        self.radius = radius

    @property
    def budget(self) -> Budget:
        return Budget(self._power, self.radius)

    def check(self, n_features: int) -> None:
        if not 0 < self.radius < np.inf:
            raise ValueError(f"{type(self).__name__}'s radius must be positive, not {self.radius}.")


class Ball(_Round):
    """‖w‖₂ ≤ radius"""

    _power = 2

    def prox(self, v: Array, metric: Array, l1: float) -> Array:
        w = soft_threshold(v, l1 / metric)
        pull, multiplier = metric * w, 0.0
        # 1/‖w(λ)‖ is concave and nearly linear, so Newton's method climbs to the root from below.
        for _ in range(100):
            excess = (norm := np.linalg.norm(w)) / self.radius - 1
            if excess <= 4 * EPSILON:
                break
            multiplier += excess / ((w / norm) ** 2 / (metric + multiplier)).sum()
            w = pull / (metric + multiplier)
        return w / max(1 + excess, 1.0)

    def conjugate(self, u: Array, l1: float, l2: float) -> float:
        pull = float(np.linalg.norm(soft_threshold(u, l1)))
        length = min(self.radius, pull / l2) if l2 else self.radius
        return length * (pull - 0.5 * l2 * length)


class L1Ball(_Round):
    """‖w‖₁ ≤ radius"""

    _power = 1

    def prox(self, v: Array, metric: Array, l1: float) -> Array:
        w = soft_threshold(v, l1 / metric)
        return (
            w
            if np.abs(w).sum() <= self.radius
            else np.sign(v) * _fill(metric * np.abs(v), metric, self.radius)
        )

    def conjugate(self, u: Array, l1: float, l2: float) -> float:
        return _conjugate_on_simplex(np.abs(u) - l1, l2, self.radius, lowest=0.0)


class Simplex(Constraint):
    """w ≥ 0 and Σw = 1"""

    @property
    def budget(self) -> Budget:
        return Budget(1, 1.0, spent=True)

    def bounds(self) -> tuple[Array, Array]:
        return np.array(0.0), np.array(np.inf)

    def prox(self, v: Array, metric: Array, l1: float) -> Array:
        return _fill(metric * v, metric, 1.0)

    def conjugate(self, u: Array, l1: float, l2: float) -> float:
        return _conjugate_on_simplex(u, l2, 1.0, lowest=-np.inf) - l1
