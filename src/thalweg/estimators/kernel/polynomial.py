"""Polynomial kernels whose values are too large to sum in float64 are fitted on their monomials."""

from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.estimators.kernel import exact
from thalweg.estimators.training import Targets
from thalweg.kernels import Polynomial
from thalweg.kernels.monomials import Monomials, monomial_count
from thalweg.kernels.points import Points
from thalweg.solvers.driver import Shortfall, Solution
from thalweg.solvers.kernel.routes import KINK_TOL, default_tolerance

_COPIES = 3  # of the monomials, which the linear routes centre and factor


class PolynomialFit(NamedTuple):
    coefficients: Array
    solutions: list[Solution]
    monomials: Monomials | None = None  # if the solutions hold their coefficients

    @property
    def gap(self) -> float:
        return sum(solution.gap for solution in self.solutions)


def _forgiven(solution: Solution, tol: float) -> Solution:
    """The linear routes aim at the tighter defaults of linear models. A kernel model needs only its own."""
    enough = solution.shortfall is Shortfall.ROUNDING and solution.gap <= tol * solution.scale
    return solution._replace(shortfall=None) if enough else solution


def fit_polynomial(
    kernel: Polynomial,
    X: Any,
    points: Points,
    targets: Targets,
    alpha: Array,
    codes: Array | None,
    aim: exact.Aim,
) -> PolynomialFit:
    """As `exact.fit`, for a definite kernel on the rows `X`."""

    def on_kernel() -> PolynomialFit:
        return PolynomialFit(*exact.fit(points, None, targets, alpha, codes, aim))

    def on_monomials() -> PolynomialFit:
        monomials = Monomials.spanning(kernel, X)
        coefficients, solutions = exact.fit(points, monomials.of(X), targets, alpha, codes, aim)
        return PolynomialFit(coefficients, [_forgiven(solution, tol) for solution in solutions], monomials)

    count, usual = monomial_count(kernel, X.shape[1]), default_tolerance(targets.loss)
    tol = aim.tolerance(len(points), usual)
    if not kernel.degree or 8 * _COPIES * len(points) * count > aim.budget:
        return on_kernel()
    # With fewer monomials than rows, most rows keep a slope, and so a coefficient of about C.
    score_error = EPSILON * np.average(points.diagonal(), weights=targets.weights) / np.min(alpha)
    if count < len(points) and score_error > KINK_TOL:
        return on_monomials()
    first = on_kernel()
    if not any(solution.shortfall is Shortfall.ROUNDING for solution in first.solutions):
        return first
    return min(on_monomials(), first, key=lambda fit: fit.gap)
