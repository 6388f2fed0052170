"""Losses for numeric targets, in the residual r = z − y unless stated."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.base import Interval, Loss, clip, require, x_log_x
from thalweg.losses.links import LOG_LINK

__all__ = [
    "Absolute",
    "Cosh",
    "EpsilonInsensitive",
    "Huber",
    "Poisson",
    "Quantile",
    "Quartic",
    "Squared",
    "SquaredEpsilonInsensitive",
]


class Squared(Loss):
    """r²/2"""

    quadratic = of_residual = True

    def value(self, y: Array, z: Array) -> Array:
        return 0.5 * (z - y) ** 2

    def slope(self, y: Array, z: Array) -> Array:
        return z - y

    def curvature(self, y: Array, z: Array) -> Array:
        return 0.0 * z + 1.0

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * (y + 0.5 * slope)


class Quartic(Loss):
    """r⁴"""

    steep = of_residual = True

    def value(self, y: Array, z: Array) -> Array:
        return ((z - y) ** 2) ** 2

    def slope(self, y: Array, z: Array) -> Array:
        return 4.0 * (z - y) * (z - y) ** 2

    def curvature(self, y: Array, z: Array) -> Array:
        return 12.0 * (z - y) ** 2

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * (y + 0.75 * np.cbrt(0.25 * slope))


class Cosh(Loss):
    """eʳ + e⁻ʳ"""

    steep = of_residual = True

    def value(self, y: Array, z: Array) -> Array:
        return 2.0 * np.cosh(z - y)

    def slope(self, y: Array, z: Array) -> Array:
        return 2.0 * np.sinh(z - y)

    curvature = value

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * (y + np.arcsinh(0.5 * slope)) - np.hypot(2.0, slope)


class Huber(Loss):
    """r²/2 up to |r| = delta, then linear."""

    grows_linearly = of_residual = True

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = delta

    def check(self, y: Array) -> None:
        require(0 < self.delta < np.inf, f"Huber's delta must be positive, not {self.delta}.")

    def value(self, y: Array, z: Array) -> Array:
        size = np.abs(z - y)
        inner = np.minimum(size, self.delta)
        return inner * (size - 0.5 * inner)

    def slope(self, y: Array, z: Array) -> Array:
        return clip(z - y, -self.delta, self.delta)

    def curvature(self, y: Array, z: Array) -> Array:
        return 1.0 * (np.abs(z - y) <= self.delta)

    conjugate = Squared.conjugate

    def slope_range(self, y: Array) -> Interval:
        return -self.delta, self.delta

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        return z - step * clip((z - y) / (1.0 + step), -self.delta, self.delta)


class Poisson(Loss):
    """eᶻ − y z, for counts; it predicts eᶻ."""

    link = LOG_LINK
    attains_minimum = False

    def check(self, y: Array) -> None:
        require(y >= 0, "The Poisson loss needs a target that is never negative.")
        require(y.max() > 0, "The Poisson loss needs a target that is not all zero.")

    def value(self, y: Array, z: Array) -> Array:
        return np.exp(z) - y * z

    def slope(self, y: Array, z: Array) -> Array:
        return np.exp(z) - y

    def curvature(self, y: Array, z: Array) -> Array:
        return np.exp(z)

    def conjugate(self, y: Array, slope: Array) -> Array:
        return x_log_x(y + slope) - (y + slope)

    def slope_range(self, y: Array) -> Interval:
        return -y, np.inf


class _PiecewiseLinear(Loss):
    smooth = False
    grows_linearly = of_residual = True

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * y

    def slope_range(self, y: Array) -> Interval:
        return -1.0, 1.0


class Absolute(_PiecewiseLinear):
    """|r|"""

    def value(self, y: Array, z: Array) -> Array:
        return np.abs(z - y)

    def slope(self, y: Array, z: Array) -> Array:
        return np.sign(z - y)

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        return clip(y, z - step, z + step)


class Quantile(_PiecewiseLinear):
    """The pinball loss max((1 − tau) r, −tau r), whose minimiser is the tau-quantile."""

    def __init__(self, tau: float = 0.5) -> None:
        self.tau = tau

    def check(self, y: Array) -> None:
        require(0 < self.tau < 1, f"The quantile must lie strictly between 0 and 1, not {self.tau}.")

    def value(self, y: Array, z: Array) -> Array:
        return np.maximum((1.0 - self.tau) * (z - y), self.tau * (y - z))

    def slope(self, y: Array, z: Array) -> Array:
        return (1.0 - self.tau) * (z > y) - self.tau * (z < y)

    def slope_range(self, y: Array) -> Interval:
        return -self.tau, 1.0 - self.tau

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        return clip(y, z - step * (1.0 - self.tau), z + step * self.tau)


class _Tube(Loss):
    """A loss that is 0 within a tube of radius `epsilon` around the target."""

    of_residual = True

    def __init__(self, epsilon: float = 0.1) -> None:
        self.epsilon = epsilon

    def check(self, y: Array) -> None:
        require(0 <= self.epsilon < np.inf, f"epsilon must be 0 or more, not {self.epsilon}.")


def _soft_threshold(residual: Array, epsilon: float) -> Array:
    return residual - clip(residual, -epsilon, epsilon)


class EpsilonInsensitive(_Tube, _PiecewiseLinear):
    """max(|r| − epsilon, 0), as in support vector regression."""

    def value(self, y: Array, z: Array) -> Array:
        return np.abs(_soft_threshold(z - y, self.epsilon))

    def slope(self, y: Array, z: Array) -> Array:
        return np.sign(_soft_threshold(z - y, self.epsilon))

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * y + self.epsilon * np.abs(slope)

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        return clip(clip(z, y - self.epsilon, y + self.epsilon), z - step, z + step)


class SquaredEpsilonInsensitive(_Tube):
    """max(|r| − epsilon, 0)²"""

    def value(self, y: Array, z: Array) -> Array:
        return _soft_threshold(z - y, self.epsilon) ** 2

    def slope(self, y: Array, z: Array) -> Array:
        return 2.0 * _soft_threshold(z - y, self.epsilon)

    def curvature(self, y: Array, z: Array) -> Array:
        return 2.0 * (np.abs(z - y) >= self.epsilon)

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * (y + 0.25 * slope) + self.epsilon * np.abs(slope)

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        return z - _soft_threshold(z - y, self.epsilon) * (step / (0.5 + step))
