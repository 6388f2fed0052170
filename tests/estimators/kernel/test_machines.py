"""Kernel machines against CVXPY on a factor of the Gram matrix, and against their own definition."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from proofs import assert_bounds_error
from reference import KINDS, REGRESSION, make_data, objective, optimum
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import thalweg as tw
from thalweg.estimators.kernel import base, exact
from thalweg.solvers.kernel import smo

GAMMA = 0.3


def gaussian(A, B):
    return np.exp(-GAMMA * cdist(A, B, "sqeuclidean"))


def factor(gram):
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13])


def machine(kind, **params):
    params = {"kernel": tw.kernels.Gaussian(GAMMA), **params}
    if kind in REGRESSION or kind == "poisson":
        return tw.KernelRegressor(kind, **params)
    return tw.KernelClassifier({"softmax": "logistic", "squared_margin": "squared"}.get(kind, kind), **params)


def objective_of(model, kind, X, y, weights=None):
    a, support = np.atleast_2d(model.dual_coef_), X[model.support_]
    mean_loss = objective(kind, gaussian(X, support), y, a, model.intercept_, 0.0, weights=weights)
    return mean_loss + model.alpha_ / 2 * np.vdot(a, a @ gaussian(support, support))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_every_loss_reaches_the_optimum(kind, fit_intercept):
    X, y = make_data(kind, 50, 3)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = machine(kind, alpha=0.004, fit_intercept=fit_intercept).fit(X, y, weights)
    best = optimum(kind, factor(gaussian(X, X)), y, 0.004, fit_intercept=fit_intercept, weights=weights)
    proof, value = model.certificate_, objective_of(model, kind, X, y, weights)
    assert proof.proven
    assert not proof.restricted
    assert proof.relative_gap < 1e-9
    assert proof.objective == pytest.approx(value, rel=1e-11)
    assert value == pytest.approx(best, rel=1e-6)
    assert_bounds_error(proof.gap, value, best)


@pytest.mark.parametrize(
    ("kind", "alpha", "fit_intercept", "shrinking"),
    [
        ("hinge", None, True, False),
        ("hinge", 1e-4, True, True),
        ("hinge", None, False, True),
        ("epsilon_insensitive", 1e-4, True, True),
        ("quantile", None, False, False),
        ("huber", None, True, True),
        ("squared_hinge", 1e-4, True, False),
    ],
)
def test_the_gap_of_a_large_fit_is_that_of_its_coefficients(
    kind, alpha, fit_intercept, shrinking, monkeypatch
):
    """Working sets, parked rows and float32 scores must leave no trace in the proof."""
    if shrinking:
        monkeypatch.setattr(smo, "_FEW_ROWS", 0)
    X, y = make_data(kind, 1100, 4)
    rough = machine(kind, alpha=alpha, fit_intercept=fit_intercept, tol=1e-2).fit(X, y)
    fine = machine(kind, alpha=alpha, fit_intercept=fit_intercept, tol=1e-8).fit(X, y)
    for model in rough, fine:
        assert model.certificate_.objective == pytest.approx(objective_of(model, kind, X, y), rel=1e-10)
        assert model.certificate_.relative_gap <= model.tol
    assert_bounds_error(rough.certificate_.gap, rough.certificate_.objective, fine.certificate_.objective)
    assert_bounds_error(fine.certificate_.gap, fine.certificate_.objective, rough.certificate_.objective)


@pytest.mark.parametrize("kernel", [tw.kernels.Gaussian(GAMMA), "linear"], ids=["gaussian", "linear"])
def test_one_vs_one_is_a_machine_for_each_pair_under_the_global_weight(kernel):
    X, y = make_blobs(120, centers=4, cluster_std=3, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = machine("hinge", kernel=kernel).fit(X, y, weights)
    votes, total = np.zeros((len(y), 4)), 0.0
    for i, j in itertools.combinations(range(4), 2):
        rows = (y == i) | (y == j)
        pair = machine("hinge", kernel=kernel).fit(X[rows], y[rows], weights[rows])
        votes[np.arange(len(y)), pair.predict(X)] += 1
        total += pair.certificate_.objective * weights[rows].sum() / weights.sum()
    assert model.certificate_.objective == pytest.approx(total, rel=1e-9)
    np.testing.assert_array_equal(model.decision_function(X).round(), votes)
    np.testing.assert_array_equal(np.bincount(y[model.support_]), model.n_support_)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("classes", [2, 5])
def test_classes_from_float32_scores_are_those_from_float64(loss, classes, monkeypatch):
    X, y = make_blobs(400, centers=classes, cluster_std=3, random_state=1)
    model = tw.KernelClassifier(loss, alpha=1e-5).fit(X, y)
    inside, outside = X[model.predict(X) == 0][:50], X[model.predict(X) != 0][:50]
    inside, outside = inside[: len(outside)], outside[: len(inside)]
    for _ in range(25):  # to within float32's rounding of the boundary
        middle = (inside + outside) / 2
        stays = (model.predict(middle) == 0)[:, None]
        inside, outside = np.where(stays, middle, inside), np.where(stays, outside, middle)
    monkeypatch.setattr(base, "_WORTH_FLOAT32", 0)
    queries = np.vstack([inside, outside, X])
    scores = model.decision_function(queries)
    np.testing.assert_array_equal(
        model.predict(queries), scores > 0 if classes == 2 else scores.argmax(axis=1)
    )


def test_all_ways_to_give_a_kernel_agree():
    X, y = make_blobs(60, centers=3, cluster_std=3, random_state=2)
    new, weights = X[:9] + 0.5, np.arange(60) % 3
    expected = machine("hinge").fit(X, y, weights).decision_function(new)
    ways = [
        ("precomputed", gaussian(X, X), gaussian(new, X)),
        (gaussian, X, new),
        (lambda a, b: np.exp(-GAMMA * abs(a - b) ** 2), list(X @ [1, 1j]), list(new @ [1, 1j])),
        (tw.kernels.Gaussian(GAMMA / 2) ** 2, scipy.sparse.coo_array(X), new),
    ]
    for kernel, objects, queries in ways:
        model = tw.KernelClassifier(kernel=kernel).fit(objects, y, weights)
        np.testing.assert_allclose(model.decision_function(queries), expected, atol=1e-7)
        assert model.certificate_.proven


def test_a_dear_kernel_is_evaluated_once_for_each_pair():
    calls = []
    sets = [frozenset(np.flatnonzero(row)) for row in np.random.default_rng(0).random((90, 8)) < 0.5]
    model = tw.KernelClassifier(kernel=lambda a, b: calls.append(1) or len(a & b))
    model.fit(sets, [(0 in s) + (1 in s) for s in sets])
    assert len(calls) < 0.55 * 90**2
    assert model.predict([{0, 1, 5}, {4}]).tolist() == [2, 0]


def test_the_linear_kernel_gives_the_linear_model():
    X, y = make_data("hinge", 200, 5)
    model, linear = tw.KernelClassifier(kernel="linear").fit(X, y), tw.LinearClassifier("hinge").fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), linear.decision_function(X), atol=1e-9)
    np.testing.assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-7)
    assert len(model.support_) < len(y)
    assert not hasattr(model.set_params(kernel="gaussian").fit(X, y), "coef_")


@pytest.mark.parametrize("kind", ["hinge", "squared"])
def test_an_indefinite_kernel_claims_no_proof(kind):
    X, y = make_data(kind, 80, 3)
    model = machine(kind, kernel="precomputed").fit(np.tanh(X @ X.T - 1), y)
    assert not model.certificate_.proven


def test_a_target_far_from_zero_loses_no_digits():
    X, y = make_data("absolute", 100, 2)
    near, far = (machine("absolute").fit(X, y.round(3) + offset) for offset in (0, 2.0**30))
    np.testing.assert_allclose(far.predict(X) - 2.0**30, near.predict(X), atol=1e-4)


def test_a_fit_with_no_support_predicts_its_intercept():
    model = tw.KernelRegressor("epsilon_insensitive", alpha=1).fit([[0], [1], [2]], [5.0, 5.1, 5.05])
    assert len(model.support_) == 0
    assert model.predict([[7]]) == pytest.approx([5.05])
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[np.nan]])


def test_the_linear_kernel_without_a_penalty_has_an_expansion():
    X, y = make_data("softmax", 60, 3)
    model = tw.KernelClassifier("logistic", "linear", alpha=0).fit(X, y)
    np.testing.assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-10)


def test_several_targets_are_separate_fits():
    X, y = make_data("absolute", 60, 2)
    both = machine("absolute").fit(X, np.c_[y, 100 * y**2]).predict(X)
    for k, target in enumerate([y, 100 * y**2]):
        np.testing.assert_allclose(both[:, k], machine("absolute").fit(X, target).predict(X), rtol=1e-7)


@pytest.mark.parametrize(
    "kernel", [tw.kernels.Gaussian(), tw.kernels.Gaussian() ** 2], ids=["plain", "power"]
)
def test_the_gram_matrix_is_not_held_beyond_the_budget(kernel, monkeypatch):
    monkeypatch.setattr(exact, "_COSTLY_KERNEL", 0.0)
    X, y = make_data("hinge", 4000, 4)
    model = machine("hinge", kernel=kernel, memory=2e7, n_threads=2).fit(X, y)
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7 < 4 * len(y) ** 2


def test_the_result_does_not_depend_on_threads():
    X, y = make_blobs(3000, centers=3, cluster_std=4, random_state=0)
    one, three = (tw.KernelClassifier(n_threads=count).fit(X, y) for count in (1, 3))
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)


def test_a_fit_out_of_time_says_so_and_keeps_an_honest_gap():
    X, y = make_data("hinge", 2000, 4)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        hurried = machine("hinge", max_time=0).fit(X, y).certificate_
    assert not hurried.converged
    assert_bounds_error(hurried.gap, hurried.objective, machine("hinge").fit(X, y).certificate_.objective)


def test_searches_and_pickles_work():
    X, y = make_data("hinge", 90, 2)
    search = GridSearchCV(machine("hinge"), {"kernel__gamma": [GAMMA, 1e3]}, cv=3).fit(X, y)
    tabulated = cross_val_score(tw.KernelClassifier(kernel="precomputed"), gaussian(X, X), y, cv=3)
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(tabulated.mean())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"centers": 0}, np.eye(2), "centers must be"),
        ({"memory": 2}, np.eye(2), "in bytes"),
        ({"alpha": -1}, np.eye(2), "alpha must be"),
        ({"kernel": "precomputed"}, np.ones((2, 3)), "square"),
        ({"kernel": "spectrum"}, "ab", "a list or an array"),
        ({"kernel": "spectrum"}, np.array([["a", "b"], ["c", "d"]]), "one column"),
        ({}, [[0.0], [np.nan]], "NaN"),
    ],
)
def test_bad_input_is_named_and_leaves_the_estimator_unfitted(params, X, message):
    model = tw.KernelClassifier(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(X, [0, 1])
    assert not hasattr(model, "classes_")


@parametrize_with_checks([tw.KernelClassifier(), tw.KernelClassifier("logistic"), tw.KernelRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
