"""A user's function as an oracle on flat vectors: counted, checked, and with any missing derivatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from thalweg._runtime.arrays import Array
from thalweg.objectives.differences import CENTRAL, FORWARD, differences, sizes
from thalweg.objectives.smooth import Point
from thalweg.regularizers import Regularizer
from thalweg.regularizers.constraints import Box, Constraint, require_described

_FAR = 1e30  # times the start's size: a function that still falls out there is taken to fall for ever
_LEVELLED = 1e-9  # unless a step there gains less than this share of the whole fall
_DEEP = -1e250  # the same for its value, just short of overflow
_DOMAIN_ERRORS = ("math domain error", "expected a ")  # how the math module words them, before and from 3.14


class Unbounded(Exception):
    """The function falls for ever. The argument is the lowest point seen."""


def _real(result: Any, name: str) -> Array:
    array = np.asarray(result)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {result!r:.80}.")
    return array.astype(np.float64)  # a copy, since a caller may reuse its buffer


def _flat_constraint(constraint: Any, shape: tuple[int, ...]) -> Constraint | None:
    if not isinstance(constraint, Constraint | None):
        raise ValueError(f"constraint must come from thalweg.constraints, not {constraint!r}.")
    require_described(constraint, "minimize")
    if isinstance(constraint, Box):
        constraint = Box(
            *(bound.ravel() if bound.shape == shape != () else bound for bound in constraint.bounds())
        )
    if constraint is not None:
        constraint.check(math.prod(shape))
    return constraint


class UserFunction:
    """`sign` times f, on the constraint set. It is a `Landscape` in the plain Euclidean metric."""

    def __init__(
        self,
        f: Callable[..., Any],
        x0: Any,
        jac: Any = None,
        hess: Any = None,
        hessp: Any = None,
        constraint: Any = None,
        args: Any = (),
        sign: float = 1.0,
    ) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function, not {f!r:.80}.")
        if not (callable(jac) or isinstance(jac, bool | None)):
            raise TypeError(
                f"jac must be a function, True (f returns value and gradient) or None, not {jac!r:.80}."
            )
        if not (callable(hess) or hess is None):
            raise TypeError(f"hess must be a function or None, not {hess!r:.80}.")
        x0 = _real(x0, "x0")
        if not (x0.size and np.isfinite(x0).all()):
            raise ValueError("x0 must hold at least one number, and no NaN or infinity.")
        self.f, self.jac, self.hess, self.hessp, self.sign = f, jac, hess, hessp, sign
        self.args = args if isinstance(args, tuple) else (args,)
        self.shape, self.size, self.constraint = x0.shape, x0.size, _flat_constraint(constraint, x0.shape)
        self.bounds = (self.constraint or Box()).bounds()
        self.x0 = self.project(x0.ravel())
        self.nfev = self.njev = self.nhev = 0
        self.spacing = FORWARD  # of the differences that stand in for a missing gradient
        self.lowest, self.horizon = math.inf, _FAR * max(1.0, np.abs(self.x0).max())

    def shaped(self, x: Array) -> Array:
        """A copy in the shape of x0."""
        return x.reshape(self.shape).copy()[()]

    def project(self, x: Array) -> Array:
        if self.constraint is None:
            return x
        if self.constraint.budget is None:
            return x.clip(*self.bounds)
        return self.constraint.prox(x, np.ones(self.size), 0.0)

    def clipped(self, x: Array) -> Array:
        """For an x that only rounding keeps out of the set, where a projection could undo exact zeros."""
        if self.constraint is None:
            return x
        return Regularizer(constraint=self.constraint).clipped(np.append(x, 0.0)[:, None])[:-1, 0]

    def contains(self, x: Array) -> bool:
        return self.constraint is None or np.array_equal(self.project(x), x)

    def _vector(self, result: Any, name: str) -> Array:
        if (vector := _real(result, name).ravel()).size != self.size:
            raise ValueError(f"{name} must have as many entries as x0 ({self.size}), not {vector.size}.")
        return vector if self.sign > 0 else -vector

    def evaluate(self, x: Array) -> Point:
        """The value, which is infinite outside the domain; and the gradient if it came along."""
        self.nfev += 1
        gradient = None
        try:
            result = self.f(self.shaped(x), *self.args)
        except (ArithmeticError, ValueError) as error:
            outside = isinstance(error, ArithmeticError) or str(error).startswith(_DOMAIN_ERRORS)
            if x is self.x0 or not outside:  # at the start, the caller should see the error itself
                raise
            return Point(x, math.inf, None, [])
        if self.jac is True:
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("With jac=True, f must return a pair: its value and its gradient.")
            result, gradient = result[0], self._vector(result[1], "The gradient")
            self.njev += 1
        if not isinstance(result, float):
            if isinstance(result, tuple) or np.size(result) != 1:
                raise ValueError(f"f must return one number (or a pair, with jac=True), not {result!r:.80}.")
            result = _real(result, "The values of f").item()
        return Point(x, math.inf if math.isnan(result) else self.sign * result, gradient, [])

    def at(self, w: Array) -> Point:
        """`evaluate` at a point of the set, where a value may show that there is no minimum."""
        point = self.evaluate(w)
        if self.lowest == math.inf:
            self.first = self.lowest = point.value
        elif point.value < self.lowest:
            far = np.abs(w).max() > self.horizon
            if far and self.lowest - point.value < _LEVELLED * (self.first - point.value):
                return Point(w, math.inf, None, [])  # it only nears a limit, as 1/x does
            if far or point.value < _DEEP:
                raise Unbounded(point)
            self.lowest = point.value
        return point

    def sloped(self, point: Point) -> Point:
        if point.known_gradient is not None or point.value == math.inf:
            return point
        self.njev += 1
        if callable(self.jac):
            gradient = self._vector(self.jac(self.shaped(point.w), *self.args), "The gradient")
        else:
            gradient = differences(
                lambda x: self.evaluate(x).value, point.w, point.value, self.spacing, self.bounds
            )
        return Point(point.w, point.value, gradient, [])

    def gradient(self, x: Array) -> Array:
        """NaN outside the domain."""
        point = Point(x, 0.0, None, []) if callable(self.jac) else self.evaluate(x)
        gradient = self.sloped(point).known_gradient
        return np.full(self.size, np.nan) if gradient is None else gradient

    def respaced(self, point: Point, spacing: float) -> Point:
        """The point again, with any differences taken this far apart from now on."""
        changed, self.spacing = spacing != self.spacing, spacing
        return self.sloped(point._replace(known_gradient=None)) if changed and not self.jac else point

    def hessian(self, point: Point) -> Array:
        """A dense symmetric matrix."""
        if self.hess or self.hessp:
            matrix = self.hessian_operator(point)
            matrix = matrix if isinstance(matrix, np.ndarray) else matrix @ np.eye(self.size)
        else:
            matrix = differences(
                self.gradient, point.w, point.gradient, self._outer_spacing, self.bounds, False
            )
        return (matrix + matrix.T) / 2

    @property
    def _outer_spacing(self) -> float:
        return FORWARD if self.jac else CENTRAL ** (2 / 3)  # the root of the gradient's relative error

    def hessian_operator(self, point: Point) -> Any:
        """The Hessian as it was given, or as products by differences: anything that has `@`."""
        x, square = point.w, (self.size, self.size)
        if self.hess:
            self.nhev += 1
            matrix = self.hess(self.shaped(x), *self.args)
            if not (scipy.sparse.issparse(matrix) or isinstance(matrix, LinearOperator)):
                matrix = _real(matrix, "The Hessian")
                matrix = matrix.reshape(square) if matrix.size == self.size**2 else matrix
            if matrix.shape != square:
                raise ValueError(f"The Hessian must have shape {square}, not {matrix.shape}.")
            return self.sign * matrix

        def times(v: Array) -> Array:
            if self.hessp:
                self.nhev += 1
                return self._vector(self.hessp(self.shaped(x), self.shaped(v), *self.args), "hessp's result")
            step = self._outer_spacing * max(1.0, np.abs(x).max()) / (np.abs(v).max() or 1.0)
            return (self.gradient(x + step * v.ravel()) - point.gradient) / step

        return LinearOperator(square, times, dtype=np.float64)

    def ahead(self, new: Point, old: Point, momentum: float) -> Point:
        """Within the set, since f need not be defined beyond it."""
        return self.sloped(self.at(self.project(new.w + momentum * (new.w - old.w))))

    def downhill(self, point: Point, size: float) -> Array:
        return self.project(point.w - size * point.gradient)

    def inner(self, a: Array, b: Array) -> float:
        return float(a @ b)

    def total(self, point: Point) -> float:
        return point.value

    def movable(self, point: Point) -> Array:
        """Which coordinates the gradient does not press against a bound."""
        return np.where(point.gradient > 0, point.w > self.bounds[0], point.w < self.bounds[1])

    def free_gradient(self, point: Point) -> Array:
        """The part of the gradient that the constraint does not hold back."""
        gradient = point.gradient
        if self.constraint is None or not (steepest := np.abs(gradient).max()) > 0:
            return gradient
        if (budget := self.constraint.budget) is None:
            return gradient * self.movable(point)
        size = min(1.0, 1e-3 * budget.radius / steepest)  # a long step would only measure the set
        return (point.w - self.downhill(point, size)) / size

    def steepness(self, point: Point) -> float:
        """The largest free partial derivative, times its coordinate's size where that is above 1."""
        return float(np.abs(self.free_gradient(point) * sizes(point.w)).max())

    def unit_step(self, point: Point) -> float:
        """A first step size that suits the point's own scale."""
        return float(sizes(point.w).max() / (np.abs(point.gradient).max() or 1.0) / math.sqrt(self.size))
