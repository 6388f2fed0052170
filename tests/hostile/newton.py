"""A plain Newton solver for well-conditioned problems that are too large for CVXPY to solve quickly.

A kink is a sum of absolute values. Each |t| is rounded to √(t² + μ²), and μ falls tenfold at a time. Its
slope is kept as an unknown of its own, as in a primal-dual method, so that a few steps follow each fall.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import reference
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, softmax

MOST_FACTORED = 1200  # unknowns; more are left to conjugate gradients


class NoOptimumError(Exception):
    """The reference solver failed, so the fit cannot be checked."""


def _derivatives(kind, y, z):
    """Each row's slopes (rows, outputs) and curvatures (rows, outputs, outputs), for a smooth loss."""
    if kind == "softmax":
        chances, identity = softmax(z, axis=1), np.eye(z.shape[1])
        return chances - identity[y], chances[:, :, None] * (identity - chances[:, None, :])
    residual, sign = z - y[:, None], 2.0 * y[:, None] - 1
    match kind:
        case "squared":
            slope, curvature = residual, np.ones_like(z)
        case "huber":
            slope, curvature = residual.clip(-1, 1), 1.0 * (np.abs(residual) <= 1)
        case "poisson":
            slope, curvature = np.exp(z) - y[:, None], np.exp(z)
        case "logistic":
            slope, curvature = -sign * expit(-sign * z), expit(z) * expit(-z)
        case "squared_hinge":
            slope, curvature = -2 * sign * np.maximum(1 - sign * z, 0), 2.0 * (sign * z < 1)
    return slope, curvature[:, :, None]


def _kinks(kind, y):
    """Up to a constant, the loss is `tilt` × z plus the sum of `size` × |z − corner| over the corners."""
    y = y[:, None]
    match kind:
        case "absolute":
            return 0.0, 1.0, np.array([y])
        case "epsilon_insensitive":
            return 0.0, 0.5, np.array([y - 0.1, y + 0.1])
        case "hinge":
            return 0.5 - y, 0.5, np.array([2.0 * y - 1])


class _RoundedAbsolute:
    def __init__(self):
        self.slope = 0.0

    def derivatives(self, t, width):
        self.rounded = np.hypot(t, width)
        self.exact_slope = t / self.rounded
        self.curvature = (1 - self.slope * self.exact_slope) / self.rounded + width**2 / self.rounded**3 / 100
        return self.exact_slope, self.curvature

    def follow(self, change):
        self.slope = np.clip(self.exact_slope + self.curvature * change, -1, 1)


def _gram(A, weights):
    product = A.T @ (A * weights[:, None])
    return product.toarray() if scipy.sparse.issparse(product) else product


@dataclass
class Program:
    """Over v, minimise the mean loss of `features @ v` plus the penalty on `to_coefficients @ v`."""

    kind: str
    features: Any
    y: np.ndarray
    to_coefficients: Any
    l1: float
    l2: float

    @property
    def shape(self):
        return self.features.shape[1], self.y.max() + 1 if self.kind == "softmax" else 1

    def minimiser(self):
        v, kinks = np.zeros(self.shape), (_RoundedAbsolute(), _RoundedAbsolute())
        widths = 10.0 ** np.arange(np.log10(self.y.std()).round(), -9, -1)
        *rough, last = widths if self.l1 or self.kind in reference.KINKED else [1.0]
        for width in rough:
            v = self._descend(v, width, kinks, accuracy=1e-3 * width)
        return self._descend(v, last, kinks, accuracy=1e-11)

    def covariance(self, v):
        """Of the minimiser `v`, for a smooth loss with one output and no L1 term."""
        slopes, curvatures = _derivatives(self.kind, self.y, self.features @ v)
        dispersion = 1.0 if self.kind in ("logistic", "poisson") else (slopes**2).sum() / curvatures.sum()
        hessian = self._hessian(curvatures, np.full((self.to_coefficients.shape[0], 1), self.l2))
        return dispersion / len(self.y) * _solve(hessian, np.eye(len(v)))

    def _value(self, v, width):
        z, w = self.features @ v, self.to_coefficients @ v
        penalty = self.l1 * np.hypot(w, width).sum() + self.l2 / 2 * (w**2).sum()
        if self.kind not in reference.KINKED:
            with np.errstate(over="ignore"):
                return reference.losses(self.kind, self.y, z).mean() + penalty
        tilt, size, corners = _kinks(self.kind, self.y)
        return np.mean(tilt * z + size * np.hypot(z - corners, width).sum(axis=0)) + penalty

    def _descend(self, v, width, kinks, accuracy):
        (in_loss, in_penalty), F, T = kinks, self.features, self.to_coefficients
        for _ in range(100):
            z, w = F @ v, T @ v
            if self.kind in reference.KINKED:
                tilt, size, corners = _kinks(self.kind, self.y)
                slopes, curvatures = (size * d.sum(axis=0) for d in in_loss.derivatives(z - corners, width))
                slopes, curvatures = slopes + tilt, curvatures[:, :, None]
            else:
                slopes, curvatures = _derivatives(self.kind, self.y, z)
            signs, bends = in_penalty.derivatives(w, width)
            gradient = F.T @ slopes / len(z) + T.T @ (self.l1 * signs + self.l2 * w)
            step = -self._direction(gradient, curvatures, self.l1 * bends + self.l2)
            value, decrement = self._value(v, width), -(gradient * step).sum()
            if decrement <= accuracy * abs(value):
                return v + step if self._value(v + step, width) <= value + accuracy * abs(value) else v
            in_penalty.follow(T @ step)
            if self.kind in reference.KINKED:
                in_loss.follow(F @ step)
            length = 1.0
            while self._value(v + length * step, width) > value - 1e-4 * length * decrement:
                length /= 2
            v = v + length * step
        raise NoOptimumError(f"Newton's decrement is still {decrement:.1e} at an objective of {value:.1e}")

    def _hessian(self, curvatures, bends):
        """The unknowns are ordered by output."""
        outputs = range(self.shape[1])
        blocks = [[_gram(self.features, curvatures[:, j, k]) for k in outputs] for j in outputs]
        penalty = scipy.linalg.block_diag(*(_gram(self.to_coefficients, column) for column in bends.T))
        return np.block(blocks) / len(self.y) + penalty

    def _direction(self, gradient, curvatures, bends):
        if gradient.size <= MOST_FACTORED:
            flat = _solve(self._hessian(curvatures, bends), gradient.T.reshape(-1, 1))
            return flat.reshape(self.shape[::-1]).T
        F, T, square = self.features, self.to_coefficients, (gradient.size, gradient.size)

        def product(flat):
            v = flat.reshape(gradient.shape)
            return (
                F.T @ np.einsum("ijk,ik->ij", curvatures, F @ v) / len(self.y) + T.T @ (bends * (T @ v))
            ).ravel()

        diagonal = (F**2).T @ np.einsum("ijj->ij", curvatures) / len(self.y) + (T**2).T @ bends
        scaling = scipy.sparse.diags_array(1 / diagonal.ravel())
        flat, _ = cg(
            LinearOperator(square, product, dtype=float), gradient.ravel(), rtol=1e-3, maxiter=500, M=scaling
        )
        return flat.reshape(gradient.shape)


def _solve(hessian, right):
    """The shift settles directions in which the objective is flat, such as softmax's common intercept."""
    scale = np.sqrt(hessian.diagonal() + 1e-30)[:, None]
    factor = scipy.linalg.cho_factor(hessian / scale / scale.T + 1e-12 * np.eye(len(scale)))
    return scipy.linalg.cho_solve(factor, right / scale) / scale
