"""The automatic range and its early end do as well as an exhaustive search over a far wider one."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import thalweg as tw

# rows, columns, density, signal, noise
DATA = {
    "tall": (300, 6, 1.0, 1.0, 0.7),
    "wide": (40, 80, 1.0, 1.0, 0.3),
    "sparse": (400, 100, 0.05, 1.0, 0.3),
    "badly scaled": (200, 8, 1.0, 1.0, 0.3),
    "noise only": (100, 20, 1.0, 0.0, 1.0),
    "noise free": (100, 6, 1.0, 1.0, 0.0),
}


def make(name, loss):
    rows, columns, density, signal, noise = DATA[name]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    z = signal * X[:, :3].sum(axis=1) / np.sqrt(3 * density) + noise * rng.normal(size=rows)
    if name == "badly scaled":  # the columns that matter are in the smallest units
        X *= np.geomspace(1e-3, 1e3, columns)
    y = {"logistic": z > 0, "poisson": np.exp(z / 2)}.get(loss, 1000 * z)
    return X if density == 1 else scipy.sparse.csr_array(X), y


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize(
    ("loss", "l1_ratio"),
    [
        ("squared", 0.0),
        ("squared", 0.01),
        ("squared", 1.0),
        ("logistic", 0.0),
        ("logistic", 1.0),
        ("poisson", 0.0),
        ("absolute", 0.0),
    ],
)
def test_no_alpha_outside_the_range_does_better(name, loss, l1_ratio):
    X, y = make(name, loss)
    estimator = tw.LinearClassifierCV if loss == "logistic" else tw.LinearRegressorCV
    model = estimator(loss, l1_ratio=l1_ratio, cv=3, tol=1e-3).fit(X, y)
    first, last = model.alphas_[[0, -1]]
    outside = clone(model).set_params(alphas=[100 * first, 5 * first, *(last / [3, 10, 100, 1000])]).fit(X, y)
    found, elsewhere = model.cv_scores_.mean(axis=1), outside.cv_scores_.mean(axis=1)
    saturated = np.mean(y - y * np.log(y)) if loss == "poisson" else 0.0
    assert elsewhere.max() - found.max() <= 0.01 * (-elsewhere[0] - saturated)


def test_the_path_ends_once_the_score_has_peaked():
    model = tw.LinearClassifierCV().fit(*make("noise only", "logistic"))
    assert model.alphas_[-1] < model.alpha_
    assert len(model.alphas_) < 25


def test_a_dip_before_a_column_in_small_units_acts_does_not_end_the_path():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 19))
    y = X[:, 0] > 0
    X[:, 0] *= 1e-4
    assert tw.LinearClassifierCV().fit(X, y).score(X, y) > 0.95
