"""Small inputs on which other libraries go wrong, mostly without a warning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import thalweg as tw

LOSSES = ["logistic", "hinge", "squared_hinge"]


def column(values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("unit", [1e5, 1e7])
def test_large_values_do_not_stall_the_svm(unit):
    X, y = column(range(1, 7)) * unit, np.array([-1, -1, 1, -1, 1, 1])
    model = tw.LinearClassifier("hinge").fit(X, y)
    total = np.maximum(1 - y * model.decision_function(X), 0).sum() + model.coef_[0, 0] ** 2 / 2
    assert total == pytest.approx(8 / 3, rel=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_extreme_values(loss):
    X = column([-2, -1, 1, 2]) * 1e90
    assert tw.LinearClassifier(loss).fit(X, [0, 0, 1, 1]).predict(X).tolist() == [0, 0, 1, 1]


def test_a_column_with_a_large_offset():
    steps = np.arange(10)
    model = tw.LinearClassifier().fit(1.8e9 + 60 * column(steps), steps > 4)
    assert model.coef_[0, 0] == pytest.approx(0.19147, abs=1e-5)


def test_columns_on_different_scales():
    X = np.column_stack([np.arange(1, 7) * 1e7, [0, 1, 0, 1, 1, 0]])
    assert_allclose(tw.LinearRegressor(alpha=0).fit(X, 5 * X[:, 1]).coef_ * [1e7, 1], [0, 5], atol=1e-12)


@pytest.mark.parametrize("loss", sorted(set(tw.losses.REGRESSION) - {"poisson"}))
def test_no_step_size_diverges(loss):
    X = column(range(100, 1001, 100))
    assert tw.LinearRegressor(loss).fit(X, 2 * X[:, 0] + 1).coef_[0] == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_plateau_is_not_convergence(loss):
    X = column(range(1, 21))
    assert tw.LinearClassifier(loss).fit(X, X[:, 0] > 17).score(X, X[:, 0] > 17) == 1


@pytest.mark.parametrize("loss", LOSSES)
def test_the_intercept_is_not_penalised(loss):
    model = tw.LinearClassifier(loss).fit(column(range(100, 104)), [0, 0, 1, 1])
    room = 0.5 if loss == "hinge" else 1e-6  # for the hinge, every boundary from 101 to 102 is optimal
    assert -model.intercept_[0] / model.coef_[0, 0] == pytest.approx(101.5, abs=room)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_class_with_no_weight_is_never_predicted(loss):
    X = column([0, 1, 10, 11, 20, 21])
    model = tw.LinearClassifier(loss).fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert model.predict(X).tolist() == list("bbbbcc")


@pytest.mark.parametrize("model", [*map(tw.LinearClassifier, LOSSES), tw.LinearRegressor("huber")], ids=repr)
def test_defaults_ignore_a_row_with_no_weight(model):
    X, y = column([0, 1, 2, 3, 1000]), np.array([0, 0, 1, 1, 1])
    weighted = model.fit(X, y, [1, 1, 1, 1, 0]).coef_
    assert_allclose(weighted, model.fit(X[:4], y[:4]).coef_, rtol=1e-9)


@pytest.mark.parametrize("y", [[0, 0, 0, 0, 0, 0, 1], [0, 0, 0, 2, 0, 0, 1]])
def test_probabilities_agree_with_predictions(y):
    model, grid = tw.LinearClassifier().fit(column([0, 1, 2, 3, 4, 5, 9]), y), column(range(-50, 50))
    assert (model.predict_proba(grid).argmax(axis=1) == model.predict(grid)).all()
