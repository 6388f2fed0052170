"""Polynomial kernels on unscaled columns, against exact arithmetic and CVXPY on scikit-learn's monomials."""

import math
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from hostile import polynomials
from hostile.small import make_case
from sklearn.datasets import load_wine
from sklearn.preprocessing import PolynomialFeatures

import thalweg as tw
from thalweg.kernels import Polynomial
from thalweg.kernels.features.monomials import Monomials, monomial_count


def table(kind, rows=150):
    random = np.random.default_rng(0)
    Z = random.normal(size=(rows, 2))
    y = np.sin(2 * Z[:, 0]) + Z[:, 0] * Z[:, 1] + 0.3 * random.normal(size=rows)
    return {"units": Z * [3, 2000], "offsets": Z + 100}[kind], y


def exact_products(left, matrix, right):
    """left matrix⁻¹ right for whole numbers, by Bareiss's elimination."""
    system, previous = np.c_[matrix, right], 1
    for k in range(len(system)):
        pivot = system[k].copy()
        system = (system * pivot[k] - np.outer(system[:, k], pivot)) // previous
        system[k], previous = pivot, pivot[k]
    return np.array([float(Fraction(product, previous)) for product in left @ system[:, -1]])


def exact_ridge(X, y, degree, queries):
    """The predictions of KernelRidge(alpha=1, gamma=1, coef0=1)."""
    X, y, queries, identity = (a.astype(object) for a in (X, y, queries, np.eye(len(X), dtype=int)))
    return exact_products((queries @ X.T + 1) ** degree, (X @ X.T + 1) ** degree + identity, y)


@pytest.mark.parametrize("coef0", [0, 2])
@pytest.mark.parametrize("shape", [(20, 3), (3, 6)])
def test_monomials_give_the_kernel(shape, coef0):
    X, new = np.random.default_rng(0).normal(size=(2, *shape))
    kernel = Polynomial(4, 0.7, coef0)
    monomials = Monomials.spanning(kernel, X)
    assert monomials.n_monomials <= monomial_count(kernel, shape[1])
    expected = (0.7 * new @ X.T + coef0) ** 4
    np.testing.assert_allclose(monomials.times(new, monomials.of(X).T), expected, atol=1e-10)


@pytest.mark.parametrize("degree", [2, 3, 5])
@pytest.mark.parametrize(("centre", "spread"), [(0, [9, 3000]), (2000, [20, 20]), (50, [9, 90, 900, 30])])
def test_kernel_ridge_predicts_as_exact_arithmetic_does(centre, spread, degree):
    random = np.random.default_rng(1)
    X = (centre + random.normal(size=(50, len(spread))) * spread).round().astype(int)
    y = random.integers(-9, 10, 40)
    model = tw.KernelRidge(kernel="poly", degree=degree, gamma=1).fit(X[:40], y)
    assert model.certificate_.converged
    assert model.certificate_.proven
    np.testing.assert_allclose(model.predict(X), exact_ridge(X[:40], y, degree, X), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("degree", [3, 5])
@pytest.mark.parametrize("kind", ["svr", "svc", "logistic"])
def test_other_losses_reach_the_optimum(kind, degree):
    X, y = table("units")
    expander = PolynomialFeatures(degree).fit(X)
    ways = [math.comb(degree, i) * math.comb(degree - i, j) for i, j in expander.powers_]
    features = expander.transform(X) * np.sqrt(ways)
    sizes, signs = np.abs(features).max(axis=0), np.sign(y)
    v, b = cp.Variable(len(sizes)), cp.Variable()
    z, options = features / sizes @ v + b, {"kernel": "poly", "degree": degree, "gamma": 1, "coef0": 1}
    model, losses = {
        "svr": (tw.SVR(**options), cp.pos(cp.abs(y - z) - 0.1)),
        "svc": (tw.SVC(**options), cp.pos(1 - cp.multiply(signs, z))),
        "logistic": (
            tw.KernelClassifier("logistic", Polynomial(degree, 1)),
            cp.logistic(-cp.multiply(signs, z)),
        ),
    }[kind]
    best = cp.Problem(cp.Minimize(cp.sum(losses) + cp.sum_squares(v / sizes) / 2)).solve(cp.CLARABEL)
    model.fit(X, y if kind == "svr" else signs)
    assert model.certificate_.converged
    assert model.certificate_.proven
    assert model.certificate_.objective == pytest.approx(best / len(y), rel=1e-5)
    scores = model.predict(X) if kind == "svr" else model.decision_function(X)
    np.testing.assert_allclose(scores, z.value, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("degree", [3, 4, 5])
@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_columns_far_from_0_converge(loss, degree):
    model = tw.KernelRegressor(loss, Polynomial(degree)).fit(*table("offsets"))
    assert model.certificate_.converged
    assert model.certificate_.proven


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_model_on_monomials_has_classes_is_saved_and_is_forgotten(store, tmp_path):
    X, y = load_wine(return_X_y=True)
    X = X[:, [0, 6, 9, 12]]
    model = tw.SVC(kernel="poly", degree=4, gamma=1).fit(store(X), y)
    assert model.certificate_.converged
    assert model.monomial_coef_.shape == (3, 35)
    assert model.score(store(X), y) == 1
    tw.save(model, tmp_path / "model.thalweg")
    loaded = tw.load(tmp_path / "model.thalweg")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.full((1, 4), np.nan))
    model.set_params(kernel="rbf", gamma="scale").fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X), tw.SVC().fit(X, y).decision_function(X))


@pytest.mark.parametrize("centres", [10, 30])
def test_centres_give_the_optimum_on_their_span(centres):
    """Degree 4 has 15 monomials here, so 30 centres span them all."""
    X, y = table("units", 60)
    X, y = X.round().astype(int), (10 * y).round().astype(int)
    model = tw.KernelRegressor(kernel=Polynomial(4, 1), centers=centres, fit_intercept=False).fit(X, y)
    assert model.certificate_.converged
    assert model.certificate_.restricted
    if centres == 30:
        expected = exact_ridge(X, y, 4, X)
    else:
        values = (X.astype(object) @ X[model.support_].astype(object).T + 1) ** 4
        expected = exact_products(
            values, values.T @ values + values[model.support_], values.T @ y.astype(object)
        )
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-3)


@pytest.mark.parametrize(("offset", "spread"), [(1e7, 1), (0, 1e8)])
def test_each_monomial_of_equal_columns_keeps_its_own_precision(offset, spread):
    X = np.tile(offset + spread * np.random.default_rng(0).normal(size=(20, 1)), 2)
    monomials = Monomials.spanning(Polynomial(3, 0.7), X)
    expected = polynomials.monomials(X, monomials.axes, 3).astype(float)
    assert (np.abs(monomials.of(X) - expected) <= 1e-11 * np.abs(expected).max(axis=0)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", [1411, 4535])
def test_the_gap_covers_the_rounding_of_the_monomials(seed):
    """These have large offsets, which only huge coefficients that cancel can undo."""
    case = make_case(seed)
    model = case.fit()
    assert hasattr(model, "monomial_coef_")
    assert abs(model.certificate_.objective - case.objective(model)) <= model.certificate_.gap
