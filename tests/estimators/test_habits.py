"""What people do with scikit-learn's estimators, beyond its documented interface."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import thalweg as tw

X = np.random.default_rng(0).normal(size=(50, 2)) + np.array([0, 30])
SCORES = X @ [2, -1] + 30
CLASSIFIERS = [
    tw.LogisticRegression(),
    tw.LinearSVC(),
    tw.LinearClassifier(),
    tw.LinearClassifierCV(alphas=2),
]
CLASSIFIERS += [
    tw.Perceptron(average=True, max_epochs=2),
    tw.OnlineClassifier(),
    tw.OnlineClassifier(step=0.1),
]
REGRESSORS = [tw.LinearRegression(), tw.Ridge(), tw.Lasso(), tw.LinearSVR(), tw.QuantileRegressor()]
REGRESSORS += [tw.LinearRegressor(), tw.OnlineRegressor()]


@pytest.mark.filterwarnings("ignore:The perceptron found no clean pass")
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=repr)
def test_coefficients_set_by_hand_predict_and_save(model, form, fitted, tmp_path):
    classifies = model in CLASSIFIERS
    model = clone(model).fit(X, X[:, 0] > 0) if fitted else clone(model)
    if classifies:
        model.coef_, model.intercept_, model.classes_ = form([[2, -1]]), form([30]), form(["no", "yes"])
    else:
        model.coef_, model.intercept_ = form([2, -1]), 30
    tw.save(model, tmp_path / "m")
    for same in model, tw.load(tmp_path / "m"):
        assert_allclose(same.decision_function(X) if classifies else same.predict(X), SCORES, atol=1e-9)
        if classifies:
            assert_array_equal(same.predict(X), np.where(SCORES > 0, "yes", "no"))
        with pytest.raises(ValueError, match="features"):
            same.predict(X[:, :1])


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("levels", [3, 100], ids=["dense", "sparse"])
def test_a_global_choice_of_output_changes_no_prediction(output, levels):
    rows = np.arange(300)
    table = pd.DataFrame(
        {"x": np.sin(rows), "shop": [f"s{row % levels}" for row in rows], "y": np.sin(rows) > 0.2}
    )
    pipeline = make_pipeline(tw.TableEncoder(), tw.LinearClassifier())

    def probabilities():
        piped = pipeline.fit(table[["x", "shop"]], table["y"]).predict_proba(table[["x", "shop"]])
        return tw.fit_table(table, "y", alpha=0.01).predict_proba(table), piped

    expected = probabilities()
    with sklearn.config_context(transform_output=output):
        assert_allclose(probabilities(), expected, atol=1e-3)
