"""The logistic loss for three or more classes."""

import numpy as np

from thalweg._runtime.arrays import TINY, Array, namespace
from thalweg.losses.base import Loss, x_log_x
from thalweg.losses.links import LOGIT_LINK


def _row_sums(array: Array) -> Array:
    """A product is the fastest way to them, above all on a GPU."""
    return array @ namespace(array).ones((array.shape[1], 1))


def _slopes_from(y: Array, others: Array) -> Array:
    """p − y from the other classes' probabilities; subtracting from 1 would lose the small ones."""
    return others - y * _row_sums(others)


class Softmax(Loss):
    """log Σ exp(z) − z[class], with `y` one-hot and boolean.

    A row's Hessian is diag(p) − p pᵀ, so its probabilities p stand for its curvature.
    """

    link = LOGIT_LINK  # the difference of two scores is the log odds of their classes
    coupled = True
    attains_minimum = False

    def expand(self, y: Array, z: Array) -> tuple[Array, Array, Array]:
        z = z - z.max(axis=1, keepdims=True)
        probabilities = np.exp(z)
        total = _row_sums(probabilities)
        probabilities *= 1.0 / total
        return np.log(total) - _row_sums(z * y), _slopes_from(y, probabilities * ~y), probabilities

    def value(self, y: Array, z: Array) -> Array:
        return self.expand(y, z)[0]

    def slope(self, y: Array, z: Array) -> Array:
        return self.expand(y, z)[1]

    def curvature(self, y: Array, z: Array) -> Array:
        return self.expand(y, z)[2]

    def conjugate(self, y: Array, slope: Array) -> Array:
        return _row_sums(x_log_x(y + slope))

    def constant_score(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean()

    def hessian_times(self, curvature: Array, change: Array) -> Array:
        moved = curvature * change
        return moved - curvature * _row_sums(moved)

    def hessian_diagonal(self, curvature: Array) -> Array:
        return curvature * (1.0 - curvature)

    def intercept_hessian(self, curvature: Array, weights: Array) -> Array:
        pairs = (curvature * weights).T @ curvature
        pairs -= np.diag(np.diag(pairs))
        return np.diag(pairs.sum(axis=0)) - pairs

    def hessian_root(self, curvature: Array) -> Array:
        identity = namespace(curvature).eye(curvature.shape[1])
        return np.sqrt(curvature)[:, :, None] * (identity - curvature[:, None, :])

    def project_slopes(self, y: Array, slopes: Array) -> Array:
        others = np.maximum(slopes, 0.0) * ~y
        return _slopes_from(y, others / np.maximum(_row_sums(others), 1.0))

    def imbalance(self, y: Array, slopes: Array, weights: Array) -> Array:
        return np.vstack([weights.T @ slopes, weights.T @ (slopes + y)])

    def balance(self, y: Array, slopes: Array, imbalance: Array) -> Array:
        """Move probability within each row, from the classes that have too much to those that lack it."""
        excess, mass = imbalance
        taken = (slopes + y) * (np.maximum(excess, 0.0) / (mass + TINY))
        lacking = np.maximum(-excess, 0.0)
        return slopes - taken + _row_sums(taken) * (lacking / (lacking.sum() + TINY))

    def recession(self, y: Array, change: Array) -> Array:
        return change - _row_sums(change * y)
