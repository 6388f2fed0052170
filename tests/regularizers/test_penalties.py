"""The built-in penalties, against CVXPY."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from proofs import assert_solved
from reference import KINDS, estimator, make_data
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import thalweg as tw
from thalweg.constraints import Ball, Box, L1Ball, NonNegative, Simplex
from thalweg.penalties import L1, L2, ElasticNet, GroupLasso, Quadratic

WIDTH = 8
WEIGHTS = np.array([0, 0.2, 3, 1, 0, 2, 0.5, 1])
GROUPS = list("abacbbdc")
DIFFERENCES = np.diff(np.eye(WIDTH), 2, axis=0)
PENALTIES = {
    "l1": L1(WEIGHTS),
    "l2": L2(WEIGHTS),
    "elastic": ElasticNet(0.4, WEIGHTS),
    "quadratic": Quadratic(DIFFERENCES.T @ DIFFERENCES),
    "sparse-quadratic": Quadratic(scipy.sparse.csr_array(DIFFERENCES.T @ DIFFERENCES)),
    "group": GroupLasso(GROUPS),
    "sparse-group": GroupLasso(GROUPS, 0.3),
}
UNITS = 10.0 ** np.array([-2, 2, 0, 1, -1, 2, -2, 0])
each_penalty = pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)


@each_penalty
@pytest.mark.parametrize("kind", KINDS)
def test_every_loss(kind, penalty):
    X, y = make_data(kind, 50, WIDTH)
    assert_solved(estimator(kind, alpha=0.03, penalty=penalty).fit(X, y), kind, X, y)


@each_penalty
@pytest.mark.parametrize("kind", ["squared", "softmax", "hinge"])
def test_badly_scaled_columns(kind, penalty):
    X, y = make_data(kind, 60, WIDTH)
    X = (X + 3) * UNITS
    assert_solved(estimator(kind, alpha=0.01, penalty=penalty).fit(X, y), kind, X, y)


@each_penalty
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_sparse_weighted_rows_and_partitions(kind, penalty):
    X, y = make_data(kind, 90, WIDTH, density=0.3)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    model = estimator(kind, alpha=0.01, penalty=penalty, fit_intercept=kind == "squared")
    assert_solved(model.fit(scipy.sparse.csr_array(X), y, weights), kind, X, y, weights)
    assert_solved(model.fit(da.from_array(X, chunks=(45, WIDTH)), y), kind, X, y)


@each_penalty
@pytest.mark.parametrize(
    "constraint", [NonNegative(), Box(-0.1, 0.2), Ball(0.3), L1Ball(0.5), Simplex()], ids=repr
)
def test_with_a_constraint(constraint, penalty):
    X, y = make_data("logistic", 50, WIDTH)
    assert_solved(
        estimator("logistic", alpha=0.02, penalty=penalty, constraint=constraint).fit(X, y), "logistic", X, y
    )


@pytest.mark.parametrize("name", ["l1", "elastic", "group", "sparse-group"])
@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax", "absolute"])
def test_a_path_starts_at_the_least_alpha_that_gives_zeros(kind, name):
    X, y = make_data(kind, 61, WIDTH)
    model, penalised = estimator(kind, penalty=PENALTIES[name]), WEIGHTS > 0 if "group" not in name else ...
    path = model.path(X, y, alphas=3)
    assert all(proof.converged for proof in path.certificates)
    assert not path.coefs[0].T[penalised].any()
    assert model.set_params(alpha=0.97 * path.alphas[0]).fit(X, y).coef_.T[penalised].any()


@each_penalty
def test_cross_validation_ends_in_the_fit_at_its_alpha(penalty):
    X, y = make_data("squared", 60, WIDTH)
    assert_solved(tw.LinearRegressorCV(alphas=4, cv=2, penalty=penalty).fit(X, y), "squared", X, y)
    model = tw.LinearClassifierCV(alphas=3, cv=2, penalty=penalty).fit(X, y > 0.5)
    assert_solved(model, "logistic", X, y > 0.5)


@each_penalty
def test_clone_warm_start_and_saving(penalty, tmp_path):
    X, y = make_data("logistic", 60, WIDTH)
    model = clone(tw.LinearClassifier(alpha=0.1, penalty=penalty, warm_start=True)).fit(X, y)
    assert_solved(model.set_params(alpha=0.01).fit(X, y), "logistic", X, y)
    tw.save(model, tmp_path / "model")
    loaded = tw.load(tmp_path / "model")
    assert loaded.penalty == penalty
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("name", ["elastic", "sparse-group"])
def test_a_grid_search_reaches_the_penalty(name):
    X, y = make_data("squared", 60, WIDTH)
    fitted = tw.LinearRegressor(alpha=0.1, penalty=PENALTIES[name]).fit(X, y)
    search = GridSearchCV(fitted, {"penalty__l1_ratio": [0.0, 0.5, 1.0]}, cv=2).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 3
    assert_solved(search.best_estimator_, "squared", X, y)


@pytest.mark.parametrize("name", ["l1", "l2", "quadratic"])
def test_over_5000_features(name):
    """Columns of zeros leave the optimum where it was, and the Hessian too large to factor."""
    X, y = make_data("logistic", 80, WIDTH, density=0.5)
    narrow, extra = PENALTIES[name], 5100
    if name == "quadratic":
        wide = Quadratic(scipy.sparse.block_diag([narrow.P, scipy.sparse.eye_array(extra)]))
    else:
        wide = type(narrow)(np.append(WEIGHTS, np.ones(extra)))
    padded = scipy.sparse.hstack([scipy.sparse.csr_array(X), scipy.sparse.csr_array((len(y), extra))])
    expected = tw.LinearClassifier(alpha=0.02, penalty=narrow).fit(X, y).certificate_
    found = tw.LinearClassifier(alpha=0.02, penalty=wide).fit(padded, y).certificate_
    assert found.converged
    assert -expected.gap - 1e-15 <= found.objective - expected.objective <= found.gap + 1e-15


@pytest.mark.parametrize(
    ("penalty", "complaint"),
    [
        (L1([1, 2]), "8 features"),
        (L2(-WEIGHTS), "0 or more"),
        (ElasticNet(1.5), "from 0 to 1"),
        (Quadratic(np.eye(3)), "8 features"),
        (Quadratic(-np.eye(WIDTH)), "semi-definite"),
        (Quadratic(np.tri(WIDTH)), "symmetric"),
        (GroupLasso([[0, 1], [2, 3]]), "8 features"),
        (GroupLasso([0, 0, 1, 1, 2, 2, np.nan, np.nan]), "missing"),
        (GroupLasso([*"aabbccd", None]), "missing"),
        ("l1", "thalweg.penalties"),
    ],
)
def test_bad_penalties_are_refused(penalty, complaint):
    with pytest.raises(ValueError, match=complaint):
        tw.LinearRegressor(penalty=penalty).fit(*make_data("squared", 20, WIDTH))


def test_a_penalty_and_l1_ratio_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        tw.LinearRegressor(l1_ratio=1, penalty=L2()).fit(*make_data("squared", 20, WIDTH))
