"""Nyström features against the same matrix written out."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from thalweg._runtime import threads
from thalweg.kernels import Gaussian
from thalweg.kernels.features import nystrom
from thalweg.kernels.features.nystrom import Nystrom, NystromBasis
from thalweg.matrices import Dense, strips

ROWS, CENTRES = 300, 40


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(strips, "_STRIP_ENTRIES", 1000)
    monkeypatch.setattr(strips, "_TALL", 64)
    monkeypatch.setattr(nystrom, "_LEAST_ROWS", 1)
    monkeypatch.setattr(nystrom, "_PANEL", 16)
    with threads.using(2):
        yield


def features(gamma):
    X = np.random.default_rng(0).normal(size=(ROWS, 3))
    points = Gaussian(gamma).fitted(X, np.ones(ROWS)).points(X)
    gram = np.exp(-gamma * cdist(X, X[:CENTRES], "sqeuclidean"))
    return Nystrom(points, NystromBasis(points.take(slice(0, CENTRES)))), gram


def test_inner_products_are_the_kernel_on_the_span_of_the_centres():
    X, gram = features(1.0)
    np.testing.assert_allclose(
        X.dense() @ X.dense().T, gram @ np.linalg.solve(gram[:CENTRES], gram.T), atol=1e-10
    )


def test_dependent_centres_are_dropped_and_still_spanned():
    X = np.tile(np.random.default_rng(0).normal(size=(100, 2)), (2, 1))
    points = Gaussian(0.05).fitted(X, np.ones(200)).points(X)
    basis = NystromBasis(points)
    rows = Nystrom(points, basis).dense()
    assert len(set(basis.kept % 100)) == len(basis.kept) < 70
    np.testing.assert_allclose(rows @ rows.T, np.exp(-0.05 * cdist(X, X, "sqeuclidean")), atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("memory", "finished"), [(None, False), (0, False), (20_000, False), (1e9, False), (1e9, True)]
)
def test_products_agree_however_much_is_held(memory, finished):
    exact, rng = features(1.0)[0], np.random.default_rng(1)
    X, twin = exact if memory is None else exact.float32_within(memory, finished), Dense(exact.dense())
    assert X.values.nbytes <= (memory or 0)
    w, r, weights = rng.normal(size=(CENTRES, 2)), rng.normal(size=(ROWS, 2)), rng.random((ROWS, 1))
    weights[::3] = 0
    for product in (
        lambda X: X.times(w),
        lambda X: X.transposed_times(r),
        lambda X: np.vstack(X.gram_times(weights, w, w[0])),
        lambda X: X.gram(weights[:, 0]),
        lambda X: X.squared_lengths(),
        lambda X: X.rows(slice(100, 200)).times(w),
        lambda X: X.rows(np.array([7, 250])).dense_float32(),
        lambda X: X.columns(np.array([1, 5])).dense(),
        lambda X: X.shifted(w[:, 0]).dense(),
    ):
        np.testing.assert_allclose(product(X), product(twin), atol=1e-3 if memory is not None else 1e-6)
    np.testing.assert_allclose(X.moments(weights)[1].sum(), twin.moments(weights)[1].sum(), rtol=0.05)


@pytest.mark.parametrize("memory", [0, 1e9])
def test_the_float32_features_stay_close_when_the_basis_would_magnify_float32(memory):
    X = features(0.01)[0]
    np.testing.assert_allclose(X.float32_within(memory, finished=False).dense(), X.dense(), atol=1e-6)
