"""What holds for smooth fits holds with kinks, L1 terms, constraints and a user's own loss."""

import cvxpy as cp
import numpy as np
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_allclose
from own_losses import Expectile, LeaningTube
from proofs import assert_honest
from reference import estimator, make_data, optimum
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import thalweg as tw
from thalweg.constraints import Ball, Box, L1Ball, NonNegative, Simplex
from thalweg.matrices import Sparse, as_matrix

MIXES = [
    ("hinge", {}),
    ("absolute", {"l1_ratio": 0.5}),
    ("quantile", {"constraint": Ball(0.3)}),
    ("epsilon_insensitive", {"constraint": NonNegative()}),
    ("squared", {"l1_ratio": 1.0}),
    ("logistic", {"constraint": Simplex()}),
    ("softmax", {"l1_ratio": 0.5, "constraint": Box(-0.1, 0.3)}),
    ("poisson", {"constraint": L1Ball(0.3)}),
]


@pytest.mark.parametrize(("kind", "params"), MIXES)
def test_weights_equal_repeated_rows(kind, params):
    X, y = make_data(kind, 50, 4)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    repeated = estimator(kind, **params).fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = estimator(kind, **params).fit(X, y, counts)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-7)
    assert weighted.certificate_.objective == pytest.approx(repeated.certificate_.objective, rel=1e-9)


@pytest.mark.parametrize(("kind", "params"), MIXES)
def test_sparse_equals_dense(kind, params):
    X, y = make_data(kind, 900, 40, density=0.1)
    forms = scipy.sparse.csr_array(X), X
    assert [isinstance(as_matrix(form), Sparse) for form in forms] == [True, False]
    sparse, dense = (estimator(kind, alpha=0.003, tol=1e-9, **params).fit(form, y) for form in forms)
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-3)
    assert sparse.certificate_.objective == pytest.approx(dense.certificate_.objective, rel=2e-9)


@pytest.mark.parametrize("params", [{}, {"l1_ratio": 0.5, "constraint": Ball(0.5)}])
def test_one_against_the_rest_adds_objectives_and_gaps(params):
    X, y = make_data("softmax", 60, 4)
    model = tw.LinearClassifier("hinge", tol=1e-3, **params).fit(X, y)
    parts = [clone(model).fit(X, y == k) for k in range(3)]
    assert_allclose(model.coef_, np.vstack([part.coef_ for part in parts]))
    for name in "objective", "gap":
        total = sum(getattr(part.certificate_, name) for part in parts)
        assert getattr(model.certificate_, name) == pytest.approx(total)


def positive(x):
    return cp.pos(x) if isinstance(x, cp.Expression) else np.maximum(x, 0)


def huber(r):
    return reference.REGRESSION["huber"][isinstance(r, cp.Expression)](r)


# loss, its formula in the residual or the margin, the target's units
OTHER_LOSSES = {
    "quantile": (tw.losses.Quantile(0.9), lambda r: 0.1 * positive(r) + 0.9 * positive(-r), 1),
    "margin": (tw.losses.Hinge(2.5), lambda m: positive(2.5 - m), 1),
    "tube": (tw.losses.EpsilonInsensitive(0.7), lambda r: positive(r - 0.7) + positive(-r - 0.7), 1),
    "huber in large units": (tw.losses.Huber(), huber, 1e5),
    "expectile": (Expectile(), lambda r: positive(r) ** 2 / 2 + 2 * positive(-r) ** 2, 1),
    "leaning tube": (LeaningTube(), lambda r: positive(r - 0.3) + 2 * positive(-r - 0.1), 1),
}


def check_loss(monkeypatch, name, shape, density=1.0, alpha=0.02, **params):
    loss, formula, units = OTHER_LOSSES[name]
    classifies = isinstance(loss, tw.losses.Hinge)
    table = reference.CLASSIFICATION if classifies else reference.REGRESSION
    monkeypatch.setitem(table, name, [lambda r: formula(units * r) / units] * 2)  # CVXPY needs values near 1
    X, y = make_data(name, *shape, density=density)
    best = units * optimum(name, X, y, alpha, **params)
    monkeypatch.setitem(table, name, [formula] * 2)
    X, y = X * units, y * units
    model = estimator(name, alpha=alpha * units, **params).set_params(loss=loss)
    model.fit(X if density == 1 else scipy.sparse.csr_array(X), y)
    assert model.certificate_.converged
    assert_honest(model, name, X, y, best)


@pytest.mark.parametrize("name", OTHER_LOSSES)
@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((60, 5), {"alpha": 0.0}),
        ((60, 5), {"l1_ratio": 1.0}),
        ((60, 5), {"constraint": Simplex()}),
        ((15, 80), {}),
        ((15, 30), {"l1_ratio": 0.5, "constraint": Ball(0.5)}),
    ],
)
def test_other_parameters_and_own_losses(monkeypatch, name, shape, params):
    check_loss(monkeypatch, name, shape, **params)


@pytest.mark.parametrize("name", ["expectile", "leaning tube"])
@pytest.mark.parametrize(
    ("shape", "density", "params"),
    [((12_000, 3), 1.0, {}), ((1500, 3000), 0.001, {}), ((200, 800), 0.01, {"l1_ratio": 1.0})],
    ids=["tall", "wide sparse", "working set"],
)
def test_own_losses_on_large_problems(monkeypatch, name, shape, density, params):
    check_loss(monkeypatch, name, shape, density, alpha=0.005, **params)


@pytest.mark.parametrize(
    "model",
    [
        tw.LinearClassifier("hinge"),
        tw.LinearClassifier(l1_ratio=0.5),
        tw.LinearRegressor("absolute"),
        tw.LinearRegressor(constraint=Ball(2.0)),
    ],
    ids=repr,
)
def test_check_estimator(model):
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_variable_width_string_labels():
    X, y = np.arange(20.0)[:, None], np.repeat(["no", "yes"], 10).astype("T")
    assert tw.LinearClassifierCV(alphas=[0.1]).fit(X, y).score(X, y) == 1


def test_a_constraint_far_from_the_targets_scale():
    X, y = make_data("absolute", 60, 4)
    params = {"alpha": 0.01, "constraint": tw.constraints.Simplex()}
    model = tw.LinearRegressor("absolute", **params).fit(X, 1e-9 * y)
    assert model.certificate_.objective == pytest.approx(optimum("absolute", X, 1e-9 * y, **params), rel=1e-6)
