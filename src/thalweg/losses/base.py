"""What every loss provides. Losses are formulas in the score `z`; they never see the features."""

from typing import ClassVar, TypeAlias

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.parameters import Parameters
from thalweg.losses.links import IDENTITY_LINK, Link

Interval: TypeAlias = tuple[Array | float, Array | float]  # its ends: for each row, or one for all


class Loss(Parameters):
    """A convex function of the score `z`, bounded below.

    A new loss defines `value`, `slope` and `conjugate`; `curvature` unless it is piecewise linear;
    `slope_range` if its slopes are bounded; and `prox`, with `smooth = False`, if it has a kink. Write them
    with NumPy ufuncs and no branches: the same code then runs on arrays, on a GPU and, compiled, on scalars.
    A `link` says what a regressor predicts. In classification `y` is −1 or +1.
    """

    link: ClassVar[Link] = IDENTITY_LINK  # between the score and the mean, or a classifier's probability
    smooth: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False  # constant curvature: one linear solve is exact
    steep: ClassVar[bool] = False  # grows so fast with the residual that fits start from least squares
    grows_linearly: ClassVar[bool] = False  # in the residual; the default alpha is then in the target's units
    of_residual: ClassVar[bool] = False  # depends on z − y alone, so the target may be shifted
    attains_minimum: ClassVar[bool] = True  # if not, an unpenalised fit may have no minimiser
    coupled: ClassVar[bool] = False  # one value for a whole row of scores

    def value(self, y: Array, z: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define value(y, z).")

    def slope(self, y: Array, z: Array) -> Array:
        """The derivative in `z`; at a kink, any subgradient."""
        raise NotImplementedError(f"{type(self).__name__} must define slope(y, z).")

    def curvature(self, y: Array, z: Array) -> Array:
        """The second derivative in `z`, away from kinks."""
        return 0.0 * z

    def conjugate(self, y: Array, slope: Array) -> Array:
        """The Fenchel conjugate, sup over z of slope·z − value(y, z); only on the closed `slope_range`."""
        raise NotImplementedError(f"{type(self).__name__} must define conjugate(y, slope).")

    def slope_range(self, y: Array) -> Interval:
        """The lowest and highest slope, which bound the conjugate's domain."""
        return -np.inf, np.inf

    def prox(self, y: Array, z: Array, step: Array | float) -> Array:
        """The proximal operator, argmin over u of step·value(y, u) + (u − z)²/2.

        Where that is a kink, it must return the kink exactly, as `clip` does.
        """
        raise NotImplementedError(f"{type(self).__name__} has a kink, so it must define prox(y, z, step).")

    def constant_score(self, mean: Array) -> Array:
        """A good score for all rows, given the mean of `y`. Fits start from it."""
        return self.link.score(mean)

    def log_probability(self, y: Array, z: Array) -> Array:
        """log P(y | z). It gives a classifier `predict_proba`; logistic loss has that from the softmax."""
        raise NotImplementedError(f"{type(self).__name__} gives no probabilities.")

    def check(self, y: Array) -> None:
        """Raise ValueError if the parameters or the targets are out of range."""

    # The rest serves the solvers, on (rows, outputs) arrays. Only a coupled loss redefines it all.

    @property
    def has_prox(self) -> bool:
        return type(self).prox is not Loss.prox

    @property
    def has_log_probability(self) -> bool:
        return type(self).log_probability is not Loss.log_probability

    @property
    def absorbs_offset(self) -> bool:
        """Whether to add an offset to the scores is the same as to take it from the targets."""
        return self.of_residual or self.quadratic

    @property
    def constant_curvature(self) -> float:
        """The second derivative of a `quadratic` loss, which is the same everywhere."""
        return float(self.curvature(np.array(1.0), np.array(0.0)))

    @property
    def is_piecewise(self) -> bool:
        """Whether the curvature jumps, as in the piecewise losses, which are those with a prox."""
        return self.has_prox

    def expand(self, y: Array, z: Array) -> tuple[Array, Array, Array]:
        """The second-order Taylor expansion: value, slope and curvature, which may share work."""
        return self.value(y, z), self.slope(y, z), self.curvature(y, z)

    def along(
        self, y: Array, z: Array, change: Array, weights: Array, step: float
    ) -> tuple[tuple[Array, Array, Array], tuple[Array, Array, Array]]:
        """Scores, slopes and curvature at z + step·change; the mean loss and its derivatives in `step`."""
        z = z + (change if step == 1 else step * change)
        values, slopes, curvature = self.expand(y, z)
        weighted = (change * weights).ravel("F")
        first = slopes.ravel("F").dot(weighted)
        second = self.hessian_times(curvature, change).ravel("F").dot(weighted)
        return (z, slopes, curvature), (weights[:, 0].dot(values).sum(), first, second)

    def hessian_times(self, curvature: Array, change: Array) -> Array:
        """Each row's Hessian in its scores, times a change in them."""
        return curvature * change

    def hessian_diagonal(self, curvature: Array) -> Array:
        """The diagonal of each row's Hessian."""
        return curvature

    def intercept_hessian(self, curvature: Array, weights: Array) -> Array:
        """The Hessian in the intercepts."""
        return np.diag(weights[:, 0] @ curvature)

    def hessian_root(self, curvature: Array) -> Array:
        """For each row a square matrix A whose AᵀA is its Hessian."""
        return np.sqrt(curvature)[:, :, None]

    def project_slopes(self, y: Array, slopes: Array) -> Array:
        """The projection onto the conjugate's domain, or a point near it."""
        return clip(slopes, *self.slope_range(y))

    def imbalance(self, y: Array, slopes: Array, weights: Array) -> Array:
        """The sums over rows that `balance` needs."""
        return np.vstack([weights.T @ np.maximum(slopes, 0.0), -(weights.T @ np.minimum(slopes, 0.0))])

    def balance(self, y: Array, slopes: Array, imbalance: Array) -> Array:
        """Slopes whose weighted sum is 0, which is the dual constraint that a free intercept adds.

        Those of the heavier sign shrink towards 0, so they stay in the conjugate's domain.
        """
        keep = imbalance.min(axis=0) / (imbalance + (imbalance == 0))
        return np.maximum(slopes, 0.0) * keep[0] + np.minimum(slopes, 0.0) * keep[1]

    def recession(self, y: Array, change: Array) -> Array:
        """Positive where the recession function is: moving the scores along `change` raises the loss."""
        lower, upper = self.slope_range(y)
        return np.maximum(change * (upper > 0), -change * (lower < 0))


def clip(x: Array | float, lower: Array | float, upper: Array | float) -> Array:
    """`np.clip` for arrays and compiled scalars alike."""
    return np.minimum(np.maximum(x, lower), upper)


def x_log_x(x: Array) -> Array:
    """x log x, which is 0 at 0."""
    return x * np.log(np.maximum(x, 1e-300))


def require(holds: Array | bool, message: str) -> None:
    if not np.all(holds):
        raise ValueError(message)
