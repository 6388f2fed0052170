"""What a certificate claims, checked against the independent objective and optimum."""

from fractions import Fraction

import numpy as np
from reference import objective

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


def badly_scaled(X, seed, offsets=True):
    """Units eight powers of ten apart, and some columns 10⁵ standard deviations from 0."""
    rng = np.random.default_rng(seed)
    return (X + offsets * rng.choice([0, 30, 1e5], X.shape[1])) * 10.0 ** rng.uniform(-3, 5, X.shape[1])
