"""Free text as a linear term beside the curves."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import thalweg as tw
from thalweg.additive.terms import TextTerm
from thalweg.tables import VariableEncoder

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")


def listings(n_rows, seed=0, n_words=60):
    """A table, and its score from the text and from the other columns. "w0" helps most, and "w1" harms."""
    rng = np.random.default_rng(seed)
    words = rng.integers(n_words, size=(n_rows, 6))
    effects = np.append([2.0, -2.0], 0.4 * np.random.default_rng(99).normal(size=n_words - 2))
    size, town = rng.uniform(-2, 2, n_rows), rng.integers(4, size=n_rows)
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    table = pl.DataFrame({"notes": notes, "size": size, "town": np.array(list("abcd"))[town]})
    return table, effects[words].sum(axis=1), np.sin(2 * size) + 0.5 * town


def noise(n_rows):
    return 0.5 * np.random.default_rng(5).normal(size=n_rows)


def ridge_of(model, words, y):
    """The ridge at which the text's coefficients are stationary."""
    coefficients = model.terms_[0].values[:, 0]
    return coefficients @ (words.T @ (y - model.predict(words))) / (coefficients @ coefficients)


def test_text_alone_is_ridge_regression_at_the_best_marginal_likelihood():
    table, score, _ = listings(300)
    y, encoder = score + noise(300), VariableEncoder(min_rows=5)
    words = encoder.fit_transform(table[["notes"]])
    model = tw.AdditiveRegressor(variables=encoder.variables(), tol=1e-12).fit(words, y)
    ridge = ridge_of(model, words, y)
    reference = linear_model.Ridge(ridge).fit(words.toarray(), y)
    np.testing.assert_allclose(model.predict(words), reference.predict(words), atol=1e-4)

    centred = words.toarray() - words.mean(axis=0)
    signal, vectors = np.linalg.eigh(centred @ centred.T)
    squares = (vectors.T @ (y - y.mean())) ** 2

    def minus_evidence(log_ridge):
        variances = 1 + signal / np.exp(log_ridge)
        return np.log(variances).sum() + (len(y) - 1) * np.log((squares / variances).sum())

    assert ridge == pytest.approx(np.exp(minimize_scalar(minus_evidence, bounds=(-8, 8)).x), rel=0.15)
    assert model.terms_[0].edf == pytest.approx((signal / (signal + ridge)).sum(), rel=0.1)


def test_a_classifier_of_long_texts_is_as_good_as_the_best_ridge():
    """The marginal likelihood alone would leave it far too unsure."""
    rng = np.random.default_rng(0)
    y = rng.random(1200) < 0.5
    leanings = expit(0.6 * rng.normal(size=1000))
    chances = np.where(y[:, None], leanings, 1 - leanings)
    texts = [
        " ".join(f"w{word}" for word in np.flatnonzero(rng.random(1000) < 0.08 * row)) for row in chances
    ]
    encoder = VariableEncoder(max_terms=1000)
    words = encoder.fit_transform(pl.DataFrame({"text": texts}))

    def held_out(model):
        return log_loss(y[600:], model.fit(words[:600], y[:600]).predict_proba(words[600:]))

    best = min(held_out(linear_model.LogisticRegression(C=C)) for C in (1, 3, 10, 30, 100, 300))
    assert held_out(tw.AdditiveClassifier(variables=encoder.variables())) < 1.05 * best


def test_curves_with_text_beat_each_alone():
    table, from_text, from_rest = listings(1000)
    y = from_text + from_rest + noise(1000)

    def error(model, table):
        return np.std(model.fit(table[:500], y[:500]).predict(table[500:]) - y[500:])

    both = error(tw.AdditiveRegressor(), table)
    assert both < 0.8 * error(tw.AdditiveRegressor(), table.drop("notes"))
    assert both < 0.9 * error(make_pipeline(tw.TableEncoder(), linear_model.RidgeCV()), table)


def test_a_text_that_tells_nothing_costs_next_to_nothing():
    table, _, score = listings(1000)
    y = score + noise(1000)
    with_text, without = (
        np.std(tw.AdditiveRegressor().fit(own[:500], y[:500]).predict(own[500:]) - y[500:])
        for own in (table, table.drop("notes"))
    )
    assert with_text < 1.02 * without


def test_each_text_is_one_term_with_its_strongest_words():
    table, from_text, from_rest = listings(400)
    other, from_other, _ = listings(400, seed=1)
    table = table.with_columns(title=other["notes"].scatter([3, 4], None))
    weights = np.random.default_rng(0).integers(3, size=400)
    model = tw.AdditiveRegressor().fit(table, from_text - from_other + from_rest + noise(400), weights)
    parts = model.explain(table)
    assert parts.columns == ["intercept", "size", "town", "notes", "title"]
    np.testing.assert_allclose(parts.sum_horizontal(), model.predict(table), atol=1e-12)
    assert model.certificate_.proven
    assert model.certificate_.converged
    for term, sign in zip(model.terms_[2:], (1, -1), strict=True):
        words, effect = model.variables_[term.variables[0]].words, parts[term.name].to_numpy()
        signs = {words[word]: np.sign(term.word_effects[word, 0]) for word in term.strongest(2)}
        assert signs == {"w0": sign, "w1": -sign}
        assert abs(weights @ effect) < 1e-9
        assert term.importance == pytest.approx(np.sqrt(np.average(effect**2, weights=weights)))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (tw.AdditiveClassifier(), lambda score: np.digitize(score, [0, 1.5])),
        (tw.AdditiveClassifier("squared_hinge"), lambda score: score > 0.75),
        (tw.AdditiveRegressor("huber"), lambda score: 1e6 * score),
        (tw.AdditiveRegressor("poisson"), lambda score: np.random.default_rng(0).poisson(np.exp(score / 2))),
        (tw.AdditiveRegressor(monotone={"size": 1}), lambda score: score),
    ],
    ids=["softmax", "squared_hinge", "huber", "poisson", "monotone"],
)
def test_text_helps_under_every_kind_of_fit(model, target):
    table, from_text, _ = listings(800)
    y = target(from_text + 0.5 * table["size"].to_numpy() + noise(800))
    without = model.fit(table.drop("notes")[:400], y[:400]).score(table.drop("notes")[400:], y[400:])
    assert model.fit(table[:400], y[:400]).score(table[400:], y[400:]) > without + 0.1
    assert model.certificate_.converged


def test_a_class_without_weight_gets_a_score():
    table, score, _ = listings(200)
    y = np.digitize(score, [-0.5, 0.5])
    model = tw.AdditiveClassifier().fit(table, y, sample_weight=1.0 * (y != 1))
    assert set(model.predict(table)) == {0, 2}
    assert [term.centre.shape for term in model.terms_ if isinstance(term, TextTerm)] == [(3,)]


def test_what_a_text_cannot_do_is_refused():
    table, y, _ = listings(60)
    for option in {"interactions": [("notes", "size")]}, {"monotone": {"notes": 1}}:
        with pytest.raises(ValueError, match="'notes', which is a text"):
            tw.AdditiveRegressor(**option).fit(table, y)
    encoder = VariableEncoder()
    X, variables = encoder.fit_transform(table), encoder.variables()
    with pytest.raises(ValueError, match="must hold its tf-idf"):
        tw.AdditiveRegressor(variables=variables).fit(X * np.nan, y)
    with pytest.raises(ValueError, match="texts must come after"):
        tw.AdditiveRegressor(variables=variables[::-1]).fit(X, y)


def test_text_goes_with_a_kernel_term_and_an_offset():
    table, from_text, from_rest = listings(300)
    y, offset = from_text + noise(300) > -from_rest, from_rest / 2
    model = tw.AdditiveClassifier(interactions="all").fit(table, y, offset=offset)
    scores = model.decision_function(table, offset=offset)
    np.testing.assert_allclose(model.explain(table).sum_horizontal() + offset, scores, atol=1e-12)
    assert np.mean(y - expit(scores)) == pytest.approx(0, abs=1e-3)
