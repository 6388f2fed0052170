"""Models of a function's curvature. Each gives the move to its own minimum within the set."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np
from scipy.linalg import lapack

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.caching import cached_property
from thalweg.linalg.conjugate_gradients import conjugate_gradients
from thalweg.linalg.submatrices import Submatrices
from thalweg.objectives.function import UserFunction
from thalweg.objectives.smooth import Point
from thalweg.regularizers import Regularizer
from thalweg.solvers.newton.lbfgs import two_loops
from thalweg.solvers.proximal.active_set import ActiveSet
from thalweg.solvers.proximal.models import EXACT_ROUNDS

_MOST_DENSE = 100  # variables, up to which a whole matrix is worth learning from gradients
_MOST_FACTORED = 1000  # the same for a Hessian that is given
_MEMORY = 10  # pairs in L-BFGS
_LEAST_CURVATURE = 1e-10  # on a unit diagonal, relative to the largest
_GUESSES = 8  # at the bounds that hold; such guesses can go in circles, which the active-set method cannot
_FORCING = 0.01  # see `conjugate_gradients`
_CUTS = 4.0 ** -np.arange(30)  # of a move, until its projection leads downhill


class Curvature(ABC):
    """A positive definite stand-in for the Hessian."""

    def __init__(self, function: UserFunction, point: Point) -> None:
        self.function, self.step = function, function.unit_step(point)

    @abstractmethod
    def update(self, point: Point, last: Point | None) -> None: ...

    @abstractmethod
    def direction(self, point: Point) -> Array | None:
        """None where the constraint is more than this model can handle."""


def _secant(s: Array, y: Array) -> tuple[Array, Array, float] | None:
    """A move s, the gradient's change y and s·y, if they show positive curvature."""
    product = float(s @ y)
    return (s, y, product) if product > TINY and y @ y > TINY else None


def _spectrum(matrix: Array) -> tuple[Array, Array, Array]:
    """Eigenvalues made positive, eigenvectors and scale of a symmetric matrix brought to a unit diagonal."""
    diagonal = np.abs(matrix.diagonal())
    scale = np.sqrt(np.where(diagonal > 0, diagonal, np.abs(matrix).max()))
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    return np.maximum(np.abs(values), _LEAST_CURVATURE * np.abs(values).max()), vectors, scale[:, None]


class _DenseModel(Curvature):
    """With the matrix at hand, the active-set method finds the model's minimum in any set."""

    active_set: ActiveSet | None = None

    @abstractmethod
    def _solve(self, g: Array) -> Array: ...

    @abstractmethod
    def _matrix(self) -> Array: ...

    def _within_bounds(self, point: Point, unbounded: Array) -> Array | None:
        """Guess which bounds hold, and correct the guess from their multipliers until it is right."""
        lower, upper = (bound - point.w for bound in self.function.bounds)
        sides = np.sign(point.gradient) * ~self.function.movable(point)  # 1: held below; −1: above
        for _ in range(_GUESSES):
            held, move, multipliers = sides.nonzero()[0], unbounded, np.zeros(0)
            if len(held):
                ends, columns = np.where(sides > 0, lower, upper)[held], self._solve(self.identity[:, held])
                _, multipliers, failed = lapack.dposv(columns[held], ends - move[held])
                if failed:
                    return None
                move = move + columns @ multipliers
                move[held] = ends
            crossed, slack = (move < lower) * 1.0 - (move > upper), held[multipliers * sides[held] < 0]
            if not (len(slack) or crossed.any()):
                return move if move @ point.gradient < 0 else None
            sides[slack] = 0.0
            sides += crossed
        return None

    @cached_property
    def identity(self) -> Array:
        return np.eye(self.function.size)

    def direction(self, point: Point) -> Array:
        function, direction = self.function, self._solve(-point.gradient)
        if not np.isfinite(direction).all() or function.contains(point.w + direction):
            return direction
        assert function.constraint is not None
        if not function.constraint.budget and (move := self._within_bounds(point, direction)) is not None:
            return move
        padded = np.eye(function.size + 1)  # with a place for an intercept
        padded[:-1, :-1] = self._matrix()
        self.active_set = self.active_set or ActiveSet(
            Regularizer(constraint=function.constraint), (len(padded), 1), fit_intercept=False
        )
        origin, gradient = np.append(point.w, 0.0), np.append(point.gradient, 0.0)
        return self.active_set.minimise(Submatrices(padded), origin, gradient, 0.0, EXACT_ROUNDS)[:-1]


class BFGS(_DenseModel):
    """The inverse Hessian H ← (I − ρ s yᵀ) H (I − ρ y sᵀ) + ρ s sᵀ, with ρ = 1/(s·y).

    With a weak Wolfe line search it also closes in on kinks (Lewis and Overton, 2013).
    """

    def update(self, point: Point, last: Point | None) -> None:
        if last is None:
            self.inverse, self.fresh = self.step * self.identity, True
        elif pair := _secant(point.w - last.w, point.gradient - last.gradient):
            s, y, product = pair
            mapped = self.inverse @ y
            # BFGS is quick to shrink steps that are too long, and slow to stretch short ones (Al-Baali).
            stretch = product / (y @ mapped)
            if 0 < stretch < np.inf and (self.fresh or stretch > 1):
                self.inverse, mapped, self.fresh = stretch * self.inverse, stretch * mapped, False
            half = np.outer(s / product, (0.5 + 0.5 * (y @ mapped) / product) * s - mapped)
            self.inverse += half + half.T

    def _solve(self, g: Array) -> Array:
        return self.inverse @ g

    def _matrix(self) -> Array:
        values, vectors, scale = _spectrum(self.inverse)
        return (vectors / scale / values) @ (vectors / scale).T


class Hessian(_DenseModel):
    """Newton's d = −H⁻¹g. Negative curvature is reflected, so that a step leads away from a saddle."""

    def update(self, point: Point, last: Point | None) -> None:
        self.matrix = self.function.hessian(point)
        if not (np.isfinite(self.matrix).all() and self.matrix.any()):
            self.matrix = np.eye(len(self.matrix)) / self.function.unit_step(point)
        self.factor, indefinite = lapack.dpotrf(self.matrix)
        if indefinite:
            values, vectors, scale = _spectrum(self.matrix)
            self.matrix = (vectors * scale * values) @ (vectors * scale).T
            self.factor, _ = lapack.dpotrf(self.matrix)

    def _solve(self, g: Array) -> Array:
        return lapack.dpotrs(self.factor, g)[0]

    def _matrix(self) -> Array:
        return self.matrix


class _MatrixFreeModel(Curvature):
    """Bounds hold some coordinates still, and the model moves the others (Bertsekas, 1982)."""

    @abstractmethod
    def _solve(self, g: Array, free: Array | float) -> Array:
        """For a `g` that is 0 wherever it is not `free`, and may be overwritten."""

    def direction(self, point: Point) -> Array | None:
        function = self.function
        if function.constraint is None or function.constraint.budget:
            direction = self._solve(-point.gradient, 1.0)
            return direction if function.contains(point.w + direction) else None
        free = function.movable(point)
        direction = free * self._solve(free * -point.gradient, free)
        moves = (function.project(point.w + cut * direction) - point.w for cut in _CUTS)
        return next((move for move in moves if move @ point.gradient < 0), None)


class LimitedBFGS(_MatrixFreeModel):
    """L-BFGS (Liu and Nocedal, 1989): the BFGS update from the latest pairs s, y alone."""

    def update(self, point: Point, last: Point | None) -> None:
        if last is None:
            self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
            return
        s, y = point.w - last.w, point.gradient - last.gradient
        if self.function.constraint is not None:
            y *= (s != 0) | self.function.movable(point)
        if pair := _secant(s, y):
            self.pairs.append(pair)
            self.step = pair[2] / (y @ y)

    def _solve(self, g: Array, free: Array | float) -> Array:
        return two_loops(self.pairs, lambda v: self.step * v, g)


class HessianProducts(_MatrixFreeModel):
    """Truncated Newton: conjugate gradients on H d = −g, which stop where they meet negative curvature."""

    def update(self, point: Point, last: Point | None) -> None:
        self.operator = self.function.hessian_operator(point)

    def _solve(self, g: Array, free: Array | float) -> Array:
        return conjugate_gradients(lambda v: free * (self.operator @ v), lambda r: self.step * r, g, _FORCING)


def from_gradients(function: UserFunction, point: Point) -> Curvature:
    return (BFGS if function.size <= _MOST_DENSE else LimitedBFGS)(function, point)


def from_hessians(function: UserFunction, point: Point) -> Curvature:
    whole = function.size <= (_MOST_FACTORED if function.hess else _MOST_DENSE)
    return (Hessian if whole else HessianProducts)(function, point)
