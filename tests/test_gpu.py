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
from thalweg.solvers.planning.planner import forcing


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
PENALTIES = {
    "weighted lasso": lambda columns: tw.penalties.L1(weights=np.linspace(0, 2, columns)),
    "weighted ridge": lambda columns: tw.penalties.L2(weights=1 + np.arange(columns)),
    "quadratic": lambda columns: tw.penalties.Quadratic(np.eye(columns) + 1 / columns),
    "group lasso": lambda columns: tw.penalties.GroupLasso(np.arange(columns) // 3),
}
WITH_OFFSETS = [
    *(tw.LinearRegressor(name) for name in ("squared", "poisson", "huber", "absolute")),
    tw.LinearRegressor("poisson", alpha=0.01, l1_ratio=1),
    tw.LinearRegressorCV(alphas=[0.1, 0.01], cv=2),
    tw.LinearClassifier(),
]


def make(model, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    signal = X @ rng.normal(size=(columns, 3)) / np.sqrt(columns) + rng.normal(size=(rows, 3))
    y = signal.argmax(axis=1) if is_classifier(model) else np.abs(signal[:, 0])
    return X, y, rng.integers(0, 3, rows)


def assert_same_fit(cupy, model, X, y, **columns):
    host = clone(model).fit(X, y, **columns).certificate_
    columns = {name: cupy.asarray(values) for name, values in columns.items()}
    device = clone(model).fit(cupy.asarray(X), cupy.asarray(y), **columns)
    proof = device.certificate_
    assert proof.converged
    assert proof.proven
    assert -host.gap - 1e-12 <= proof.objective - host.objective <= proof.gap + 1e-12
    return device


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("shape", [(300, 6), (40, 200), (1200, 70)], ids=str)
def test_every_route_reaches_the_same_optimum(cupy, model, shape):
    X, y, weights = make(model, *shape)
    assert_same_fit(cupy, model, X, y, **({"sample_weight": weights} if shape[1] == 6 else {}))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(
    "model", [tw.LinearRegressor(), tw.LinearRegressor("absolute"), tw.LinearClassifier()], ids=repr
)
@pytest.mark.parametrize("shape", [(200, 9), (40, 60)], ids=str)
def test_penalties(cupy, penalty, model, shape):
    X, y, _ = make(model, *shape)
    assert_same_fit(cupy, clone(model).set_params(alpha=0.05, penalty=PENALTIES[penalty](shape[1])), X, y)


@pytest.mark.parametrize("model", WITH_OFFSETS, ids=repr)
@pytest.mark.parametrize("shape", [(300, 6), (40, 200)], ids=str)
def test_offsets(cupy, model, shape):
    X, y, weights = make(model, *shape)
    y, offset = y > 0 if is_classifier(model) else y, np.cos(X[:, 0])
    fitted = assert_same_fit(cupy, model, X, y, sample_weight=weights, offset=offset)
    predicted = fitted.predict(cupy.asarray(X), offset=cupy.asarray(offset))
    np.testing.assert_allclose(predicted.get(), fitted.predict(X, offset=offset), atol=1e-12)


@pytest.mark.parametrize(
    ("route", "model"),
    [
        ("newton_qr", tw.LinearClassifier()),
        ("newton_cg", tw.LinearClassifier()),
        ("newton_cg", tw.LinearClassifier("hinge", alpha=0.1)),
        ("lbfgs", tw.LinearClassifier()),
        ("least_squares_qr", tw.LinearRegressor(alpha=0)),
        ("least_squares_cg", tw.LinearRegressor(alpha=0)),
        ("dual_residuals", tw.LinearRegressor(alpha=0.1)),
        ("row_space", tw.LinearRegressor("huber")),
        ("proximal_newton_qr", tw.LinearClassifier(alpha=0.01, l1_ratio=1)),
        ("proximal_newton_cg", tw.LinearClassifier(alpha=0.01, l1_ratio=1)),
        ("working_set", tw.LinearRegressor(alpha=0.1, l1_ratio=1)),
        ("admm_cg", tw.LinearRegressor(alpha=0.01, l1_ratio=1)),
    ],
    ids=str,
)
def test_routes_that_only_large_or_hard_problems_take(cupy, route, model):
    X, y, _ = make(model, *((40, 3000) if route in ("working_set", "row_space") else (200, 12)))
    with forcing(route):
        assert route in assert_same_fit(cupy, model, X, y).certificate_.routes


def test_host_and_device_arrays_do_not_mix(cupy):
    """Otherwise the other tests would prove nothing."""
    device, host = cupy.ones(3), np.ones(3)
    for mistake in np.asarray, host.__add__, host.dot, lambda array: np.concatenate([array, host]):
        with pytest.raises(TypeError):
            mistake(device)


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
