"""Additive models on data whose true function is known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

import thalweg as tw
from thalweg.additive import choice, search
from thalweg.tables import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore::thalweg.tables.TableWarning")


def uniform(n_samples, n_features, seed=0):
    random = np.random.default_rng(seed)
    return random, random.uniform(-2, 2, (n_samples, n_features))


def truth(X):
    return np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] + 0.5 * X[:, 0] * X[:, 2]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def named(model, name):
    return next(term for term in model.terms_ if term.name == name)


@parametrize_with_checks([tw.AdditiveClassifier(), tw.AdditiveRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", ["squared", "huber", "squared_epsilon_insensitive", "quartic", "cosh"])
def test_every_smooth_regression_loss_finds_the_curve_and_the_pair(loss):
    random, X = uniform(1500, 4)
    model = tw.AdditiveRegressor(loss).fit(X, truth(X) + 0.3 * random.normal(size=len(X)))
    assert model.certificate_.converged
    assert model.certificate_.proven
    assert [term.name for term in model.terms_ if term.importance > 0.1] == ["x0", "x1", "x0 × x2"]
    assert rms(model.predict(X) - truth(X)) < 0.3 / 4


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "exponential", "squared"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_smooth_classification_loss_is_near_the_best_accuracy(loss, n_classes):
    random, X = uniform(4000, 3)
    scores = 2 * np.column_stack([0 * X[:, 0], truth(X), X[:, 1] ** 2 - 1.5])[:, :n_classes]
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    model = tw.AdditiveClassifier(loss).fit(X[:2000], y[:2000])
    assert model.certificate_.converged
    assert (
        model.score(X[2000:], y[2000:])
        > np.mean(scores.argmax(axis=1) == y, where=np.arange(4000) >= 2000) - 0.025
    )
    if loss == "logistic":
        assert rms(model.predict_proba(X) - softmax(scores, axis=1)) < 0.05


def test_a_loss_with_a_kink_is_refused():
    with pytest.raises(ValueError, match="needs a smooth loss"):
        tw.AdditiveRegressor("absolute").fit([[0], [1]], [0, 1])


def test_counts_with_an_exposure():
    random, X = uniform(4000, 3)
    exposure = random.uniform(0.1, 5, len(X))
    y = random.poisson(exposure * np.exp(truth(X) / 2))
    model = tw.AdditiveRegressor("poisson").fit(X, y, offset=np.log(exposure))
    assert rms(np.log(model.predict(X)) - truth(X) / 2) < truth(X).std() / 16
    assert_allclose(model.predict(X, offset=np.log(exposure)).sum(), y.sum(), rtol=1e-3)


def test_the_terms_give_the_objective_that_is_certified(monkeypatch):
    """The final fit is ridge regression on the design's features, which NumPy can solve too."""
    seen, solve = [], tw.AdditiveRegressor._solve
    monkeypatch.setattr(tw.AdditiveRegressor, "_solve", lambda *given: seen.append(given[1]) or solve(*given))
    random, X = uniform(600, 3)
    y = truth(X) + 0.3 * random.normal(size=len(X))
    model = tw.AdditiveRegressor(tol=1e-10).fit(X, y)
    features = seen[0].matrix(X).dense()
    features = features - features.mean(axis=0)
    u = np.linalg.solve(
        features.T @ features + 600 * model.alpha_ * np.eye(features.shape[1]), features.T @ y
    )
    assert_allclose(model.predict(X), features @ u + y.mean(), atol=1e-6)
    best = np.var(y - features @ u) / 2 + model.alpha_ * u @ u / 2
    assert model.certificate_.objective == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("noise", [0.0, 0.01, 1.0])
def test_straight_effects_of_correlated_and_skewed_columns_come_out_straight(noise):
    random = np.random.default_rng(1)
    common = random.normal(size=(2000, 1))
    X = common + 0.5 * random.normal(size=(2000, 3))
    X[:, 2] = np.exp(X[:, 2])
    model = tw.AdditiveRegressor().fit(X, X @ [2, -1, 0.5] + noise * random.normal(size=2000))
    for term, slope in zip(model.terms_, [2, -1, 0.5], strict=True):
        knots, values = term.axes[0].knots, term.values[:, 0]
        line = np.polyfit(knots, values, 1)
        assert line[0] == pytest.approx(slope, rel=0.1)
        assert_allclose(values, np.polyval(line, knots), atol=1e-3 * np.ptp(values))


def test_noise_alone_is_not_fitted():
    random, X = uniform(60, 10)
    model = tw.AdditiveRegressor().fit(X, random.normal(size=60))
    assert model.predict(uniform(500, 10, seed=1)[1]).std() < 0.35


def test_twin_columns_get_modest_effects():
    random, X = uniform(1000, 1)
    X = np.column_stack([X, X + 1e-4 * random.normal(size=X.shape)])
    y = np.sin(2 * X[:, 0]) + 0.1 * random.normal(size=len(X))
    model = tw.AdditiveRegressor().fit(X, y)
    assert max(term.importance for term in model.terms_) < 1.1 * y.std()
    assert rms(model.predict(X.round(1)) - y) < 0.13


def test_a_trend_goes_on_for_a_while_and_a_plateau_stays():
    random, X = uniform(2000, 2)
    model = tw.AdditiveRegressor().fit(
        X, 3 * X[:, 0] + np.minimum(X[:, 1], 0) + 0.1 * random.normal(size=2000)
    )
    with pytest.warns(TableWarning, match="outside the training range") as said:
        found = model.predict([[6, 1], [0, 9], [1e9, 1], [14, 1]])
    assert len(said) == 2
    assert_allclose(found, [18, 0, 42, 42], atol=0.2)
    with warnings.catch_warnings(action="error"):
        model.predict(X)


@pytest.mark.parametrize(("code", "share"), [(np.nan, 0.2), (-999.0, 0.2), (1e9, 0.001)])
def test_missing_values_codes_and_slips_leave_the_curve_alone(code, share):
    random, X = uniform(2000, 2)
    odd = np.arange(2000) < share * 2000
    y = np.where(odd, 5, 2 * X[:, 0]) + X[:, 1] + 0.2 * random.normal(size=2000)
    wanted = np.where(odd, 5, 2 * X[:, 0]) + X[:, 1]
    X[odd, 0] = code
    errors = tw.AdditiveRegressor().fit(X, y).predict(X) - wanted
    assert rms(errors[~odd]) < 0.03
    assert rms(errors[odd]) < 0.4


def test_a_spike_at_one_whole_number():
    random = np.random.default_rng(0)
    x = random.integers(0, 100, 5000)
    model = tw.AdditiveClassifier().fit(x[:, None], random.random(5000) < expit(x / 50 - 2 + 4 * (x == 37)))
    before, spike, after = model.predict_proba([[36], [37], [38]])[:, 1]
    assert spike > 0.5
    assert_allclose([before, after], expit(37 / 50 - 2), atol=0.15)


def test_a_table_with_levels_flags_and_dates_and_its_explanation():
    random, X = uniform(1500, 1)
    shop, effects = random.integers(30, size=1500), random.normal(size=30)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(300, size=1500), "D")
    table = pd.DataFrame({"size": X[:, 0], "shop": [f"s{k}" for k in shop], "new": shop % 2 == 0, "day": day})
    wanted = X[:, 0] ** 2 + effects[shop] + (day.day_of_week == 5)
    model = tw.AdditiveRegressor().fit(table, wanted + 0.3 * random.normal(size=1500))
    assert rms(model.predict(table) - wanted) < 0.08
    parts = model.explain(table)
    assert parts.columns[:6] == ["intercept", "size", "shop", "new", "day", "day: weekday"]
    assert_allclose(parts.to_numpy().sum(axis=1), model.predict(table))
    assert_allclose(parts.to_numpy()[:, 1:].mean(axis=0), 0, atol=1e-9)
    with pytest.warns(TableWarning, match="not a level"):
        assert not model.explain(table[:1].assign(shop="another"))["shop"][0]


def test_rare_levels_are_shrunk_as_random_effects_are():
    random = np.random.default_rng(0)
    codes = np.repeat(np.arange(300), np.tile([2, 20], 150))
    y = random.normal(size=300)[codes] + 2 * random.normal(size=len(codes))
    table = pd.DataFrame({"group": [f"g{code}" for code in codes]})
    found = tw.AdditiveRegressor().fit(table, y).predict(table) - y.mean()
    counts = np.bincount(codes)
    best = (np.bincount(codes, y - y.mean()) / (counts + 4))[codes]  # for the true variances, 1 and 4
    assert rms(found - best) < 0.06


def test_the_bands_cover_the_curve():
    covered = []
    for seed in range(12):
        random, X = uniform(400, 2, seed)
        y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * random.normal(size=400)
        term = named(tw.AdditiveRegressor(interactions="none").fit(X, y), "x0")
        curve = np.sin(2 * term.axes[0].knots) - np.sin(2 * X[:, 0]).mean()
        covered.append(np.abs(term.values[:, 0] - curve) < 1.96 * term.errors[:, 0])
    assert 0.9 < np.mean(covered) < 0.999


def test_listed_pairs_and_none():
    random, X = uniform(500, 3)
    y = truth(X) + 0.3 * random.normal(size=500)
    assert len(tw.AdditiveRegressor(interactions="none").fit(X, y).terms_) == 3
    assert tw.AdditiveRegressor(interactions=[("x2", 1)]).fit(X, y).terms_[-1].name == "x1 × x2"
    with pytest.raises(ValueError, match="names 'age', but the variables are 'x0'"):
        tw.AdditiveRegressor(interactions=[("age", 1)]).fit(X, y)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_columns_targets_and_weights_do_not_matter(scale):
    random, X = uniform(500, 3)
    y, weights = truth(X) + 0.3 * random.normal(size=500), random.uniform(1, 3, 500)
    plain = tw.AdditiveRegressor().fit(X, y, weights).predict(X)
    scaled = tw.AdditiveRegressor().fit(X / scale, (y + 1000) * scale, weights * scale).predict(X / scale)
    assert_allclose(scaled / scale - 1000, plain, atol=2e-3)


def test_a_search_on_a_sample_still_fits_all_rows(monkeypatch):
    monkeypatch.setattr(choice, "SEARCHED_ROWS", 1000)
    random, X = uniform(20_000, 3)
    model = tw.AdditiveRegressor().fit(X, truth(X) + random.normal(size=len(X)))
    assert rms(model.predict(X) - truth(X)) < 0.06
    assert named(model, "x0").axes[0].knots[[0, -1]].tolist() == [X[:, 0].min(), X[:, 0].max()]


@pytest.mark.parametrize("constant", ["columns", "target"])
def test_nothing_to_learn(constant):
    _, X = uniform(30, 2)
    X, y = (np.ones_like(X), X[:, 0]) if constant == "columns" else (X, np.full(30, 0.7))
    assert_allclose(tw.AdditiveRegressor().fit(X, y).predict(X), y.mean())


def test_a_column_that_is_the_sum_of_others():
    random = np.random.default_rng(0)
    hour, minute, delay = (
        random.integers(5, 24, 5000),
        random.integers(60, size=5000),
        random.exponential(30, 5000),
    )
    X, wanted = (
        np.column_stack([100 * hour + minute, hour, minute, delay]),
        delay + 20 * np.sin(hour * minute / 200),
    )
    model = tw.AdditiveRegressor().fit(X, wanted + random.normal(size=5000))
    assert rms(model.predict(X) - wanted) < 1
    assert max(term.importance for term in model.terms_) < 1.1 * wanted.std()


def test_separable_classes_get_finite_odds():
    _, X = uniform(3000, 3)
    y = np.digitize(X[:, 0], [-1.99, 0, 1])
    model = tw.AdditiveClassifier().fit(X, y)
    assert model.certificate_.converged
    assert model.score(X, y) > 0.995
    assert np.abs(model.decision_function(X)).max() < 300


def test_pairs_stop_joining_once_they_are_many_enough(monkeypatch):
    random, X = uniform(3000, 7)
    y = X.sum(axis=1) ** 2 + 0.1 * random.normal(size=len(X))  # all 21 pairs matter
    assert len(tw.AdditiveRegressor().fit(X, y).terms_) == 7 + 21
    monkeypatch.setattr(search, "_MOST_PAIR_EDF", 10)
    assert len(tw.AdditiveRegressor().fit(X, y).terms_) == 7 + 12


def test_a_design_that_is_too_large_to_factor_loses_its_weakest_features(monkeypatch):
    sizes, solve = [], tw.AdditiveRegressor._solve
    monkeypatch.setattr(
        tw.AdditiveRegressor, "_solve", lambda *given: sizes.append(len(given[1].start())) or solve(*given)
    )
    monkeypatch.setattr("thalweg.estimators.additive.most_factored", lambda: 60)
    random, X = uniform(1500, 4)
    model = tw.AdditiveRegressor().fit(X, truth(X) + 0.3 * random.normal(size=len(X)))
    assert sizes == [60]
    assert rms(model.predict(X) - truth(X)) < 0.3 / 4
