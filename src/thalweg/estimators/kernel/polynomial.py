"""Polynomial kernels whose values are too large to sum in float64 are fitted on their monomials."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.estimators.kernel import exact
from thalweg.estimators.kernel.restricted import Lengths, fit_features
from thalweg.estimators.training import Targets
from thalweg.kernels import Kernel, Polynomial
from thalweg.kernels.features.monomials import MonomialBasis, Monomials, monomial_count
from thalweg.kernels.points import Points
from thalweg.matrices import Dense
from thalweg.solvers.driver import Shortfall, Solution
from thalweg.solvers.kernel.routes import KINK_TOL, default_tolerance

_COPIES = 3  # of the monomials, which the linear routes centre and factor


class Task(NamedTuple):
    """A kernel fit to the rows that have weight."""

    points: Points
    targets: Targets
    alpha: Array
    codes: Array | None  # each row's class, for one-vs-one
    centres: Array | None  # the rows that may have a coefficient, if not all
    aim: exact.Aim


class Fit(NamedTuple):
    coefficients: Array  # (outputs, rows or centres)
    solutions: list[Solution]
    monomial_axes: Array | None = None
    monomial_coefficients: Array | None = None  # (outputs, monomials)

    @property
    def gap(self) -> float:
        return sum(solution.gap for solution in self.solutions)

    @property
    def met_rounding(self) -> bool:
        return any(solution.shortfall is Shortfall.ROUNDING for solution in self.solutions)

    @property
    def feature_coefficients(self) -> Array:
        """(outputs, features), if the solutions are those of linear models."""
        return np.hstack([solution.w[:-1] for solution in self.solutions]).T


def has_monomials(kernel: Kernel, X: Any, task: Task) -> bool:
    """Whether the fit can be made on the kernel's monomials, within its budget."""
    if not (type(kernel) is Polynomial and kernel.definite and kernel.degree and np.all(task.alpha)):
        return False
    return 8 * _COPIES * len(task.points) * monomial_count(kernel, X.shape[1]) <= task.aim.budget


def needs_monomials(kernel: Any, X: Any, task: Task) -> bool:
    """Whether an exact fit on the kernel's values is not worth trying.

    With fewer monomials than rows, most rows keep a slope, and so a coefficient of about C.
    """
    if task.centres is not None or monomial_count(kernel, X.shape[1]) >= len(task.points):
        return False
    mean_square = np.average(task.points.diagonal(), weights=task.targets.weights)
    return bool(EPSILON * mean_square / np.min(task.alpha) > KINK_TOL)  # the error in a score


def _multipliers(coefficients: Array, codes: Array | None) -> Iterable[Array]:
    """For each output, every row's coefficient. One-vs-one packs them as `Expansion` describes."""
    if codes is None:
        return coefficients
    pairs = combinations(range(len(coefficients) + 1), 2)
    return (coefficients[j - 1] * (codes == i) + coefficients[i] * (codes == j) for i, j in pairs)


def _rounding_bounds(fit: Fit, features: Array, degree: int, task: Task) -> list[float]:
    """For each solution, how far the rounding of the monomials moves its objective, to first order.

    That is Σ |slope| × weight × the error of the score, and slope × weight is −alpha × the row's coefficient.
    """
    sizes, relative_error = np.abs(features), (degree + 1) * EPSILON
    outputs = zip(_multipliers(fit.coefficients, task.codes), fit.feature_coefficients, strict=True)
    bounds = relative_error * task.alpha * np.array([np.abs(a) @ (sizes @ np.abs(w)) for a, w in outputs])
    ends = np.cumsum([solution.w.shape[1] for solution in fit.solutions])
    return [float(own.sum()) for own in np.split(bounds, ends[:-1])]


def _judged(solution: Solution, rounding: float, tol: float) -> Solution:
    """With the rounding in its gap, and held to the kernel model's `tol`. The linear routes aim higher."""
    gap, shortfall = solution.gap + rounding, solution.shortfall
    if shortfall in (None, Shortfall.ROUNDING):
        shortfall = None if gap <= tol * solution.scale else Shortfall.ROUNDING
    history = [*solution.history[:-1], (*solution.history[-1][:2], gap)]
    return solution._replace(gap=gap, shortfall=shortfall, history=history)


def fit_monomials(kernel: Any, X: Any, task: Task) -> Fit:
    """`X` holds the rows of the task's points."""
    points, targets, alpha, codes, centres, aim = task
    monomials = Monomials.spanning(kernel, X)
    features = monomials.of(X)
    if centres is None:
        fit = Fit(*exact.fit(points, features, targets, alpha, codes, aim))
        tol = aim.tolerance(len(points), default_tolerance(targets.loss))
        roundings = _rounding_bounds(fit, features, monomials.degree, task)
        solutions = [_judged(*pair, tol) for pair in zip(fit.solutions, roundings, strict=True)]
        return Fit(fit.coefficients, solutions, monomials.axes, fit.feature_coefficients)
    basis, lengths = MonomialBasis(features, centres), Lengths.of(points, targets.weights)
    spanned, options = Dense(features @ basis.directions), (aim.fit_intercept, aim.tol, aim.watch, codes)
    w, solutions = fit_features(spanned, basis, lengths, len(centres), targets, alpha, *options)
    fit = Fit(w[:-1].T, solutions, monomials.axes)
    return fit._replace(monomial_coefficients=fit.feature_coefficients @ basis.directions.T)
