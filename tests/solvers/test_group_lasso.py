"""The group lasso's routes, against CVXPY and the conditions for an optimum."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from proofs import assert_solved
from reference import estimator, make_data
from scipy.special import expit

import thalweg as tw
from thalweg.penalties import GroupLasso
from thalweg.solvers.planning.planner import forcing


def awkward(kind):
    """Scattered groups: a whole one-hot symbol, a column twice over, one of zeros, and different units."""
    X, y = make_data(kind, 80, 7, density=0.6)
    levels = np.eye(3)[np.digitize(X[:, 0], [-0.3, 0.3])]
    X = np.column_stack([X[:, 1:] * [1, 100, 0.01, 1, 10, 1], levels, X[:, 1], np.zeros(len(y))])
    return X, y, GroupLasso([0, 1, 1, 0, 2, 5, 3, 3, 3, 0, 4])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("route", "kind"),
    [
        ("group_gram", "squared"),
        ("group_newton", "poisson"),
        ("group_newton", "softmax"),
        ("group_descent", "squared_margin"),
        ("group_descent", "logistic"),
    ],
)
def test_each_route_alone(route, kind, layout, fit_intercept):
    X, y, penalty = awkward(kind)
    with forcing(route):
        model = estimator(kind, alpha=0.02, penalty=penalty, fit_intercept=fit_intercept).fit(layout(X), y)
    assert_solved(model, kind, X, y)


@pytest.mark.parametrize(("route", "kind"), [("group_gram", "squared"), ("group_newton", "logistic")])
def test_on_partitions(route, kind):
    X, y, penalty = awkward(kind)
    with forcing(route):
        model = estimator(kind, alpha=0.02, penalty=penalty).fit(da.from_array(X, chunks=(40, -1)), y)
    assert_solved(model, kind, X, y)


def assert_optimal(penalty, alpha, w, gradient):
    """Each group is exactly 0 and held there, or its gradient balances the penalty's."""
    groups, ratio, at_zero = np.asarray(penalty.groups), penalty.l1_ratio, []
    for label in np.unique(groups):
        part, pull = w[groups == label], -gradient[groups == label] / alpha
        pull = np.sign(pull) * np.maximum(np.abs(pull) - ratio, 0) / ((1 - ratio) * np.sqrt(len(part)))
        at_zero.append(not part.any())
        assert np.linalg.norm(pull) <= 1 + 1e-4  # a gradient errs by about the root of the gap
        assert at_zero[-1] or np.allclose(pull, part / np.linalg.norm(part), atol=1e-3)
    assert 0 < sum(at_zero) < len(at_zero)


@pytest.mark.parametrize("ratio", [0, 0.3])
@pytest.mark.parametrize("outputs", ["targets", "one-vs-rest"])
def test_a_group_spans_all_outputs(outputs, ratio):
    X, labels = make_data("softmax", 300, 30)
    penalty, signs = GroupLasso(np.arange(30) // 3, ratio), 2 * np.eye(3)[labels] - 1
    if outputs == "targets":
        model = tw.LinearRegressor(alpha=0.1, penalty=penalty, tol=1e-9).fit(X, signs)
        slopes = model.predict(X) - signs
    else:
        model = tw.LinearClassifier("squared_hinge", alpha=0.2, penalty=penalty, tol=1e-9).fit(X, labels)
        slopes = -2 * signs * np.maximum(1 - signs * model.decision_function(X), 0)
    assert_optimal(penalty, model.alpha, model.coef_.T, X.T @ slopes / len(X))


@pytest.mark.parametrize(("ratio", "density"), [(0, 1.0), (0, 0.05), (0.3, 0.05)])
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_a_path_on_working_sets_of_over_5000_features(kind, ratio, density):
    X, y = make_data(kind, 100, 5200, density=density)
    penalty = GroupLasso(np.random.default_rng(0).integers(0, 700, X.shape[1]), ratio)
    model = estimator(kind, penalty=penalty, tol=1e-9)
    given = X if density == 1 else scipy.sparse.csc_array(X)
    path = model.path(given, y, alphas=model.path(given, y, alphas=1).alphas[0] * np.array([0.8, 0.5]))
    for alpha, w, b, proof in zip(path.alphas, path.coefs, path.intercepts, path.certificates, strict=True):
        assert proof.converged
        assert proof.routes[0] == "working_set"
        slopes = (X @ w + b if kind == "squared" else expit(X @ w + b)) - y
        assert_optimal(penalty, alpha, w, X.T @ slopes / len(y))
