"""The routes for kinks, L1 terms and constraints on large problems, with an honest gap at each step."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from proofs import assert_bounds_error, assert_honest
from reference import KINKED, estimator, make_data, objective, optimum, violation
from routes import route_named
from sklearn.base import clone

import thalweg as tw
from thalweg.constraints import Ball, Box, L1Ball, NonNegative, Simplex
from thalweg.losses import REGRESSION, Hinge, envelope
from thalweg.matrices import Sparse
from thalweg.proofs.linear import certify
from thalweg.solvers.planning.planner import forcing
from thalweg.solvers.reductions import working_set

SPARSE_SOLUTIONS = {
    "L1": {"alpha": 0.03, "l1_ratio": 1.0},
    "elastic net": {"alpha": 0.06, "l1_ratio": 0.5},
    "L1Ball": {"alpha": 0.0, "constraint": L1Ball(1.0)},
    "Simplex": {"alpha": 0.0, "constraint": Simplex()},
    "NonNegative": {"alpha": 0.03, "l1_ratio": 0.9, "constraint": NonNegative()},
}
SETTINGS = {
    **SPARSE_SOLUTIONS,
    "Ball": {"alpha": 0.0, "constraint": Ball(0.5)},
    "Box": {"alpha": 0.01, "constraint": Box(-0.05, 0.1)},
}


def check_route(route, kind, shape, alpha, l1_ratio=0.0, constraint=None, fit_intercept=True):
    X, y = make_data(kind, *shape, density=0.6)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    best = optimum(kind, X, y, alpha, l1_ratio, constraint, fit_intercept, weights)
    model = estimator(kind, l1_ratio=l1_ratio, constraint=constraint, fit_intercept=fit_intercept)
    settings, goal = model._settings(), 1e-5 if kind in KINKED else 1e-7
    targets = model._data(X, y, weights, settings)[1]
    training = model._training(Sparse.from_scipy(scipy.sparse.csr_array(X)), targets, settings)
    problem = replace(training.problems[0], regularizer=settings.regularizer(alpha))
    bound = None
    with np.errstate(all="ignore"):
        for progress in route(problem, problem.start(), lambda value: 0.1 * goal * value):
            bound = progress.bound or certify(problem, progress.w, progress.dual())
            w = problem.origin.outward(bound.w)
            value = objective(kind, X, y, w[:-1].T, w[-1], alpha, l1_ratio, weights)
            assert_bounds_error(bound.gap, value, best)
            assert violation(constraint, w[:-1].T) <= 1e-14
            if bound.gap <= goal:
                break
    assert bound is not None, "the route stepped aside"
    assert bound.gap <= goal


@pytest.mark.parametrize("name", SPARSE_SOLUTIONS)
@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax", "hinge"])
def test_working_sets(monkeypatch, kind, name):
    monkeypatch.setattr(working_set, "_FEWEST", 5)
    check_route(route_named("working_set"), kind, (20, 120), **SPARSE_SOLUTIONS[name])


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("kind", ["squared", "poisson", "softmax", "absolute"])
def test_truncated_proximal_newton(kind, name):
    route = route_named("proximal_newton_cg")
    check_route(route, kind, (40, 15), **SETTINGS[name], fit_intercept=kind != "poisson")


@pytest.mark.parametrize("route", ["dual_coordinate_descent", "newton_cg", "row_space", "row_space_qr"])
@pytest.mark.parametrize("kind", KINKED)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_kinks_under_an_l2_penalty(route, kind, fit_intercept):
    check_route(route_named(route), kind, (20, 40), 0.3, fit_intercept=fit_intercept)


@pytest.mark.parametrize("loss", [Hinge(0.5), *(k() for k in REGRESSION.values() if k().has_prox)], ids=repr)
def test_the_compiled_envelope_equals_numpys(monkeypatch, loss):
    z = np.random.default_rng(0).normal(size=(envelope._WORTH_COMPILING, 1))
    y, smooth = np.sign(z[::-1]), envelope.Envelope(loss, 0.3)
    line = y, z, z[::-1] ** 2, np.abs(z) / len(z), 0.4
    rows, sums = smooth.along(*line)
    assert smooth.loop is not None
    monkeypatch.setattr(envelope, "_WORTH_COMPILING", np.inf)
    np.testing.assert_allclose(rows, smooth.along(*line)[0], atol=1e-12)
    np.testing.assert_allclose(sums, smooth.along(*line)[1], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "kind", "shape", "density", "params"),
    [
        ("working_set", "squared", (300, 1500), 0.01, {"alpha": 0.002, "l1_ratio": 1.0}),
        ("working_set", "logistic", (60, 500), 1.0, {"alpha": 0.002, "l1_ratio": 1.0}),
        ("working_set", "softmax", (200, 500), 0.02, {"alpha": 0.01, "l1_ratio": 0.5}),
        ("working_set", "logistic", (300, 1500), 0.01, {"alpha": 0.0, "constraint": L1Ball(10.0)}),
        ("working_set", "squared", (300, 1500), 0.01, {"alpha": 0.0, "constraint": Simplex()}),
        ("working_set", "absolute", (200, 800), 0.01, {"alpha": 0.005, "l1_ratio": 1.0}),
        ("proximal_newton_cg", "logistic", (300, 1500), 0.01, {"constraint": Box(-0.1, 0.2)}),
        ("proximal_newton_cg", "squared", (300, 1500), 0.01, {"constraint": Ball(1.0)}),
        ("dual_coordinate_descent", "hinge", (1500, 3000), 0.001, {}),
        ("row_space", "epsilon_insensitive", (40, 600), 1.0, {}),
    ],
)
def test_auto_at_sizes_that_select_each_route(name, kind, shape, density, params):
    X, y = make_data(kind, *shape, density=density)
    model = estimator(kind, **params).fit(X if density == 1 else scipy.sparse.csr_array(X), y)
    taken = model.certificate_.routes
    assert taken[0] == name
    assert name != "dual_coordinate_descent" or len(taken) == 1
    with forcing(name):  # alone, so that no later route can do the work
        assert clone(model).fit(X if density == 1 else scipy.sparse.csr_array(X), y).certificate_.converged
    assert model.certificate_.converged
    best = optimum(kind, scipy.sparse.csr_array(X), y, model.alpha_, model.l1_ratio, model.constraint)
    assert_honest(model, kind, X, y, best)
    assert violation(model.constraint, model.coef_) <= 1e-13


def test_the_intercept_leaps_when_no_row_is_at_its_kink():
    X = scipy.sparse.random_array((2001, 4000), density=0.005, format="csr", rng=0)
    proof = estimator("hinge", alpha=1.0).fit(X, np.arange(2001) % 2).certificate_
    assert proof.converged
    assert proof.routes == ("dual_coordinate_descent",)


@pytest.mark.parametrize(
    ("loss", "shape", "routes"),
    [
        ("hinge", (100, 2000), ("row_space", "interior_point")),
        ("squared_hinge", (500, 500), ("dual_coordinate_descent",)),
    ],
)
def test_piecewise_losses_on_few_rows_need_no_long_newton_run(loss, shape, routes):
    random = np.random.default_rng(0)
    X = random.normal(size=shape)
    y = X[:, :10].sum(axis=1) + random.normal(size=len(X)) > 0
    proof = tw.LinearClassifier(loss).fit(X, y).certificate_
    with forcing("row_space_qr" if shape[1] > shape[0] else "newton"):
        by_newton = tw.LinearClassifier(loss).fit(X, y).certificate_
    assert proof.converged
    assert proof.routes == routes
    assert abs(proof.objective - by_newton.objective) <= proof.gap + by_newton.gap + 1e-15
