"""A converged fit must be close in what users read: its coefficients and its predictions."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import thalweg as tw
from thalweg.solvers.planning import costs
from thalweg.solvers.planning.planner import forcing


def levels(common_rows, rare_rows):
    """Twenty common levels and five rare ones, one-hot without the first."""
    codes = np.concatenate([np.arange(common_rows) % 20, np.repeat(np.arange(20, 25), rare_rows)])
    return codes, scipy.sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))[:, 1:]


@pytest.mark.parametrize("wild", [0, 1e9])
def test_the_rate_of_a_rare_level_is_within_a_hundredth_of_its_standard_error(wild):
    codes, X = levels(150_000, 8)
    y = np.random.default_rng(0).poisson(np.where(codes < 20, 6, np.where(codes % 2, 90, 0))).astype(float)
    y[-40::8] += 1
    y[0] += wild
    model = tw.LinearRegressor("poisson", alpha=0).fit(X, y)
    totals = np.bincount(codes, y)
    errors = np.log(model.predict(np.eye(25)[:, 1:]) * np.bincount(codes) / totals)
    assert (np.abs(errors) * np.sqrt(totals)).max() < 0.01


def test_the_median_of_a_rare_level():
    codes, X = levels(60_000, 9)
    y = np.random.default_rng(0).normal(size=len(codes)) + np.where(codes < 20, 0.0, 3.0 * (codes - 22))
    found = tw.LinearRegressor("absolute", alpha=0).fit(X, y).predict(np.eye(25)[20:, 1:])
    assert_allclose(found, [np.median(y[codes == level]) for level in range(20, 25)], atol=0.004)


@pytest.mark.parametrize("loss", ["absolute", "huber", "epsilon_insensitive"])
@pytest.mark.parametrize(("count", "wild"), [(1, 1e9), (1, -1e6), (200, 99_999)])
def test_how_far_out_a_target_lies_does_not_matter_to_a_robust_loss(loss, count, wild):
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 6))
    y = X @ np.arange(6.0) + random.normal(size=len(X))
    y[:count] = 100 * np.sign(wild)
    best = tw.LinearRegressor(loss, alpha=1e-4, tol=1e-9).fit(X, y)
    y[:count] = wild
    assert_allclose(tw.LinearRegressor(loss, alpha=1e-4).fit(X, y).coef_, best.coef_, atol=2e-3)


@pytest.mark.parametrize("alpha", [1.0, 1e-8, 1e-14, 1e-25])
@pytest.mark.parametrize("shape", [(30, 30), (30, 45), (30, 300), (250, 330), (250, 1500)])
def test_wide_ridge_has_the_exact_coefficients(shape, alpha):
    random = np.random.default_rng(0)
    X = random.normal(size=shape) * 10 ** random.uniform(-1, 1, shape[1])
    y = X @ random.normal(size=shape[1]) + 7
    U, s, Vt = (part for part in np.linalg.svd(X - X.mean(axis=0), full_matrices=False))
    exact = Vt[:-1].T @ (s[:-1] / (s[:-1] ** 2 + alpha) * (U[:, :-1].T @ y))
    assert np.linalg.norm(tw.Ridge(alpha).fit(X, y).coef_ - exact) < 1e-6 * np.linalg.norm(exact)


def calls(n_samples, n_features):
    """Sparse columns, then a call's start and its duration, which is far shorter than the span of starts."""
    random = np.random.default_rng(0)
    others = scipy.sparse.random_array((n_samples, n_features), density=6 / n_features, format="csr", rng=0)
    start, duration = 1.7e9 + 3e7 * random.random(n_samples), random.exponential(4, n_samples)
    signal = others @ random.normal(size=n_features) / 2 + duration / 4 - 1 + random.logistic(size=n_samples)
    return others, start, (start + duration) - start, signal


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_no_penalty_on_too_many_features_to_factor(loss, monkeypatch):
    others, start, duration, signal = calls(8000, 200)
    plain, twins = (scipy.sparse.hstack([others, np.c_[start, end]]) for end in (duration, start + duration))
    best = tw.LinearClassifier(loss, alpha=0).fit(plain, signal > 0)
    monkeypatch.setattr(costs, "_MOST_PARAMETERS", 10)
    model = tw.LinearClassifier(loss, alpha=0).fit(twins, signal > 0)
    assert model.certificate_.converged
    assert model.certificate_.proven
    assert_allclose(model.decision_function(twins), best.decision_function(plain), atol=1e-2)


def test_a_fit_without_a_proof_is_not_called_converged():
    others, _, _, signal = calls(2000, 100)
    with forcing("lbfgs"), pytest.warns(ConvergenceWarning, match="exact solve"):
        assert not tw.LinearClassifier(alpha=0).fit(others, signal > 0).certificate_.converged


@pytest.mark.parametrize(("loss", "l1_ratio"), [("squared_hinge", 1), ("logistic", 1), ("hinge", 0)])
def test_conjugate_gradients_tell_twin_timestamps_apart(loss, l1_ratio):
    others, start, duration, signal = calls(2000, 100)
    X = scipy.sparse.hstack([others, np.c_[start, start + duration]])
    exact = tw.LinearClassifier(loss, l1_ratio=l1_ratio).fit(X, signal > 0)
    with forcing("proximal_newton_cg" if l1_ratio else "newton_cg"):
        model = tw.LinearClassifier(loss, l1_ratio=l1_ratio).fit(X, signal > 0)
    assert model.certificate_.converged
    assert model.coef_[0, -1] == pytest.approx(exact.coef_[0, -1], rel=0.02)
