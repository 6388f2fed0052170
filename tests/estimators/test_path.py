"""Paths: each point is the fit at its alpha, and the automatic range starts where the model does."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, estimator, make_data, objective
from sklearn.linear_model import lasso_path

import thalweg as tw
from thalweg.objectives.squares import Squares
from thalweg.proofs.gram import certify_path, certify_squares


@pytest.mark.parametrize("kind", ["squared", "absolute", "poisson", "hinge", "softmax"])
@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((60, 5), {}),
        ((60, 5), {"l1_ratio": 0.5, "constraint": tw.constraints.NonNegative()}),
        ((15, 80), {}),
        ((15, 30), {"l1_ratio": 1.0, "fit_intercept": False}),
    ],
)
def test_points_equal_separate_fits(kind, shape, params):
    X, y = make_data(kind, *shape)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = estimator(kind, **params)
    path = model.path(X, y, [0.03, 0.3, 0.003], weights)
    assert path.alphas.tolist() == [0.3, 0.03, 0.003]
    assert not hasattr(model, "coef_")
    for alpha, w, b, proof in zip(path.alphas, path.coefs, path.intercepts, path.certificates, strict=True):
        alone = model.set_params(alpha=alpha).fit(X, y, weights)
        assert proof.converged
        assert proof.objective == pytest.approx(objective(kind, X, y, w, b, alpha, model.l1_ratio, weights))
        assert proof.objective == pytest.approx(alone.certificate_.objective, rel=1e-7)
        assert_allclose(w, alone.coef_.squeeze(), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "params",
    [
        {"l1_ratio": 1.0},
        {"l1_ratio": 0.3, "fit_intercept": False},
        {"l1_ratio": 1.0, "constraint": tw.constraints.Box(upper=0.0)},
    ],
    ids=["lasso", "elastic net", "one sign"],
)
def test_an_l1_path_starts_where_the_first_coefficient_enters(kind, params):
    X, y = make_data(kind, 81, 6)
    X, y = X + 1.0, y**2 if y.dtype == float and kind != "cosh" else y  # the median is not the mean
    model = estimator(kind, **params)
    path = model.path(X, y, alphas=2)
    assert not path.coefs[0].any()
    assert path.coefs[1].any()
    # The hinge's null model has many dual points, and the path starts from a safe one.
    assert model.set_params(alpha=path.alphas[0] * (0.5 if kind == "hinge" else 0.95)).fit(X, y).coef_.any()


def test_a_large_sparse_lasso_path_equals_scikit_learns():
    X, y = make_data("squared", 400, 2000, density=0.02)
    X = scipy.sparse.csc_matrix(X)
    path = tw.LinearRegressor(l1_ratio=1.0, fit_intercept=False).path(X, y, alphas=12)
    assert path.alphas[0] == pytest.approx(np.abs(X.T @ y).max() / len(y), rel=1e-5)
    expected = lasso_path(X, y, alphas=path.alphas[:4], tol=1e-10, max_iter=100_000)[1].T
    assert_allclose(path.coefs[:4], expected, atol=1e-3)
    assert_array_equal(path.sparse_coefs.toarray(), path.coefs)
    assert_array_equal(path.used, path.coefs.any(axis=0))


@pytest.mark.parametrize("alphas", [[10.0], [10.0, 0.2]])
def test_several_outputs_have_a_row_each(alphas):
    X, y = make_data("softmax", 60, 8)
    path = tw.LinearClassifier(l1_ratio=1.0).path(X, y, alphas)
    assert (path.coefs.shape, path.intercepts.shape) == ((len(alphas), 3, 8), (len(alphas), 3))
    assert_array_equal(path.sparse_coefs.toarray(), path.coefs.reshape(-1, 8))


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("constant", ["X", "y"])
def test_data_with_nothing_to_learn_has_a_flat_path(l1_ratio, constant):
    X, y = make_data("squared", 20, 3)
    X, y = (np.ones_like(X), y) if constant == "X" else (X, np.full_like(y, 0.1))
    path = tw.LinearRegressor(l1_ratio=l1_ratio).path(X, y, alphas=4)
    assert (np.diff(path.alphas) < 0).all()
    assert_allclose(path.coefs, 0, atol=1e-12)
    assert_allclose(path.intercepts, y.mean())


@pytest.mark.parametrize("alphas", [0, -3, 0.1, [], [-1.0], [np.nan], [[1.0]], "auto", None])
def test_bad_alphas_are_named(alphas):
    with pytest.raises(ValueError, match="alphas must be"):
        tw.LinearRegressor().path(*make_data("squared", 10, 2), alphas)


def awkward(case):
    random = np.random.default_rng(3)
    X = random.normal(size=(40 if case == "wide" else 300, 90 if case in ("wide", "many") else 12))
    X += X[:, :1]
    y = X[:, :8] @ random.normal(size=8) + (case != "exact") * random.normal(size=len(X))
    if case == "dependent":
        X = np.hstack([X, X[:, :2], np.eye(4)[random.integers(4, size=len(X))], np.ones((len(X), 1))])
    if case == "units":
        X, y = (X + 1e3 * (np.arange(12) % 2)) * np.geomspace(1e-6, 1e6, 12), y + 1e5
    return X, y


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("case", ["plain", "many", "wide", "dependent", "units", "exact"])
def test_points_solved_together_are_as_good_as_their_proofs_say(case, l1_ratio):
    X, y = awkward(case)
    model = tw.LinearRegressor(l1_ratio=l1_ratio)
    path = model.path(X, y, alphas=40)
    for point in range(0, 40, 3):
        alpha, proof = path.alphas[point], path.certificates[point]
        value = objective("squared", X, y, path.coefs[point], path.intercepts[point], alpha, l1_ratio)
        alone = model.set_params(alpha=alpha).fit(X, y).certificate_
        assert proof.converged
        assert proof.objective == pytest.approx(value, rel=1e-9)
        assert proof.objective - alone.objective <= proof.gap + alone.gap <= 2e-6 * value


def test_a_path_that_ends_without_a_penalty_ends_at_the_least_norm():
    X, y = awkward("dependent")
    least = np.linalg.pinv(X - X.mean(axis=0)) @ y
    for l1_ratio in 0.0, 1.0:
        assert_allclose(tw.LinearRegressor(l1_ratio=l1_ratio).path(X, y, [1, 0]).coefs[1], least, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_gaps_for_many_points_bound_the_errors_of_wrong_ones(l1_ratio):
    X, y = awkward("plain")
    model, alphas = tw.LinearRegressor(l1_ratio=l1_ratio), np.geomspace(1, 1e-3, 12)
    path = model.path(X, y, alphas)
    problem = model._prepared(X, y, None, model._settings()).problems[0]
    best, squares = np.vstack([path.coefs.T, path.intercepts]), Squares.of(problem)
    for error in 1.0, 1e-2, 1e-4:
        w = best * (1 + error * np.random.default_rng(0).normal(size=best.shape))
        values, gaps = certify_path(squares, w[:, :, None], alphas * l1_ratio, alphas * (1 - l1_ratio))
        assert (values - [proof.objective for proof in path.certificates] <= gaps).all()
        for point, alpha in enumerate(alphas):
            alone = problem.with_regularizer(model._settings().regularizer(alpha))
            assert gaps[point] == pytest.approx(certify_squares(alone, squares, w[:, point, None]).gap)
