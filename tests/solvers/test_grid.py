"""Every loss × penalty × constraint on small problems, against CVXPY."""

import itertools
import warnings

import numpy as np
import pytest
from proofs import assert_honest
from reference import KINDS, KINKED, estimator, make_data, solution, violation
from sklearn.exceptions import ConvergenceWarning

from thalweg.constraints import Ball, Box, L1Ball, NonNegative, Simplex

PENALTIES = {"none": (0.0, 0.0), "L2": (0.05, 0.0), "L1": (0.05, 1.0), "elastic net": (0.05, 0.5)}
CONSTRAINTS = {
    "free": lambda width: None,
    "Ball": lambda width: Ball(0.4),
    "L1Ball": lambda width: L1Ball(0.6),
    "Box": lambda width: Box(
        np.resize([-0.1, -np.inf, 0.05, 0.0, -np.inf, 0.2], width),
        np.resize([0.1, 0.0, np.inf, 0.3, np.inf, 0.2], width),
    ),
    "NonNegative": lambda width: NonNegative(),
    "Simplex": lambda width: Simplex(),
}
GRID = list(itertools.product(KINDS, PENALTIES, CONSTRAINTS))


@pytest.mark.parametrize(("kind", "penalty", "region"), GRID)
def test_the_optimum_is_reached_and_proven(kind, penalty, region):
    rng = np.random.default_rng(seed := GRID.index((kind, penalty, region)))
    wide, fit_intercept, weighted = (bool(coin) for coin in rng.integers(2, size=3))
    # Wide data is separable, so with nothing to hold the coefficients there may be no minimiser.
    wide &= penalty != "none" or region in ("Ball", "L1Ball", "Simplex")
    X, y = make_data(kind, *((12, 20) if wide else (50, 6)), seed)
    weights = rng.lognormal(sigma=0.5, size=len(y)) if weighted else None
    (alpha, l1_ratio), constraint = PENALTIES[penalty], CONSTRAINTS[region](X.shape[1])
    expected, best = solution(kind, X, y, alpha, l1_ratio, constraint, fit_intercept, weights)

    def fit(**params):
        model = estimator(kind, alpha=alpha, l1_ratio=l1_ratio, constraint=constraint, **params)
        model.set_params(fit_intercept=fit_intercept).fit(X, y, weights)
        assert_honest(model, kind, X, y, best, weights)
        assert violation(constraint, model.coef_) <= 1e-14
        return model

    model = fit()
    assert model.certificate_.converged
    assert model.certificate_.relative_gap <= (1e-4 if kind in KINKED else 1e-6)
    if model.certificate_.objective > 1e-9:  # a perfect fit is one of many
        assert not np.atleast_2d(model.coef_)[np.abs(expected) < 1e-10].any()
    assert fit(tol=0.1).certificate_.relative_gap <= 0.1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # unless the start is the optimum
        fit(max_time=0)
