"""The interior-point route must finish by itself: a later route would hide its failures."""

import numpy as np
import pytest
import reference

from thalweg.solvers.planning.planner import forcing


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.0, 0.0), (0.01, 0.0), (0.02, 0.5), (0.02, 1.0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", reference.KINKED)
def test_it_ends_on_the_optimum_with_exact_zeros(kind, fit_intercept, alpha, l1_ratio):
    X, y = reference.make_data(kind, 120, 12)
    X, weights = X * np.geomspace(0.01, 100, 12), np.linspace(0.5, 2, 120)
    model = reference.estimator(kind, alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    with forcing("interior_point"):
        model.fit(X, y, weights)
    coefficients, best = reference.solution(kind, X, y, alpha, l1_ratio, None, fit_intercept, weights)
    assert model.certificate_.relative_gap < 1e-9
    assert reference.objective_of(model, kind, X, y, weights) <= best + 1e-11
    assert np.array_equal(np.ravel(model.coef_) == 0, np.abs(coefficients[0]) < 1e-8)
