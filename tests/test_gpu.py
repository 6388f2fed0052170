"""CuPy arrays must give the models and certificates that NumPy arrays do.

These tests use CuPy where it is installed, and else a strict stand-in that needs no GPU.
"""

import importlib
import importlib.util
import pickle

import cupy_stand_in
import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import thalweg as tw


@pytest.fixture(scope="module")
def cupy():
    if importlib.util.find_spec("cupy"):
        yield importlib.import_module("cupy")
    else:
        with cupy_stand_in.installed() as stand_in:
            yield stand_in


ESTIMATORS = [
    *(tw.LinearClassifier(name) for name in tw.losses.CLASSIFICATION),
    *(tw.LinearRegressor(name) for name in tw.losses.REGRESSION),
    tw.LinearRegressor(alpha=0),
    tw.LinearRegressorCV(alphas=[0.1, 0.01]),
    tw.LinearClassifierCV(alphas=4, cv=2, class_weight="balanced"),
    tw.LinearSVC(class_weight={0: 2}),
    tw.LinearRegression(),
    tw.LinearRegressor(alpha=0.01, l1_ratio=1),
    tw.LinearRegressor(alpha=0, constraint=tw.constraints.NonNegative()),
    tw.LinearClassifier(alpha=0.01, l1_ratio=0.5),
    tw.LinearClassifier(constraint=tw.constraints.Ball(0.3), fit_intercept=False),
]


def make(model, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    signal = X @ rng.normal(size=(columns, 3)) / np.sqrt(columns) + rng.normal(size=(rows, 3))
    y = signal.argmax(axis=1) if is_classifier(model) else np.abs(signal[:, 0])
    return X, y, rng.integers(0, 3, rows)


def assert_same_fit(cupy, model, X, y, weights=None):
    host = clone(model).fit(X, y, weights).certificate_
    device = clone(model).fit(
        cupy.asarray(X), cupy.asarray(y), None if weights is None else cupy.asarray(weights)
    )
    proof = device.certificate_
    assert proof.converged
    assert proof.proven
    assert -host.gap - 1e-12 <= proof.objective - host.objective <= proof.gap + 1e-12
    return device


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("shape", [(300, 6), (40, 200), (1200, 70)], ids=str)
def test_every_route_reaches_the_same_optimum(cupy, model, shape):
    X, y, weights = make(model, *shape)
    assert_same_fit(cupy, model, X, y, weights if shape[1] == 6 else None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_scales_offsets_types_and_orders(cupy, dtype, order):
    X, y, _ = make(tw.LinearClassifier(), 2500, 300)
    X = np.asarray(X * np.logspace(1, 4, 300) + 1e5, dtype=dtype, order=order)
    assert_same_fit(cupy, tw.LinearClassifier(), X, y > 0)


def test_predictions_stay_on_the_device_and_the_model_leaves_it(cupy):
    X, y, _ = make(tw.LinearClassifier(), 300, 6)
    model = assert_same_fit(cupy, tw.LinearClassifier(), X, y)
    for method in "predict", "predict_proba", "decision_function":
        result = getattr(model, method)(cupy.asarray(X))
        assert isinstance(result, cupy.ndarray)
        np.testing.assert_allclose(result.get(), getattr(model, method)(X), atol=1e-12)
    assert model.score(cupy.asarray(X), cupy.asarray(y)) == model.score(X, y)
    assert b"cupy" not in pickle.dumps(model)


def test_nan_is_named(cupy):
    X, y, _ = make(tw.LinearClassifier(), 300, 6)
    X[7, 4] = np.nan
    with pytest.raises(ValueError, match="Column 4 of X contains NaN"):
        tw.LinearClassifier().fit(cupy.asarray(X), y)


@pytest.mark.parametrize(
    "model",
    [
        tw.LinearRegressor("poisson"),
        tw.LinearRegressor(),
        tw.LinearClassifier(),
        tw.LinearRegressorCV("poisson", 3),
    ],
    ids=repr,
)
def test_an_offset(cupy, model):
    X, y, weights = make(model, 300, 6)
    offset = np.random.default_rng(1).normal(size=(300, 3) if is_classifier(model) else 300)
    host = clone(model).fit(X, y, weights, offset=offset)
    X_there, y_there, weights_there, offset_there = map(cupy.asarray, (X, y, weights, offset))
    device = clone(model).fit(X_there, y_there, weights_there, offset=offset_there)
    np.testing.assert_allclose(
        device.predict(X_there, offset_there).get(), host.predict(X, offset), rtol=1e-6
    )
