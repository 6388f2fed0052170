"""Additive models on Dask collections, against the same fits in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import thalweg as tw
from thalweg.additive.design import Design
from thalweg.estimators.partitioned import additive
from thalweg.tables import VariableEncoder
from thalweg.tables.columns import Variable

VARIABLES = [Variable("a", "a"), Variable("b", "b"), Variable("c", "c", "levels", "pqr")]


def rows(count):
    random = np.random.default_rng(0)
    X = np.column_stack([random.uniform(-2, 2, (count, 2)), random.integers(0, 3, count)])
    truth = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] == 1)
    X[::17, 0] = np.nan
    return X, truth, random


@pytest.mark.parametrize("kind", ["squared", "poisson", "classes"])
def test_few_rows_give_the_model_of_a_fit_in_memory(kind):
    X, truth, random = rows(900)
    extra = {"sample_weight": random.integers(0, 3, len(X)), "offset": random.normal(0, 0.3, len(X))}
    if kind == "classes":
        y = np.array(["x", "y", "z"])[np.digitize(truth + random.logistic(size=len(X)), [-1, 1])]
        model, method = tw.AdditiveClassifier(variables=VARIABLES, class_weight={"x": 2}), "predict_proba"
        del extra["offset"]
    else:
        y = random.poisson(np.exp(truth + extra["offset"]))
        model, method = tw.AdditiveRegressor(kind, variables=VARIABLES), "predict"
    expected = getattr(model.set_params(tol=1e-10).fit(X, y, **extra), method)(X)
    lazy = da.from_array(X, chunks=((500, 0, 399, 1), 3))
    found = getattr(model.fit(lazy, y, **extra), method)(lazy)
    assert model.certificate_.converged
    assert isinstance(found, da.Array)
    np.testing.assert_allclose(found.compute(), expected, rtol=1e-3, atol=1e-4)


def test_a_sample_spans_sorted_rows_and_the_final_fit_uses_all(monkeypatch):
    monkeypatch.setattr(additive, "SEARCHED_ROWS", 500)
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(5, 9, 20_000))
    frame = pd.DataFrame({"x": x, "gappy": random.normal(size=len(x))})
    frame.loc[12_345, "gappy"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=5)
    model = tw.AdditiveRegressor().fit(lazy, np.sin(2 * x) + 0.5 * random.normal(size=len(x)))
    curve, gappy = model.terms_[:2]
    assert curve.name == "x"
    assert curve.axes[0].knots[[0, -1]].tolist() == [x[0], x[-1]]
    assert gappy.axes[0].missing
    assert np.std(model.predict(lazy).compute() - np.sin(2 * x)) < 0.03  # 500 rows would leave 0.07


def test_a_design_too_large_to_factor_loses_its_weakest_directions(monkeypatch):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (3000, 2))
    truth = np.sin(X[:, 0] * X[:, 1])
    y, sizes, fitted = truth + 0.1 * random.normal(size=len(X)), [], Design.fitted
    monkeypatch.setattr(
        Design, "fitted", lambda self, w, names: sizes.append(len(w)) or fitted(self, w, names)
    )
    whole = tw.AdditiveRegressor().fit(X, y)
    monkeypatch.setattr(additive, "most_factored", lambda: sizes[0] - 50)
    cut = tw.AdditiveRegressor().fit(da.from_array(X, chunks=(1000, 2)), y)
    assert sizes[1] == sizes[0] - 50
    assert np.std(cut.predict(X) - truth) < 1.2 * np.std(whole.predict(X) - truth)
    monkeypatch.setattr(additive, "most_factored", lambda: 8)  # which would cost far too much
    tw.AdditiveRegressor().fit(da.from_array(X, chunks=(1000, 2)), y)
    assert sizes[2] == sizes[0]


def test_free_text_and_a_monotone_effect():
    random = np.random.default_rng(0)
    words, x = random.integers(40, size=(600, 8)), random.normal(size=600)
    y = x + (words == 0).sum(axis=1) + random.normal(size=600)
    frame = pd.DataFrame({"note": [" ".join(f"word{k}" for k in row) for row in words], "x": x})
    frame.loc[::9, "x"] = np.nan
    X = (encoder := VariableEncoder()).fit_transform(frame)
    model = tw.AdditiveRegressor(variables=encoder.variables(), monotone={"x": 1}, tol=1e-10)
    expected, lazy = model.fit(X, y).predict(X), da.from_array(X, chunks=(250, -1), asarray=False)
    assert sparse.issparse(X)
    np.testing.assert_allclose(model.fit(lazy, y).predict(lazy).compute(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("chunk", "message"),
    [(sparse.csr_array, "needs dense chunks"), (lambda X: np.where(X > 1.9, np.inf, X), "inf")],
)
def test_bad_chunks_are_named(chunk, message):
    X, truth, _ = rows(200)
    lazy = da.from_array(np.nan_to_num(X), chunks=(100, 3)).map_blocks(chunk)
    with pytest.raises(ValueError, match=f"partition.*{message}"):
        tw.AdditiveRegressor().fit(lazy, truth)
