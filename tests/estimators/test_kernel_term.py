"""interactions="all": a kernel term for what curves and pairs leave."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import thalweg as tw
from thalweg.additive.kernel_term import KernelTerm

pytestmark = pytest.mark.filterwarnings("ignore::thalweg.tables.TableWarning")


def triple(n, random):
    X = pd.DataFrame(random.uniform(-1, 1, (n, 3)), columns=list("abc"))
    X["g"] = random.choice(["u", "v", "w"], n)
    score = X.a + X.b + X.c + 4 * X.a * X.b * X.c + (X.g == "u")
    X.loc[::40, "a"] = np.nan
    return X, score.to_numpy()


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    X, score = triple(800, random)
    y, weights = score + 0.2 * random.normal(size=800), random.uniform(0.5, 2, 800)
    return tw.AdditiveRegressor(interactions="all").fit(X, y, weights), X, y, weights


def test_it_finds_what_pairs_cannot(fitted):
    model, X, y, weights = fitted
    new, truth = triple(1000, np.random.default_rng(1))
    pairs = tw.AdditiveRegressor().fit(X, y, weights)
    assert model.certificate_.converged
    assert model.certificate_.proven
    assert np.std(model.predict(new) - truth) < 0.6 * np.std(pairs.predict(new) - truth)


def test_it_is_one_centred_column_of_the_explanation(fitted):
    model, X, _, weights = fitted
    term, parts = model.terms_[-1], model.explain(X)
    effect = parts[term.name].to_numpy()
    assert isinstance(term, KernelTerm)
    assert parts.columns[-1] == term.name
    assert parts.to_numpy().sum(axis=1) == pytest.approx(model.predict(X))
    assert np.average(effect, weights=weights) == pytest.approx(0, abs=1e-3)
    assert np.sqrt(np.average(effect**2, weights=weights)) == pytest.approx(term.importance, rel=1e-3)


def test_it_is_saved_whole_and_stays_flat_far_away(fitted, tmp_path):
    model, X, _, _ = fitted
    tw.save(model, tmp_path / "model")
    loaded = tw.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    near, far = (loaded.explain(X.assign(b=b, g="new"))[model.terms_[-1].name].to_numpy() for b in (2, 1e9))
    assert np.array_equal(near, far)
    assert np.isfinite(far).all()


def test_it_does_no_harm_where_the_truth_is_additive():
    random = np.random.default_rng(2)
    X = random.uniform(-1, 1, (1600, 5))
    y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.5 * random.normal(size=1600)
    pairs, both = (
        np.std(tw.AdditiveRegressor(interactions=kind).fit(X[:600], y[:600]).predict(X[600:]) - y[600:])
        for kind in ("pairs", "all")
    )
    assert both < 1.005 * pairs


def test_several_classes_beside_one_without_weight():
    random = np.random.default_rng(3)
    X, score = triple(1800, random)
    y = np.digitize(score + 0.2 * random.normal(size=1800), [-0.3, 0.8])
    y[0], weights = 3, np.arange(800) > 0
    pairs, both = (
        tw.AdditiveClassifier(interactions=kind).fit(X[:800], y[:800], weights).predict_proba(X[800:])
        for kind in ("pairs", "all")
    )
    assert log_loss(y[800:], both, labels=range(4)) < 0.9 * log_loss(y[800:], pairs, labels=range(4))
