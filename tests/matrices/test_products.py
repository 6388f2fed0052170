"""The matrix interface on every storage, against plain NumPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from thalweg.matrices import Dense, Sparse, as_matrix

STORAGES = {
    "dense": Dense,
    "fortran": lambda X: Dense(np.asfortranarray(X)),
    "float32": lambda X: Dense(X.astype(np.float32)),
    "sparse": lambda X: Sparse.from_scipy(scipy.sparse.csr_array(X)),
    "packed": lambda X: Sparse.from_dense(X, 1.0),
    "packed fortran": lambda X: Sparse.from_dense(np.asfortranarray(X), 1.0),
}


@pytest.fixture(params=[(4100, 131, 0.05), (70, 64, 0.6)], ids=["several tiles", "one word"])
def X(request):
    *shape, density = request.param
    rng = np.random.default_rng(0)
    X = rng.integers(-64, 64, shape) / 8 * (rng.random(shape) < density)  # exact in float32
    X[3] = X[:, 5] = 0
    return X


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("outputs", [1, 3])
def test_products(X, storage, outputs):
    rng, matrix = np.random.default_rng(1), STORAGES[storage](X)
    w, r = rng.normal(size=(X.shape[1], outputs)), rng.random((len(X), outputs))
    assert_allclose(matrix.times(w), X @ w, atol=1e-11)
    assert_allclose(matrix.transposed_times(r), X.T @ r, atol=1e-11)
    assert_allclose(matrix.moments(r), [X.T @ r, (X**2).T @ r], atol=1e-10)
    assert_allclose(matrix.squared_lengths(), (X**2).sum(axis=1))
    assert_allclose(matrix.float32().times(w), X @ w, atol=1e-4)
    for weights in r[:, 0], r[:, 0] * (r[:, 0] > 0.6), 0.3 * (r[:, 0] > 0.6), 0 * r[:, 0], r[:, 0] - 0.5:
        bordered = np.column_stack([X, np.ones(len(X))])
        assert_allclose(matrix.gram(weights), bordered.T * weights @ bordered, atol=1e-10)


@pytest.mark.parametrize("storage", STORAGES)
def test_selections_and_shifts(X, storage):
    matrix, rows, columns = STORAGES[storage](X), np.array([9, 3, 9, 40]), np.array([0, 5, 63])
    assert_array_equal(matrix.dense(), X)
    assert_array_equal(matrix.rows(slice(2, 30)).dense(), X[2:30])
    assert_array_equal(matrix.rows(rows).columns(columns).dense(), X[rows][:, columns])
    shift = 3.0 * (np.arange(X.shape[1]) == 5)
    assert_array_equal(matrix.shifted(shift).columns(columns).dense(), (X - shift)[:, columns])
    assert_allclose(matrix.shifted(shift).times(np.ones((X.shape[1], 1)))[:, 0], (X - shift).sum(axis=1))


@pytest.mark.parametrize("order", "CF")
def test_packing_gives_way_when_a_run_of_rows_is_full(order):
    X = np.zeros((4096, 256), order=order)
    X[:400] = 1.0
    assert_array_equal(as_matrix(X).dense(), X)


def test_corrupt_indices_are_refused():
    X = scipy.sparse.eye_array(300, format="csr")
    X.indices[7] = 300
    with pytest.raises(ValueError, match="corrupt"):
        as_matrix(X)


@pytest.mark.parametrize("height", [0, 40])
def test_the_gram_matrix_of_a_few_wide_rows(height):
    X, weights = (np.random.default_rng(0).normal(size=size) for size in [(height, 200), height])
    bordered = np.column_stack([X, np.ones(height)])
    assert_allclose(as_matrix(X).gram(weights), np.einsum("i,ij,ik", weights, bordered, bordered), atol=1e-11)
