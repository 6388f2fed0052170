"""Networks: what they learn with nothing tuned, when they stop, and what they refuse."""

import signal

import numpy as np
import pytest
import scipy.sparse
from own_losses import Expectile
from processes import run_python
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import thalweg as tw
from thalweg.estimators.networks.setup import hold_out
from thalweg.estimators.training import Targets
from thalweg.solvers.classical.steps import InverseSqrt

SAMPLING = {
    f"check_sample_weight_equivalence_on_{kind}_data": "batches are drawn" for kind in ("dense", "sparse")
}
IRIS = load_iris(return_X_y=True)
PLANE = np.random.default_rng(0).normal(size=(400, 2))
SURFACE = np.sin(2 * PLANE[:, 0]) + PLANE[:, 0] * PLANE[:, 1]


@pytest.mark.filterwarnings("ignore:Training reached max_epochs")
@parametrize_with_checks(
    [tw.MLPClassifier(8, max_epochs=50), tw.MLPRegressor(8, max_epochs=50)],
    expected_failed_checks=lambda _: SAMPLING,
)
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


@pytest.mark.parametrize("hidden", [(100,), (16, 16, 16)], ids=["wide", "deep"])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_four_rows_of_xor_are_learnt(activation, hidden):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    model = tw.MLPClassifier(hidden, activation).fit(X, y)
    assert model.predict(X).tolist() == y
    assert model.n_held_out_ == 0


@pytest.mark.parametrize("loss", tw.losses.CLASSIFICATION)
def test_iris_is_learnt_with_every_loss(loss):
    assert tw.MLPClassifier(loss=loss).fit(*IRIS).score(*IRIS) >= 0.97


def test_digits_are_recognised():
    X, y = load_digits(return_X_y=True)
    assert tw.MLPClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.96


@pytest.mark.parametrize("loss", [*tw.losses.REGRESSION, pytest.param(Expectile(), id="own")])
def test_a_surface_is_learnt_in_any_units_with_every_loss(loss):
    X, y = PLANE * [1e-7, 1e6] + [0, 1e12], 10 * SURFACE + 80
    assert tw.MLPRegressor(32, loss=loss, validation_fraction=0).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_one_held_out_outlier_does_not_end_the_fit(seed):
    model = tw.MLPRegressor(32, loss=Expectile(), random_state=seed).fit(PLANE, SURFACE)
    assert model.score(PLANE, SURFACE) > 0.98


def test_targets_of_very_different_sizes_are_all_learnt():
    y = np.column_stack([1e9 * SURFACE, 1e-6 * np.abs(PLANE[:, 1]) + 5, np.full(len(PLANE), 0.1)])
    predictions = tw.MLPRegressor().fit(PLANE, y).predict(PLANE)
    assert r2_score(y[:, :2], predictions[:, :2], multioutput="raw_values").min() > 0.98
    np.testing.assert_allclose(predictions[:, 2], 0.1)


def test_a_quantile_is_that_of_the_target():
    y = SURFACE + np.random.default_rng(1).normal(size=len(PLANE))
    model = tw.MLPRegressor(8, loss=tw.losses.Quantile(0.9)).fit(PLANE, y)
    assert np.mean(y <= model.predict(PLANE)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("network", "linear", "weighting"),
    [
        (tw.MLPClassifier, tw.LinearClassifier, {"class_weight": {0: 3, 1: 1, 2: 0.5}}),
        (tw.MLPRegressor, tw.LinearRegressor, {}),
    ],
    ids=["softmax", "ridge"],
)
def test_without_hidden_layers_it_finds_the_linear_optimum(network, linear, weighting):
    X, y = IRIS[0] * [1, 10, 0.3, 1e-5], IRIS[1]
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    exact = linear(alpha=0.05, **weighting).fit(X, y, weights)
    model = network((), alpha=0.05, tol=1e-5, **weighting).fit(X, y, weights)
    assert model.watched_curve_.min() == pytest.approx(exact.certificate_.objective, rel=1e-4)
    np.testing.assert_allclose(model.coefs_[0].T, np.atleast_2d(exact.coef_), atol=0.01)


@pytest.mark.parametrize("step", ["auto", 0.01])
def test_the_fitted_layers_have_the_stated_objective(step):
    X, y = PLANE[:150] * [3, 0.2] + 1, 4 * SURFACE[:150] - 7
    model = tw.MLPRegressor((6, 5), "tanh", alpha=0.02, step=step, tol=0.3).fit(X, y)
    (A, B, C), (a, b, c) = model.coefs_, model.intercepts_
    scores = (np.tanh(np.tanh(X @ A + a) @ B + b) @ C + c)[:, 0]
    objective = np.mean((scores - y) ** 2) / 2 + 0.01 * sum(np.sum(W**2) for W in model.coefs_)
    np.testing.assert_allclose(model.predict(X), scores)
    assert model.watched_curve_.min() == pytest.approx(objective, rel=1e-5)


def test_overfitting_stops_the_fit_and_the_best_weights_return():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 20))
    y = X[:, 0] + random.normal(size=500) > 0
    model = tw.MLPClassifier(validation_fraction=0.3, random_state=5).fit(X, y)
    targets = Targets(tw.losses.Logistic(), 2 * y[:, None] - 1, np.ones(500), False)
    held_out = hold_out(targets, 0.3, True, np.random.default_rng(5))[1]
    best = model.watched_curve_.min()
    assert model.watched_curve_[-1] > 1.1 * best
    assert model.loss_curve_[-1] < best
    losses = -model.predict_log_proba(X)[held_out, y[held_out].astype(int)]
    assert (losses.sum() - losses.max()) / len(losses) == pytest.approx(best, rel=1e-5)


def test_rare_classes_and_rows_without_weight_are_never_held_out():
    labels, weights = np.repeat([0, 1, 2], [300, 100, 1]), np.r_[np.zeros(100), np.ones(301)]
    targets = Targets(tw.losses.Logistic(), np.eye(3, dtype=bool)[labels], weights, True)
    rows, held_out = hold_out(targets, 0.5, True, np.random.default_rng(0))
    assert np.bincount(labels[held_out], minlength=3).tolist() == [100, 50, 0]
    assert sorted([*rows, *held_out]) == list(range(100, 401))


def test_rows_without_weight_change_nothing():
    X, y = np.vstack([PLANE, [[1e30, -1e30]]]), np.r_[SURFACE, 1e20]
    model = tw.MLPRegressor(8, tol=0.5).fit(X, y, np.r_[np.ones(len(PLANE)), 0])
    expected = tw.MLPRegressor(8, tol=0.5).fit(PLANE, SURFACE).predict(PLANE)
    np.testing.assert_allclose(model.predict(PLANE), expected, atol=1e-3)


def test_plain_steps_are_the_same_on_sparse_and_dense_rows():
    X = scipy.sparse.random_array((600, 60), density=0.05, rng=0)
    y, model = X @ np.linspace(-1, 1, 60), tw.MLPRegressor(4, "tanh", step=0.5, tol=0.5)
    np.testing.assert_allclose(model.fit(X, y).coefs_[0], model.fit(X.toarray(), y).coefs_[0], atol=1e-10)
    assert model.score(X, y) > 0.9


def test_sparse_rows_are_learnt_and_left_unchanged():
    random = np.random.default_rng(0)
    levels = random.integers(0, 20, (2, 2000))
    dense = np.hstack([*np.eye(20)[levels], random.normal(2000, 0.1, (2000, 1))])
    X, y = scipy.sparse.csc_array(dense), levels.sum(axis=0) % 2
    model = tw.MLPClassifier(32, tol=0.1).fit(X, y)
    assert model.score(X, y) > 0.99
    np.testing.assert_allclose(model.decision_function(X.tocoo()), model.decision_function(dense), atol=1e-8)
    np.testing.assert_array_equal(X.toarray(), dense)


def test_the_seed_decides_the_result_and_the_threads_do_not():
    X = np.random.default_rng(0).normal(size=(1138, 300))  # batches that are worth two threads

    def fit(**settings):
        with pytest.warns(ConvergenceWarning, match="max_epochs"):
            return tw.MLPClassifier(300, max_epochs=2, **settings).fit(X, X[:, 0] > 0).coefs_[0]

    np.testing.assert_array_equal(fit(n_threads=1), fit(n_threads=3))
    assert not np.allclose(fit(), fit(random_state=1))


@pytest.mark.parametrize(
    ("limit", "steps"), [({"max_epochs": 3}, 3), ({"max_time": 0}, 0)], ids=["epochs", "time"]
)
def test_a_limit_warns_and_leaves_a_usable_model(limit, steps):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = tw.MLPClassifier(**limit).fit(*IRIS)
    assert (model.n_iter_, model.converged_) == (steps, False)
    np.testing.assert_allclose(model.predict_proba(IRIS[0]).sum(axis=1), 1)


@pytest.mark.parametrize("step", [10.0, 1e3, 1e30])
@pytest.mark.parametrize("network", [tw.MLPClassifier, tw.MLPRegressor])
def test_a_diverging_step_is_an_error(network, step):
    model = network(step=step)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(*IRIS)
    assert not hasattr(model, "n_features_in_")


def test_a_step_that_only_kills_the_units_warns():
    with pytest.warns(ConvergenceWarning, match="no better than a constant"):
        assert not tw.MLPClassifier(step=1.0).fit(*IRIS).converged_


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_fit():
    def step(t):
        taken.append(t)
        if t == 5:
            signal.raise_signal(signal.SIGINT)
        return 0.01

    taken, model = [], tw.MLPClassifier(step=step)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*IRIS)
    assert taken == [1, 2, 3, 4, 5]
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    "model",
    [tw.MLPClassifier((5, 4), step=InverseSqrt(0.2), tol=0.5), tw.MLPRegressor(5, loss="poisson", tol=0.5)],
    ids=["classifier", "regressor"],
)
def test_a_saved_network_predicts_the_same(model, tmp_path):
    tw.save(model.fit(*IRIS), tmp_path / "network.thalweg")
    np.testing.assert_array_equal(
        tw.load(tmp_path / "network.thalweg").predict(IRIS[0]), model.predict(IRIS[0])
    )


def test_a_small_network_needs_no_numba():
    script = """
        import sys, thalweg as tw
        tw.MLPRegressor().fit([[0], [1]], [0, 1]).predict([[2]])
        print("numba" in sys.modules)
    """
    assert run_python(script) == "False"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("hidden_layer_sizes", (5, 0), "hidden_layer_sizes"),
        ("hidden_layer_sizes", 2.5, "hidden_layer_sizes"),
        ("hidden_layer_sizes", (10**5, 10**5), "the limit is"),
        ("activation", "sine", "activation"),
        ("alpha", -1, "alpha"),
        ("step", "theory", "not convex"),
        ("step", -0.1, "step must be"),
        ("batch_size", 0, "batch_size"),
        ("validation_fraction", 0.9, "validation_fraction"),
        ("max_epochs", 0, "max_epochs"),
        ("tol", 0, "tol"),
    ],
)
def test_a_bad_parameter_is_named(name, value, message):
    with pytest.raises(ValueError, match=message):
        tw.MLPClassifier(**{name: value}).fit(*IRIS)


def test_an_infinity_is_refused_although_tanh_would_hide_it():
    with pytest.raises(ValueError, match="infinity"):
        tw.MLPRegressor(4, "tanh", tol=0.5).fit(PLANE, SURFACE).predict([[np.inf, 0]])


def test_a_loss_that_overflows_says_so():
    with pytest.raises(ValueError, match="overflows"):
        tw.MLPRegressor(loss="cosh").fit(PLANE, 1e5 * SURFACE)
