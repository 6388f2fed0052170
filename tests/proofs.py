"""What a certificate claims, checked against the independent objective and optimum."""

from fractions import Fraction

import numpy as np
from reference import objective, optimum, violation

rational = np.frompyfunc(Fraction, 1, 1)


def centred_objective(model, kind, X, y, weights):
    """The offsets cancel in exact arithmetic: gaps near rounding are finer than even extended precision."""
    centre = X.mean(axis=0) * (np.abs(X.mean(axis=0)) > 10 * X.std(axis=0))
    far, coefficients = np.flatnonzero(centre), np.atleast_2d(model.coef_)
    intercept = rational(coefficients[:, far]) @ rational(centre[far]) + rational(model.intercept_)
    return objective(
        kind, X - centre, y, coefficients, intercept.astype(float), model.alpha_, model.l1_ratio, weights
    )


def assert_bounds_error(gap, value, best):
    """`best` is the objective at some point, so it is never below the optimum: the slack is its rounding."""
    assert value - best <= gap + 4 * np.spacing(abs(best)), (gap, value, best)


def assert_honest(model, kind, X, y, best, weights=None):
    proof, value = model.certificate_, centred_objective(model, kind, X, y, weights)
    assert proof.proven, proof
    assert abs(proof.objective - value) <= 1e-9 * abs(value) + proof.gap, (proof, value)
    assert_bounds_error(proof.gap, value, best)


def assert_solved(model, kind, X, y, weights=None):
    """A model with a `penalty` is feasible and proven, and its gap bounds its distance from CVXPY's."""
    proof, options = model.certificate_, {"weights": weights, "penalty": model.penalty}
    value = objective(kind, X, y, model.coef_, model.intercept_, model.alpha_, **options)
    best = optimum(kind, X, y, model.alpha_, 0.0, model.constraint, model.fit_intercept, **options)
    assert proof.converged, proof
    assert violation(model.constraint, model.coef_) <= 1e-11 * np.abs(model.coef_).max()
    assert abs(proof.objective - value) <= 1e-9 * abs(value), (proof, value)
    assert best - value <= 1e-6 * abs(value)  # or CVXPY's answer would test nothing
    assert_bounds_error(proof.gap, value, best)


def badly_scaled(X, seed, offsets=True):
    """Units eight powers of ten apart, and some columns 10⁵ standard deviations from 0."""
    rng = np.random.default_rng(seed)
    return (X + offsets * rng.choice([0, 30, 1e5], X.shape[1])) * 10.0 ** rng.uniform(-3, 5, X.shape[1])
