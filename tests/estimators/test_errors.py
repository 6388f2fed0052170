"""Bad input gets a message that names the cause, and changes nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from reference import make_data

import thalweg as tw
from thalweg.constraints import Ball, Box

BAD_VALUES = pytest.mark.parametrize(
    ("value", "cause"),
    [(np.nan, "contains NaN"), (np.inf, "contains infinity"), (-np.inf, "contains infinity")],
)


@BAD_VALUES
@pytest.mark.parametrize("container", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize("row", [0, 777])
def test_bad_features(value, cause, container, row):
    X, y = make_data("logistic", 2000, 20, density=0.2)
    model = tw.LinearClassifier().fit(X, y)
    X[row, 3] = value
    for weights in None, np.arange(len(y)) != row:
        with pytest.raises(ValueError, match=f"Column 3 of X {cause}"):
            model.fit(container(X), y, weights)
    with pytest.raises(ValueError, match=f"X {cause}"):
        model.predict(container(X))


@BAD_VALUES
@pytest.mark.parametrize("model", [tw.LinearClassifier(), tw.LinearRegressor()], ids=repr)
def test_bad_targets_and_weights(value, cause, model):
    with pytest.raises(ValueError, match=f"y {cause}"):
        model.fit(np.eye(3), [0, 1, value])
    with pytest.raises(ValueError, match=f"sample_weight {cause}"):
        model.fit(np.eye(3), [0, 1, 1], [1, 1, value])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((pd.DataFrame({"age": [1, None]}), [0, 1]), "Column 'age' of X contains NaN"),
        (([[1e200], [0]], [0, 1]), "too large"),
        ((np.eye(2), ["a", "a"]), r"only one class \('a'\)"),
        ((np.eye(2), ["b", "b"], [0, 1]), r"only one class \('b'\)"),
        ((np.eye(2), ["a", None]), "missing labels"),
        ((np.eye(2), [0.5, 1.5]), "use a regressor"),
        ((np.eye(2), [0, 1, 1]), "2 and 3"),
        ((np.eye(2), [0, 1], [1, -1]), "Negative"),
        ((np.eye(2), [0, 1], [0, 0]), "Every sample_weight is zero"),
        ((np.eye(2), [0, 1], [1, 1, 1]), "there are 2 rows"),
        ((np.eye(2).astype("datetime64[s]"), [0, 1]), "must hold numbers"),
    ],
)
def test_a_failed_fit_names_the_cause_and_leaves_the_estimator_as_it_was(arguments, message):
    for model in tw.LinearClassifier(), tw.LinearClassifier().fit(pd.DataFrame({"u": [0, 1]}), ["x", "y"]):
        before = pickle.dumps(model)
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "loss": ["huber", "logit", None],
        "alpha": [-1, np.nan, np.inf, "1"],
        "l1_ratio": [-0.1, 1.1, None],
        "constraint": ["positive"],
        "fit_intercept": ["yes"],
        "solver": ["lbfgs"],
        "tol": [0, -1],
        "class_weight": ["even", {"zebra": 2}, {0: -1}],
        "max_time": [-1],
        "n_threads": [0, 1.5],
    }.items(),
)
def test_bad_parameters_are_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name}"):
            tw.LinearClassifier(**{name: value}).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"loss": tw.losses.Huber(0)}, [0, 1], "delta must be positive"),
        ({"loss": tw.losses.Quantile(1)}, [0, 1], "strictly between 0 and 1"),
        ({"loss": tw.losses.Hinge()}, [0, 1], "for classification"),
        ({"loss": "poisson"}, [-1, 1], "never negative"),
        ({"constraint": Ball(0)}, [0, 1], "radius must be positive"),
        ({"constraint": Box(1, 0)}, [0, 1], "Box is empty"),
        ({"constraint": Box([0, 0, 0])}, [0, 1], "there are 2 features"),
        ({}, ["a", "b"], "use a classifier"),
    ],
)
def test_regressor_errors(params, y, message):
    with pytest.raises(ValueError, match=message):
        tw.LinearRegressor(**params).fit(np.eye(2), y)


def test_masked_entries_are_refused_rather_than_read():
    X, y = np.ma.masked_equal([[0.0], [1.0], [-999.0], [3.0]], -999), np.arange(4.0)
    with pytest.raises(ValueError, match="X has masked entries"):
        tw.LinearRegressor().fit(X, y)
    with pytest.raises(ValueError, match="y has masked entries"):
        tw.LinearRegressor().fit(y[:, None], X[:, 0])
