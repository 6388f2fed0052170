"""Losses for two classes, in the margin m = y z with y = ±1."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.base import Interval, Loss, clip, require, x_log_x
from thalweg.losses.links import LOGIT_LINK, Link

__all__ = ["Exponential", "Hinge", "Logistic", "SquaredHinge", "SquaredMargin"]


class _OfProbability(Loss):
    """A loss that is least at the score that `link` gives to the probability of y = +1."""

    attains_minimum = False

    def constant_score(self, mean: Array) -> Array:
        return self.link.score(clip((1.0 + mean) / 2, 1e-15, 1.0 - 1e-15))


def _margin_slopes(y: Array, size: float) -> Interval:
    """The range of a loss that falls with the margin: slopes from 0 to −y·size."""
    return np.minimum(-y * size, 0.0), np.maximum(-y * size, 0.0)


def _logistic(y: Array, z: Array) -> tuple[Array, Array, Array]:
    """Value, slope and curvature from one exponential, which cannot overflow."""
    margin = y * z
    decay = np.exp(-np.abs(margin))
    total = 1.0 + decay
    inverse = 1.0 / total
    log1p = np.log(total) + (decay - (total - 1.0)) * inverse  # as accurate as np.log1p, in half its time
    return (
        log1p - np.minimum(margin, 0.0),
        -y * inverse * np.maximum(decay, margin < 0.0),
        decay * inverse * inverse,
    )


class Logistic(_OfProbability):
    """log(1 + e⁻ᵐ); with three or more classes, softmax."""

    link = LOGIT_LINK

    def expand(self, y: Array, z: Array) -> tuple[Array, Array, Array]:
        return _logistic(y, z)

    def value(self, y: Array, z: Array) -> Array:
        return _logistic(y, z)[0]

    def slope(self, y: Array, z: Array) -> Array:
        return _logistic(y, z)[1]

    def curvature(self, y: Array, z: Array) -> Array:
        return _logistic(y, z)[2]

    def conjugate(self, y: Array, slope: Array) -> Array:
        return x_log_x(-y * slope) + x_log_x(1.0 + y * slope)

    def slope_range(self, y: Array) -> Interval:
        return _margin_slopes(y, 1.0)


class Exponential(_OfProbability):
    """e⁻ᵐ, as in boosting. Its scores are half the log odds."""

    link = Link(score=lambda p: LOGIT_LINK.score(p) / 2, mean=lambda z: LOGIT_LINK.mean(2 * z))

    def value(self, y: Array, z: Array) -> Array:
        return np.exp(-y * z)

    def slope(self, y: Array, z: Array) -> Array:
        return -y * np.exp(-y * z)

    curvature = value

    def conjugate(self, y: Array, slope: Array) -> Array:
        return x_log_x(-y * slope) + y * slope

    def slope_range(self, y: Array) -> Interval:
        return _margin_slopes(y, np.inf)


class SquaredMargin(Loss):
    """(1 − m)², which a classifier calls "squared"."""

    quadratic = True

    def value(self, y: Array, z: Array) -> Array:
        return (z - y) ** 2

    def slope(self, y: Array, z: Array) -> Array:
        return 2.0 * (z - y)

    def curvature(self, y: Array, z: Array) -> Array:
        return 0.0 * z + 2.0

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * (y + 0.25 * slope)


class SquaredHinge(Loss):
    """max(0, 1 − m)²"""

    def value(self, y: Array, z: Array) -> Array:
        return np.maximum(1.0 - y * z, 0.0) ** 2

    def slope(self, y: Array, z: Array) -> Array:
        return -2.0 * y * np.maximum(1.0 - y * z, 0.0)

    def curvature(self, y: Array, z: Array) -> Array:
        return 2.0 * (y * z <= 1.0)

    conjugate = SquaredMargin.conjugate

    def slope_range(self, y: Array) -> Interval:
        return _margin_slopes(y, np.inf)

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        return z + y * np.maximum(1.0 - y * z, 0.0) * (step / (0.5 + step))


class Hinge(Loss):
    """max(0, margin − m), the support vector machine's loss."""

    smooth = False

    def __init__(self, margin: float = 1.0) -> None:
        self.margin = margin

    def check(self, y: Array) -> None:
        require(0 <= self.margin < np.inf, f"The hinge's margin must be 0 or more, not {self.margin}.")

    def value(self, y: Array, z: Array) -> Array:
        return np.maximum(self.margin - y * z, 0.0)

    def slope(self, y: Array, z: Array) -> Array:
        return -y * (y * z <= self.margin)

    def conjugate(self, y: Array, slope: Array) -> Array:
        return self.margin * y * slope

    def slope_range(self, y: Array) -> Interval:
        return _margin_slopes(y, 1.0)

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        return y * clip(self.margin, y * z, y * z + step)

    def constant_score(self, mean: Array) -> Array:
        return self.margin * mean
