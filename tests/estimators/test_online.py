import numpy as np
import pytest
import scipy.sparse
from reference import make_data, optimum
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

import thalweg as tw
from thalweg.constraints import Ball
from thalweg.solvers import Diverged, InverseSqrt

MODELS = {
    "logistic": tw.OnlineClassifier(epochs=1),
    "softmax": tw.OnlineClassifier(epochs=1),
    "hinge": tw.OnlineClassifier("hinge", epochs=1),
    "squared": tw.OnlineRegressor(epochs=1),
    "absolute": tw.OnlineRegressor("absolute", epochs=1),
    "poisson": tw.OnlineRegressor("poisson", epochs=1),
}
TEXTBOOK = tw.OnlineClassifier(step=InverseSqrt(0.5), constraint=Ball(0.7))


def stream(model, X, y, size, weights=None):
    classes = {"classes": np.unique(y)} if isinstance(model, tw.OnlineClassifier) else {}
    for start in range(0, len(y), size):
        cut = slice(start, start + size)
        model.partial_fit(X[cut], y[cut], sample_weight=None if weights is None else weights[cut], **classes)
    return model


@pytest.mark.parametrize("model", [tw.OnlineClassifier(), tw.OnlineRegressor()], ids=repr)
def test_scikit_learns_checks(model):
    names = [f"check_sample_weight_equivalence_on_{storage}_data" for storage in ("dense", "sparse")]
    check_estimator(model, expected_failed_checks=dict.fromkeys(names, "order matters"), on_skip=None)


@pytest.mark.parametrize("kind", MODELS)
def test_one_pass_comes_near_the_batch_optimum_whatever_the_scales(kind):
    X, y = make_data(kind, 6000, 6)
    scales = np.array([1, 1e9, 1e-9, -7, 1e3, 0.01])
    model, scaled = clone(MODELS[kind]).fit(X, y), clone(MODELS[kind]).fit(X * scales, y)
    np.testing.assert_allclose(scaled.coef_ * scales, model.coef_, atol=1e-8)
    batch = (tw.LinearClassifier if hasattr(model, "classes_") else tw.LinearRegressor)(model.loss).fit(X, y)
    shift = model.coef_.mean(axis=0) if kind == "softmax" else 0  # which changes no probability
    assert np.linalg.norm(model.coef_ - shift - batch.coef_) < 0.2 * np.linalg.norm(batch.coef_)


@pytest.mark.parametrize("kind", ["squared", "absolute"])
def test_the_targets_scale_and_offset_do_not_matter(kind):
    X, y = make_data(kind, 300, 4)
    plain, moved = (clone(MODELS[kind]).fit(X, target).predict(X) for target in (y, 1e4 * y + 1e8))
    np.testing.assert_allclose((moved - 1e8) / 1e4, plain, atol=1e-7)


def test_a_wild_row_and_a_tiny_first_row_do_no_lasting_harm():
    X, y = make_data("squared", 6000, 4)
    clean = tw.OnlineRegressor(epochs=1).fit(X, y)
    X[0] *= 1e-8
    X[2000, 0], y[3000] = 1e6, 1e6
    assert (
        tw.OnlineRegressor(epochs=1).fit(X, y).score(X[4000:], y[4000:])
        > clean.score(X[4000:], y[4000:]) - 0.05
    )


@pytest.mark.parametrize(
    ("kind", "model"), [(kind, MODELS[kind]) for kind in ("softmax", "squared")] + [("softmax", TEXTBOOK)]
)
def test_batches_storage_and_saving_change_nothing(kind, model, tmp_path):
    X, y = make_data(kind, 120, 8, density=0.4)
    weights = np.arange(1, 121) % 3
    whole = clone(model).fit(X, y, weights)
    for rows, size in (X, 1), (np.asfortranarray(X), 50), (scipy.sparse.csr_array(X), 7):
        cut = stream(clone(model), rows, y, size, weights)
        np.testing.assert_allclose(cut.coef_, whole.coef_, atol=1e-10)
        assert (cut.cumulative_loss_, cut.rows_seen_) == (pytest.approx(whole.cumulative_loss_), 80)
    tw.save(whole, tmp_path / "m.thalweg")
    resumed = tw.load(tmp_path / "m.thalweg").partial_fit(X, y)
    np.testing.assert_array_equal(resumed.coef_, whole.partial_fit(X, y).coef_)


def test_a_million_columns_learn_as_the_few_that_are_used():
    X, y = make_data("logistic", 200, 5, density=0.6)
    few = scipy.sparse.csr_array(X)
    wide = scipy.sparse.csr_array((few.data, few.indices * 200_000, few.indptr), shape=(200, 10**6))
    expected, found = (clone(MODELS["logistic"]).fit(rows, y).predict_proba(rows) for rows in (X, wide))
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("model", [MODELS["softmax"], TEXTBOOK], ids=["auto", "textbook"])
def test_cumulative_loss_is_that_of_the_predictions_before_each_row(model):
    X, y = make_data("softmax", 30, 3)
    model, total = clone(model).partial_fit(X[:1], y[:1], classes=[0, 1, 2]), np.log(3)
    for i in range(1, 30):
        total += log_loss(y[i : i + 1], model.predict_proba(X[i : i + 1]), labels=[0, 1, 2])
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert model.cumulative_loss_ == pytest.approx(total)


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[1, 2], [np.nan, 0]], ["a", "b"], {}, "NaN"),
        (scipy.sparse.csr_array([[1, 2], [np.inf, 0]]), ["a", "b"], {}, "infinity"),
        ([[1, 2], [1e200, 0]], ["a", "b"], {}, "too large"),
        ([[1, 2], [3, 4]], ["a", "c"], {}, "label 'c'"),
        ([[1, 2], [3, 4]], [0, 1], {}, "label 0"),
        ([[1, 2, 3]], ["a"], {}, "features"),
        ([[1, 2]], ["a"], {"sample_weight": [-1]}, "Negative"),
        ([[1, 2]], ["a"], {"classes": ["a", "b", "c"]}, "not the same"),
    ],
    ids=range(8),
)
def test_a_bad_batch_leaves_the_state_alone(X, y, options, message):
    model = tw.OnlineClassifier().partial_fit([[0, 1], [1, 0]], ["a", "b"], classes=["b", "a"])
    state, totals = model.state_.copy(), model.totals_.copy()
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y, **options)
    np.testing.assert_array_equal(model.state_, state)
    np.testing.assert_array_equal(model.totals_, totals)


def test_refusals_name_their_cause():
    X, y = np.arange(100.0, 1001, 10)[:, None], np.arange(91.0)
    with pytest.raises(ValueError, match="classes must be passed"):
        tw.OnlineClassifier().partial_fit(X, y > 5)
    with pytest.raises(ValueError, match="needs a step"):
        tw.OnlineRegressor(constraint=Ball()).fit(X, y)
    with pytest.raises(ValueError, match="neither G nor T"):
        tw.OnlineRegressor(step="theory").partial_fit(X, y)
    with pytest.raises(ValueError, match="Fit it anew"):
        tw.OnlineRegressor().partial_fit(X, y).set_params(step=0.1).partial_fit(X, y)
    with pytest.raises(Diverged):
        tw.OnlineRegressor(step=0.1).fit(X, y)


@pytest.mark.parametrize("kind", ["hinge", "logistic", "absolute", "squared"])
def test_regret_is_within_its_bound_on_a_stream_that_turns(kind):
    X, y = make_data(kind, 1000, 3)
    X[700:] *= -1
    options = {"constraint": Ball(1.0), "fit_intercept": False}
    model = clone(MODELS[kind]).set_params(step="theory", **options).fit(X, y)
    assert model.cumulative_loss_ - 1000 * optimum(kind, X, y, 0, **options) <= model.regret_bound_
    if kind != "squared":
        assert model.regret_bound_ == pytest.approx(2 * np.linalg.norm(X, axis=1).max() * np.sqrt(1000))


def test_the_hinge_on_the_unit_ball_gives_the_perceptrons_bound():
    """Each mistake costs γ or more, and M of them have a regret of at most 1/(2γ) + γM/2 at step γ."""
    gamma, X = 0.1, np.random.default_rng(0).normal(size=(1000, 10))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X = X[np.abs(X[:, 0]) >= gamma]
    model = tw.OnlineClassifier(tw.losses.Hinge(gamma), step=gamma, constraint=Ball(1.0), fit_intercept=False)
    y, wrong = np.sign(X[:, 0]), np.array([0])
    while len(wrong):
        model.partial_fit(X[wrong[:1]], y[wrong[:1]], classes=[-1, 1])
        wrong = np.flatnonzero(y * model.decision_function(X) <= 0)
        mistakes = model.rows_seen_
        assert gamma * mistakes - 1e-12 <= model.cumulative_loss_ <= (1 / gamma + gamma * mistakes) / 2
    assert 1 < mistakes <= 1 / gamma**2


@pytest.mark.parametrize("kind", ["softmax", "squared"])
def test_columns_far_from_zero_are_learnt_as_well_as_others(kind, tmp_path):
    X, y = make_data(kind, 3000, 4)
    far, plain = X + np.array([1.8e9, -2000, 50, 0]), clone(MODELS[kind]).fit(X, y)
    whole = clone(MODELS[kind]).fit(far, y)
    assert whole.score(far, y) > plain.score(X, y) - 0.02
    scaled = clone(MODELS[kind]).fit(far * 1e-3, y)
    np.testing.assert_allclose(scaled.coef_ * 1e-3, whole.coef_, atol=1e-4)

    tw.save(stream(clone(MODELS[kind]), far[:20], y[:20], 1), tmp_path / "m.thalweg")
    cut = stream(tw.load(tmp_path / "m.thalweg"), scipy.sparse.csr_array(far[20:50]), y[20:50], 7)
    np.testing.assert_allclose(cut.partial_fit(far[50:], y[50:]).coef_, whole.coef_, atol=1e-8)


def test_timestamps_a_minute_apart_are_told_apart():
    k = np.arange(10)
    X = 1.8e9 + 60.0 * k[:, None]
    assert tw.OnlineClassifier().fit(X, k > 4).score(X, k > 4) == 1


@pytest.mark.parametrize("kind", ["softmax", "squared"])
def test_fit_is_not_misled_by_sorted_rows(kind):
    X, y = make_data(kind, 12_000, 4)
    model = type(MODELS[kind])()
    mixed = model.fit(X, y).score(X, y)
    for order in np.argsort(y, kind="stable"), np.argsort(X[:, 0]):
        assert model.fit(X[order], y[order]).score(X, y) > mixed - 0.02


@pytest.mark.parametrize("kind", ["logistic", "softmax", "squared"])
@pytest.mark.parametrize(("rows", "value"), [([0], 9999), ([1], -1e12), ([100], 999), ([3, 40, 41], 1e6)])
def test_early_wild_values_do_not_stop_a_column_from_being_learnt(kind, rows, value):
    X, y = make_data(kind, 5000, 2)
    wild, clean = X.copy(), clone(MODELS[kind]).fit(X, y)
    wild[rows] = value
    whole = clone(MODELS[kind]).fit(wild, y)
    assert whole.score(X, y) > clean.score(X, y) - 0.02
    cut = stream(clone(MODELS[kind]), scipy.sparse.csr_array(wild), y, 250)
    np.testing.assert_allclose(cut.coef_, whole.coef_, atol=1e-6)


@pytest.mark.parametrize("row", [0, 1, 2, 3, 5, 9])
def test_a_wild_target_among_the_first_is_forgotten(row):
    X, y = make_data("squared", 3000, 3)
    wild = np.where(np.arange(3000) == row, 1e9, y)
    clean, found = (clone(MODELS["squared"]).fit(X, target).score(X, y) for target in (y, wild))
    assert found > clean - 0.02


def test_a_long_tail_sorted_downwards_is_not_taken_for_wild_values():
    random = np.random.default_rng(0)
    x = np.sort(np.exp(2 * random.normal(size=10_000)))[::-1]
    y = x / x.std() + random.normal(size=10_000)
    assert abs(tw.OnlineRegressor(epochs=1).fit(x[:, None], y).coef_[0] * x.std()) < 2


@pytest.mark.parametrize("kind", ["logistic", "softmax", "squared"])
@pytest.mark.parametrize(("rows", "value"), [([0], 0), ([5], -999), ([31], 1e12), ([3, 40, 70], 0)])
def test_early_wild_values_do_not_keep_a_column_from_being_centred(kind, rows, value):
    X, y = make_data(kind, 5000, 2)
    X += [2000, -1e6]
    wild, clean = X.copy(), clone(MODELS[kind]).fit(X, y)
    wild[rows, 0] = value
    whole = clone(MODELS[kind]).fit(wild, y)
    assert whole.score(X, y) > clean.score(X, y) - 0.02
    cut = stream(clone(MODELS[kind]), scipy.sparse.csr_array(wild), y, 45)
    np.testing.assert_allclose(cut.coef_, whole.coef_, atol=1e-6)


def test_a_unit_that_grows_with_a_sorted_column_does_not_erase_its_coefficient():
    random = np.random.default_rng(0)
    x = np.arange(20_000) / 20_000
    model = tw.OnlineRegressor().partial_fit(1.7e9 + x[:, None], 5 * x + 0.3 * random.normal(size=len(x)))
    assert model.coef_[0] == pytest.approx(5, rel=0.25)
