"""The general estimators as members of scikit-learn's world."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import SMOOTH, estimator, make_data
from scipy.special import expit, softmax
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

import thalweg as tw


def assert_same_model(first, second):
    assert_allclose(first.coef_, second.coef_, atol=1e-8)
    assert_allclose(first.intercept_, second.intercept_, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        tw.LinearClassifier(),
        tw.LinearClassifier("squared_hinge"),
        tw.LinearRegressor(),
        tw.LinearRegressor("huber"),
    ],
    ids=repr,
)
def test_check_estimator(model):
    results = check_estimator(model, on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_grid_search_in_processes_reaches_into_the_loss():
    X, y = make_data("huber", 90, 3)
    y[::9] += 30

    def pipeline(delta):
        return make_pipeline(StandardScaler(), tw.LinearRegressor(tw.losses.Huber(delta)))

    deltas, scoring, template = [100.0, 0.5], "neg_median_absolute_error", pipeline(1.0)
    grid = {"linearregressor__loss__delta": deltas}
    search = GridSearchCV(template, grid, scoring=scoring, cv=3, n_jobs=2).fit(X, y)
    expected = [cross_val_score(pipeline(delta), X, y, scoring=scoring, cv=3).mean() for delta in deltas]
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert (search.best_estimator_[-1].loss.delta, template[-1].loss.delta) == (0.5, 1.0)


def test_pickle_keeps_the_model_and_its_proof_but_not_the_data():
    X, y = make_data("softmax", 2000, 5)
    model = tw.LinearClassifier().fit(X, y)
    copy = pickle.loads(stored := pickle.dumps(model))
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert copy.certificate_.gap == model.certificate_.gap
    assert len(stored) < len(X)


@pytest.mark.parametrize("kind", SMOOTH)
def test_weights_equal_repeated_rows(kind):
    X, y = make_data(kind, 50, 4)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    repeated = estimator(kind).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_model(estimator(kind).fit(X, y, counts), repeated)


@pytest.mark.parametrize("kind", ["logistic", "softmax"])
@pytest.mark.parametrize("class_weight", ["balanced", {1: 5.0}])
def test_class_weights_multiply_sample_weights(kind, class_weight):
    X, y = make_data(kind, 60, 4)
    counts = 1 + 2 * (y == 0) + (X[:, 0] > 0)
    X_long, y_long = X.repeat(counts, axis=0), y.repeat(counts)
    expected = estimator(kind).fit(X_long, y_long, compute_sample_weight(class_weight, y_long))
    assert_same_model(estimator(kind, class_weight=class_weight).fit(X, y, counts), expected)


@pytest.mark.parametrize("kind", ["logistic", "softmax", "poisson"])
def test_a_warm_start_saves_steps_and_changes_no_result(kind):
    X, y = make_data(kind, 100, 4)
    X += 1000
    model = estimator(kind, warm_start=True, tol=1e-8).fit(X, y)
    assert model.n_iter_ > model.fit(X, y).n_iter_ == 1
    for params, features in ({"alpha": 1.0}, X), ({"fit_intercept": False}, X - 1000), ({}, X[:, :2] - 1000):
        model.set_params(tol=None, **params).fit(features, y)
        assert_same_model(
            model,
            estimator(kind, **params | {"alpha": 1.0, "fit_intercept": model.fit_intercept}).fit(features, y),
        )


@pytest.mark.parametrize("kind", ["softmax", "exponential", "cosh", "poisson"])
def test_a_warm_start_from_data_in_other_units_does_no_harm(kind):
    X, y = make_data(kind, 100, 4)
    model = estimator(kind, warm_start=True).fit(X, y).fit(1e9 * X, y[::-1])
    assert_same_model(model, estimator(kind).fit(1e9 * X, y[::-1]))


@pytest.mark.parametrize("kind", ["squared", "huber", "poisson"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_several_targets_equal_separate_fits(kind, outputs):
    X, y = make_data(kind, 60, 4)
    Y = np.column_stack([y, 20 * y[::-1], y + 100])[:, :outputs]
    model, parts = estimator(kind).fit(X, Y), [estimator(kind).fit(X, target) for target in Y.T]
    assert (model.coef_.shape, model.intercept_.shape) == ((outputs, 4), (outputs,))
    assert_allclose(model.predict(X), np.column_stack([part.predict(X) for part in parts]), atol=1e-7)
    assert model.certificate_.objective == pytest.approx(sum(part.certificate_.objective for part in parts))


@pytest.mark.parametrize("loss", ["squared_hinge", "exponential", "squared"])
def test_other_losses_go_one_against_the_rest(loss):
    X, y = make_data("softmax", 60, 4)
    model = tw.LinearClassifier(loss).fit(X, y)
    expected = [tw.LinearClassifier(loss).fit(X, y == k).decision_function(X) for k in range(3)]
    assert_allclose(model.decision_function(X), np.transpose(expected), atol=1e-8)
    assert not hasattr(model, "predict_proba")


def test_probabilities_follow_the_scores_even_far_from_the_data():
    X, y = make_data("softmax", 60, 4)
    far = np.vstack([X, 1e4 * X])
    two, three = tw.LinearClassifier().fit(X, y > 0), tw.LinearClassifier().fit(X, y)
    assert_allclose(two.predict_proba(far)[:, 1], expit(two.decision_function(far)), atol=1e-300)
    assert_allclose(
        two.predict_log_proba(far)[:, 0], -np.logaddexp(0, two.decision_function(far)), atol=1e-15
    )
    assert_allclose(three.predict_proba(far), softmax(three.decision_function(far), axis=1))


def test_the_default_alpha():
    X, y = make_data("squared", 50, 2)
    assert tw.LinearRegressor().fit(X, y, np.full(50, 2)).alpha_ == 1 / 100
    assert tw.LinearRegressor("huber").fit(X, 1000 * y).alpha_ == pytest.approx(1 / (50 * 1000 * y.std()))
