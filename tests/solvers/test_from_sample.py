"""A start from a sample must reach the same optimum, also where the sample misleads."""

import numpy as np
import pytest
import reference
from sklearn.exceptions import ConvergenceWarning

import thalweg as tw
from thalweg.matrices.storage import spread_rows
from thalweg.solvers.reductions import from_sample

HEIGHT = 2400
MISSED = np.setdiff1d(np.arange(HEIGHT), spread_rows(HEIGHT, HEIGHT // from_sample._STRIDE))


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(from_sample, "_FEWEST_ROWS", 100)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("kind", ["logistic", "squared_hinge", "huber", "poisson", "hinge", "absolute"])
def test_it_starts_near_the_optimum_and_reaches_it(kind, l1_ratio, monkeypatch):
    monkeypatch.setattr("thalweg.solvers.direct.interior.pays", lambda _: False)
    X, y = reference.make_data(kind, HEIGHT, 3)
    weights = np.linspace(0.5, 2, HEIGHT)
    model = reference.estimator(kind, alpha=1e-3, l1_ratio=l1_ratio, tol=1e-7).fit(X, y, weights)
    best = reference.optimum(kind, X, y, 1e-3, l1_ratio, None, True, weights)
    assert reference.objective_of(model, kind, X, y, weights) <= best + model.certificate_.gap + 1e-12
    warm = model.certificate_.history["objective"][0] - best
    monkeypatch.setattr(from_sample, "_FEWEST_ROWS", HEIGHT)
    assert warm < 0.5 * (model.fit(X, y, weights).certificate_.history["objective"][0] - best)


@pytest.mark.parametrize("kind", ["logistic", "hinge", "poisson"])
@pytest.mark.parametrize("case", ["outliers", "rare outcome", "rare column"])
def test_a_sample_that_misses_what_matters(case, kind):
    X, y = reference.make_data(kind, HEIGHT, 3)
    if case == "outliers":
        X[MISSED[:2]] = [[1e4] * 3, [-1e4] * 3]
    elif case == "rare outcome":
        y = np.where(np.isin(np.arange(HEIGHT), MISSED[:9]), y.max(), y.min())
    else:
        X[:, 0] = 1e3 * np.isin(np.arange(HEIGHT), MISSED[:30])
    model = reference.estimator(kind, alpha=1e-3).fit(X, y)
    best = reference.optimum(kind, X, y, 1e-3)
    assert reference.objective_of(model, kind, X, y) <= best + model.certificate_.gap + 1e-9


def test_separable_rows_are_still_reported():
    X = np.random.default_rng(0).normal(size=(HEIGHT, 3))
    with pytest.warns(ConvergenceWarning, match="no minimiser"):
        tw.LinearClassifier(alpha=0).fit(X, X[:, 0] > 0)
