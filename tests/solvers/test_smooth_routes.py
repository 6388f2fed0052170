"""Every route for smooth problems reaches the same optimum, with an honest gap at each of its steps."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse
from proofs import assert_bounds_error, assert_honest
from reference import SMOOTH, estimator, make_data, objective, objective_of, optimum
from routes import route_named
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from thalweg.matrices import Sparse, as_matrix
from thalweg.proofs.linear import certify
from thalweg.regularizers import Regularizer
from thalweg.solvers.dual.pace import too_slow
from thalweg.solvers.planning import costs

ROUTES = ["newton", "newton_qr", "lbfgs", "newton_cg", "dual_coordinate_descent", "row_space", "row_space_qr"]


@cache
def case(kind, shape, alpha, fit_intercept):
    X, y = make_data(kind, *shape, density=0.6)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    return X, y, weights, optimum(kind, X, y, alpha, fit_intercept=fit_intercept, weights=weights)


def check_route(route, kind, shape, alpha, fit_intercept, sparse=False):
    X, y, weights, best = case(kind, shape, alpha, fit_intercept)
    model = estimator(kind, fit_intercept=fit_intercept)
    settings = model._settings()
    matrix, targets = model._data(X, y, weights, settings)
    matrix = Sparse.from_scipy(scipy.sparse.csr_array(X)) if sparse else as_matrix(matrix)
    problem = replace(model._training(matrix, targets, settings).problems[0], regularizer=Regularizer(alpha))
    with np.errstate(all="ignore"):
        for progress in route(problem, problem.start(), lambda value: 1e-9):
            for dual in None, progress.dual():
                bound = certify(problem, progress.w, dual)
                w = problem.origin.outward(bound.w)
                value = objective(kind, X, y, w[:-1].T, w[-1], alpha, weights=weights)
                assert_bounds_error(bound.gap, value, best)
            if bound.gap <= 1e-8:
                break
    assert bound.gap <= 1e-8


@pytest.mark.parametrize(
    ("kind", "name"), [(k, n) for k in SMOOTH for n in ROUTES if not (k == "softmax" and "dual" in n)]
)
@pytest.mark.parametrize(("shape", "fit_intercept"), [((50, 6), True), ((12, 25), True), ((12, 25), False)])
def test_each_route_alone(kind, name, shape, fit_intercept):
    for sparse in [False, True] if "dual" in name else [False]:
        check_route(route_named(name), kind, shape, 0.1, fit_intercept, sparse)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", ["dual_residuals", "dual_cholesky"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_dual_residuals(fit_intercept, name, sparse):
    route = route_named(name)
    check_route(route, "squared", (12, 25), 0.1, fit_intercept, sparse)


@pytest.mark.parametrize("unit", [1.0, 1e5, 1e25])
def test_wide_ridge_with_several_targets_and_a_column_beyond_float32(unit):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(200, 3000)), generator.normal(size=(200, 3)) * [1, 0, 5]
    # So large a column is as good as free, which is the same as projecting it out.
    free = np.column_stack([np.ones(200), X[:, :1] * (unit > 1)])
    rest, target = (part - free @ np.linalg.lstsq(free, part)[0] for part in (X, y))
    X[:, 0] *= unit
    model = estimator("squared", alpha=5.0).fit(X, y)
    expected = Ridge(alpha=1000.0).fit(rest, target).coef_
    np.testing.assert_allclose(model.coef_[:, 1:], expected[:, 1:], atol=1e-6)


@pytest.mark.parametrize("repeats", [0, 20])
def test_wide_least_squares_too_large_to_factor_has_the_least_norm(monkeypatch, repeats):
    """Repeated rows with other targets leave no perfect fit."""
    monkeypatch.setattr(costs, "_MOST_PARAMETERS", 10)
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(100, 400)), generator.normal(size=(100, 2))
    X[:repeats] = X[50 : 50 + repeats]
    model = estimator("squared", alpha=0.0).fit(X, y)
    assert model.certificate_.converged
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=1e-6)


def test_wide_ridge_resumes_from_a_warm_start():
    X, y = make_data("squared", 2000, 3000, density=0.003)
    X, model = scipy.sparse.csr_array(X), estimator("squared", warm_start=True, tol=1e-13)
    cold = model.fit(X, y).n_iter_
    assert model.set_params(tol=1e-6).fit(X, y).n_iter_ == 1 < cold


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.float64])
def test_dense_dual_descent_on_far_columns_of_any_type_and_order(dtype):
    generator = np.random.default_rng(0)
    X, y = generator.integers(0, 4, size=(400, 2000)), generator.random(400) < 0.3
    X[:, 0] += 250
    plain = estimator("hinge", alpha=0.5).fit(scipy.sparse.csr_array(X - X[0]), y).certificate_
    proof = estimator("hinge", alpha=0.5).fit(np.asfortranarray(X, dtype), y).certificate_
    assert proof.converged
    assert proof.objective == pytest.approx(plain.objective, rel=2e-4)


@pytest.mark.parametrize(
    ("rate", "steps", "slow"), [(0.5, 8, False), (0.9, 8, True), (1.0, 8, True), (0.9, 125, False)]
)
def test_a_route_gives_way_unless_it_will_arrive_in_time_or_is_nearly_there(rate, steps, slow):
    assert too_slow([rate**k for k in range(steps)], wanted=1e-6, budget=50) == slow


@pytest.mark.parametrize("kind", SMOOTH)
@pytest.mark.parametrize("name", ["newton", "newton_qr"])
def test_exact_routes_without_a_penalty(kind, name):
    check_route(route_named(name), kind, (50, 4), 0.0, True)


@pytest.mark.parametrize("name", ["least_squares", "least_squares_qr"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_routes(name, fit_intercept):
    check_route(route_named(name), "squared", (50, 4), 0.0, fit_intercept)


@pytest.mark.parametrize(
    ("name", "kind", "rows", "columns", "density"),
    [
        ("newton", "logistic", 20_000, 10, 1.0),
        ("gram", "squared", 20_000, 10, 1.0),
        ("lbfgs", "logistic", 8000, 400, 1.0),
        ("lbfgs", "softmax", 5000, 200, 1.0),
        ("newton_cg", "softmax", 1500, 2000, 0.01),
        ("dual_coordinate_descent", "logistic", 1500, 3000, 0.005),
        ("dual_coordinate_descent", "logistic", 500, 800, 1.0),
        ("dual_residuals", "squared", 2000, 3000, 0.003),
        ("row_space", "logistic", 100, 5000, 1.0),
        ("dual_cholesky", "squared", 200, 5000, 1.0),
    ],
)
def test_auto_at_sizes_that_select_each_route(name, kind, rows, columns, density):
    X, y = make_data(kind, rows, columns, density=density)
    given = X if density == 1 else scipy.sparse.csr_array(X)
    model = estimator(kind).fit(given, y)
    peer = Ridge(tol=1e-12) if kind == "squared" else LogisticRegression(solver="newton-cg", tol=1e-10)
    peer.fit(given, y)
    best = objective(kind, X, y, peer.coef_, peer.intercept_, 1 / rows)
    assert [route for route in model.certificate_.routes if name != "row_space" or "row" in route] == [name]
    assert_honest(model, kind, X, y, best)
    assert objective_of(model, kind, X, y) == pytest.approx(best, rel=1e-10 if kind == "squared" else 1e-6)


def test_sparse_rows_with_a_timestamp_column():
    """Dual descent goes far astray on these, and the next route must not inherit its point."""
    generator = np.random.default_rng(0)
    words = scipy.sparse.random_array((20_000, 20_000), density=0.001, format="csr", rng=generator)
    y = words @ generator.normal(size=20_000) > 0
    X = scipy.sparse.hstack([words, 1.7e9 + generator.uniform(0, 3e7, (20_000, 1))], format="csr")
    proof = estimator("logistic").fit(X, y).certificate_
    assert proof.converged
    objectives = proof.history["objective"]
    assert objectives[objectives < 1][0] == pytest.approx(np.log(2), rel=0.01)


def test_several_targets_share_the_cost_of_a_gram_matrix():
    X = np.random.default_rng(0).normal(size=(5000, 1000))
    tracemalloc.start()
    model = estimator("squared", alpha=0.1, l1_ratio=1.0, n_threads=2).fit(X, X[:, :20] + X[:, 20:40])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.certificate_.routes == ("gram",)
    assert peak < 15 * 8 * X.shape[1] ** 2  # less than a matrix for each


@pytest.mark.parametrize("seed", range(4))
def test_sparse_rows_that_are_all_empty(seed):
    y = np.random.default_rng(seed).normal(size=500)
    model = estimator("huber", max_time=10).fit(scipy.sparse.csr_array((500, 3000)), y)
    assert model.certificate_.converged
    assert model.n_iter_ < 15
