"""The matrix of binned columns, against the same matrix written out."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose

from thalweg.matrices import binned
from thalweg.matrices.binned import BinFeatures, Binned


@pytest.fixture
def twins(monkeypatch):
    monkeypatch.setattr(binned, "_RUN_ENTRIES", 300)
    random, terms, shares, blocks = np.random.default_rng(0), [], [], []
    for levels, bins, features in (1, 7, 4), (5, 3, 2), (6, 1, 1), (1, 30, 12):
        term = BinFeatures(
            random.normal(size=(levels, bins, features)), random.random((levels, features)) < 0.8
        )
        own = random.random((200, levels * bins)) * (random.random((200, levels * bins)) < 0.3)
        terms.append(term)
        shares.append(own / np.maximum(own.sum(axis=1, keepdims=True), 1))
        blocks.append(scipy.linalg.block_diag(*term.matrices)[:, term.kept.ravel()])
    S = np.hstack(shares)
    return Binned(scipy.sparse.csr_array(S), terms), S @ scipy.linalg.block_diag(*blocks)


def test_products_and_parts(twins):
    X, plain = twins
    w, r = np.sin(np.arange(2.0 * X.shape[1])).reshape(-1, 2), plain[:, :2] ** 2
    assert_allclose(X.times(w), plain @ w, atol=1e-12)
    assert_allclose(X.transposed_times(r), plain.T @ r, atol=1e-12)
    assert_allclose(X.rows(np.array([5, 3])).dense(), plain[[5, 3]], atol=1e-12)
    assert_allclose(X.columns(np.array([1, 8])).dense(), plain[:, [1, 8]], atol=1e-12)
    assert (X.moments(r)[1] >= (plain**2).T @ r - 1e-12).all()


@pytest.mark.parametrize("histogram_cost", [0, np.inf])
def test_the_gram_matrix_by_histograms_and_by_rows(twins, histogram_cost, monkeypatch):
    monkeypatch.setattr(Binned, "_histogram_cost", lambda _: histogram_cost)
    X, plain = twins
    rows, weights = np.column_stack([plain, np.ones(200)]), np.linspace(0.1, 2, 200)
    assert_allclose(X.gram(weights), rows.T * weights @ rows, atol=1e-10)


def test_the_moments_of_a_graded_term_are_exact():
    shares, weights = np.random.default_rng(0).random((20, 5)), np.linspace(1, 2, 20)[:, None]
    words = BinFeatures(np.full((5, 1, 1), 3.0), np.ones((5, 1), bool), graded=True)
    _, squares = Binned(scipy.sparse.csr_array(shares), [words]).moments(weights)
    assert_allclose(squares, (3 * shares.T) ** 2 @ weights)
