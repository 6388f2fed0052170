"""The gap of every smooth loss against CVXPY: small at the end, and never below the true error."""

import numpy as np
import pytest
from proofs import assert_honest, badly_scaled
from reference import SMOOTH, estimator, make_data, objective, objective_of, optimum
from scipy.optimize import minimize_scalar
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

pytestmark = pytest.mark.parametrize("kind", SMOOTH)

# rows, columns, alpha, fit_intercept, weighted, badly scaled
CASES = {
    "tall": (80, 5, 0.02, True, False, False),
    "tall, weighted, no intercept": (80, 5, 1e-4, False, True, False),
    "unpenalised, weighted": (80, 4, 0.0, True, True, False),
    "unpenalised, no intercept, scaled": (80, 4, 0.0, False, False, True),
    "unpenalised, offset": (80, 4, 0.0, True, False, True),
    "tall, offset, weighted": (80, 6, 0.01, True, True, True),
    "wide, weighted": (12, 75, 0.05, True, True, False),
    "wide, no intercept": (15, 30, 0.05, False, False, False),
    "wide, offset": (12, 75, 1e8, True, False, True),
    "wide, offset, weakly penalised": (15, 20, 1.0, True, True, True),
}


@pytest.mark.parametrize("case", CASES)
def test_gap_bounds_the_error_wherever_the_fit_stops(kind, case):
    rows, columns, alpha, fit_intercept, weighted, scaled = CASES[case]
    seed = list(CASES).index(case)
    X, y = make_data(kind, rows, columns, seed)
    X = badly_scaled(X, seed, offsets=fit_intercept) if scaled else X
    weights = np.random.default_rng(seed).lognormal(size=rows) if weighted else None
    best = optimum(kind, X, y, alpha, fit_intercept=fit_intercept, weights=weights)

    for tol in None, 1e-4, 0.3:
        model = estimator(kind, alpha=alpha, fit_intercept=fit_intercept, tol=tol).fit(X, y, weights)
        assert_honest(model, kind, X, y, best, weights)
        assert model.certificate_.converged
        assert model.certificate_.relative_gap <= (tol or (1e-10 if model._loss().quadratic else 1e-6))

    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(tol=None, max_time=0).fit(X, y, weights)
    assert not model.certificate_.converged
    assert_honest(model, kind, X, y, best, weights)


def lowest_loss(kind, y):
    return {"cosh": 2.0, "poisson": np.mean(y - xlogy(y, y))}.get(kind, 0.0)


def test_relative_gap_leaves_out_the_loss_that_no_model_could_remove(kind):
    X, y = make_data(kind, 60, 3)
    model = estimator(kind, tol=0.01).fit(X, y)
    excess = objective_of(model, kind, X, y) - lowest_loss(kind, y)
    assert model.certificate_.relative_gap == pytest.approx(model.certificate_.gap / excess, rel=1e-9, abs=0)


def test_history_falls_to_the_certificate(kind):
    model = estimator(kind).fit(*make_data(kind, 60, 3))
    proof, history = model.certificate_, model.certificate_.history
    assert len(history) == model.n_iter_ > (not model._loss().quadratic)  # least squares may take one step
    assert (np.diff(history["seconds"]) >= 0).all()
    assert (np.diff(history["objective"]) <= 1e-13).all()
    assert history["objective"][-1] == proof.objective
    assert history["gap"][-1] == proof.gap


def test_useless_features_give_the_intercept_only_model(kind):
    _, y = make_data(kind, 40, 3)
    X = np.tile([0.0, 7.0], (len(y), 1))
    model = estimator(kind).fit(X, y)
    if kind == "softmax":
        best = -np.log(np.bincount(y) / len(y))[y].mean()
    else:
        best = minimize_scalar(lambda b: objective(kind, X, y, np.zeros(2), b, 0.0)).fun
    assert_honest(model, kind, X, y, best)
    assert model.certificate_.objective == pytest.approx(best, rel=1e-9)
    assert np.abs(model.coef_).max() < 1e-12
