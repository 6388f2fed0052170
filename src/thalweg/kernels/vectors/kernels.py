"""Kernels on rows of numbers: arrays, data frames, lists of lists and SciPy's sparse matrices."""

import copy
import math
from typing import Any, Self

from thalweg._runtime.arrays import Array
from thalweg.kernels import rows
from thalweg.kernels.base import Domain, Kernel, check_integer, is_number, named
from thalweg.kernels.points import Points
from thalweg.kernels.vectors.coordinates import Coordinates, CoordinateSystem
from thalweg.kernels.vectors.distances import DistancePoints
from thalweg.kernels.vectors.powers import LinearPoints, PolynomialPoints, SigmoidPoints


def _uncentred(X: Array, gamma: float) -> Coordinates:
    return Coordinates(X, CoordinateSystem.around(X, math.sqrt(gamma), centred=False))


def _check_coef0(coef0: Any) -> None:
    if not is_number(coef0):
        raise ValueError(f"coef0 must be a finite number, not {coef0!r}.")


@named
class Linear(Kernel):
    """x·y. A model with this kernel is fitted by the linear solvers.

    >>> Linear()([[1, 2], [3, 4]])
    array([[ 5., 11.],
           [11., 25.]])
    """

    domain: Domain = "vectors"
    definite = True

    def points(self, objects: Any) -> Points:
        return LinearPoints(_uncentred(rows.as_rows(objects), 1.0))


class _WithGamma(Kernel):
    domain: Domain = "vectors"
    gamma: Any

    def fitted(self, objects: Any, weights: Array) -> Self:
        kernel = copy.copy(self)
        kernel.gamma = self._gamma(objects, weights)
        return kernel

    def _gamma(self, objects: Any, weights: Array) -> float:
        if is_number(self.gamma) and self.gamma >= 0:
            return float(self.gamma)
        if not (isinstance(self.gamma, str) and self.gamma in ("scale", "auto")):
            raise ValueError(f"gamma must be 'scale', 'auto' or a number of 0 or more, not {self.gamma!r}.")
        X = rows.as_rows(objects)
        if self.gamma == "auto":
            return 1 / X.shape[1]
        spread = X.shape[1] * rows.variance(X, weights)
        if not math.isfinite(spread):
            raise rows.bad_values(X)
        if 0 < spread < 1e-300:
            raise ValueError("X varies too little for gamma='scale', which would overflow. Rescale it.")
        return 1 / spread if spread > 0 else 1.0


@named
class Gaussian(_WithGamma):
    """exp(−gamma ‖x − y‖²)

    `gamma` is a number of 0 or more, `"auto"` for 1 / columns, or `"scale"` for 1 / (columns × the variance
    of all entries), which is weighted like the rows and fixed at fit.

    >>> Gaussian(gamma=1)([[1e9], [1e9 + 1]]).round(4)
    array([[1.    , 0.3679],
           [0.3679, 1.    ]])
    """

    definite = True

    def __init__(self, gamma: float | str = "scale") -> None:
        self.gamma = gamma

    def points(self, objects: Any) -> Points:
        return DistancePoints.of(rows.compact(rows.as_rows(objects)), self.gamma, manhattan=False)


@named
class Laplacian(_WithGamma):
    """exp(−gamma ‖x − y‖₁), with `gamma` as in `Gaussian`.

    >>> Laplacian(gamma=0.5)([[0, 0]], [[1, -1]]).round(4)
    array([[0.3679]])
    """

    definite = True

    def __init__(self, gamma: float | str = "scale") -> None:
        self.gamma = gamma

    def points(self, objects: Any) -> Points:
        return DistancePoints.of(rows.compact(rows.as_rows(objects)), self.gamma, manhattan=True)


@named
class Polynomial(_WithGamma):
    """(gamma x·y + coef0)^degree, with `gamma` as in `Gaussian`. A negative `coef0` can make it indefinite.

    >>> Polynomial(degree=2, gamma=1)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    def __init__(self, degree: int = 3, gamma: float | str = "scale", coef0: float = 1) -> None:
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0

    @property
    def definite(self) -> bool:
        return is_number(self.coef0) and self.coef0 >= 0

    def fitted(self, objects: Any, weights: Array) -> Self:
        check_integer("degree", self.degree, 0)
        _check_coef0(self.coef0)
        return super().fitted(objects, weights)

    def points(self, objects: Any) -> Points:
        X = rows.compact(rows.as_rows(objects))
        if self.degree == 0:
            return PolynomialPoints(_uncentred(X, 0.0), shift=1.0)
        return PolynomialPoints(_uncentred(X, self.gamma), shift=float(self.coef0), degree=int(self.degree))


@named
class Sigmoid(_WithGamma):
    """tanh(gamma x·y + coef0), with `gamma` as in `Gaussian`. It is seldom positive semi-definite."""

    def __init__(self, gamma: float | str = "scale", coef0: float = 0) -> None:
        self.gamma = gamma
        self.coef0 = coef0

    def fitted(self, objects: Any, weights: Array) -> Self:
        _check_coef0(self.coef0)
        return super().fitted(objects, weights)

    def points(self, objects: Any) -> Points:
        return SigmoidPoints(
            _uncentred(rows.compact(rows.as_rows(objects)), self.gamma), shift=float(self.coef0)
        )
