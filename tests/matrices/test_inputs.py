"""One result, whatever holds the data; and the data stay as they were."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import estimator, make_data

from thalweg.matrices import Dense, Sparse, as_matrix


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def long_indices(X):
    X = scipy.sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted(X):
    mirror = scipy.sparse.csr_array(X[:, ::-1])
    return scipy.sparse.csr_array((mirror.data, X.shape[1] - 1 - mirror.indices, mirror.indptr), X.shape)


def duplicates(X):
    twice = scipy.sparse.csr_array(np.hstack([0.25 * X, 0.75 * X]))
    return scipy.sparse.csr_array((twice.data, twice.indices % X.shape[1], twice.indptr), X.shape)


def of_type(dtype, container=np.asarray):
    return lambda X: container(X.astype(dtype))


DENSE = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    **{name: of_type(name) for name in ("int64", "uint8", "bool", "float16", "float32", ">f8", "object")},
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: bool, 1: "Int64", 2: "float32"}),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}
SPARSE = {
    **{name: getattr(scipy.sparse, f"{name}_array") for name in ("csr", "csc", "coo", "lil", "bsr")},
    "csr_matrix": scipy.sparse.csr_matrix,
    **{f"csr {name}": of_type(name, scipy.sparse.csr_array) for name in ("float32", "int8", "bool")},
    "64-bit indices": long_indices,
    "unsorted": unsorted,
    "duplicates": duplicates,
    "coo duplicates": lambda X: duplicates(X).tocoo(),
}
KINDS = ["squared", "logistic", "softmax"]


@cache
def case(kind, rows=1500, columns=24):
    """Zeros and ones, which every type holds exactly, and their fit from a plain dense array."""
    X, _ = make_data(kind, rows, columns, density=0.15)
    X = (X != 0).astype(float)
    y = (X[:, :8].sum(axis=1) + np.random.default_rng(0).integers(2, size=rows)).clip(0, 2).astype(int)
    y = y > 1 if kind == "logistic" else y
    return X, y, estimator(kind, tol=1e-13).fit(X.astype(np.int8), y)


def snapshot(X, *others):
    return pickle.dumps([X.to_dict("list") if isinstance(X, pd.DataFrame) else X, *others])


def check_same_fit(kind, given, X, y, expected):
    weights = np.ones(len(y))
    before = snapshot(given, y, weights)
    model = estimator(kind, tol=1e-13).fit(given, y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-6)
    scores = getattr(model, "decision_function", model.predict)(given)
    assert_allclose(scores, (X @ model.coef_.T + model.intercept_).squeeze(), atol=1e-12)
    assert model.coef_.dtype == np.float64
    assert snapshot(given, y, weights) == before


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", DENSE)
def test_dense_input(kind, form):
    check_same_fit(kind, DENSE[form](case(kind)[0]), *case(kind))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", SPARSE)
@pytest.mark.parametrize(("rows", "storage"), [(1500, Sparse), (100, Dense)])
def test_sparse_input(kind, form, rows, storage):
    X, y, expected = case(kind, rows)
    given = SPARSE[form](X)
    assert isinstance(as_matrix(SPARSE[form](X)), storage)
    check_same_fit(kind, given, X, y, expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_mostly_zero_dense_input_is_packed(order, dtype):
    X, y, expected = case("logistic", 15_100, 70)
    given = np.array(X, dtype, order=order)
    assert isinstance(as_matrix(given), Sparse)
    check_same_fit("logistic", given, X, y, expected)


def test_memory_mapped_input(tmp_path):
    np.save(tmp_path / "X.npy", case("logistic")[0])
    check_same_fit("logistic", np.load(tmp_path / "X.npy", mmap_mode="r"), *case("logistic"))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_column_names(frame):
    table = frame({"a": [0.0, 1, 2, 3], "b": [1.0, 0, 0, 2], "y": list("uuvv")})
    model = estimator("logistic").fit(table[["a", "b"]], table["y"])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.predict(table[["a", "b"]]).tolist() == list("uuvv")
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["b", "a"]])


@pytest.mark.parametrize(("kind", "alpha"), [("logistic", None), ("squared", None), ("squared", 0)])
@pytest.mark.parametrize("offset", [0, 1000])
def test_float32_gets_no_float64_copy(kind, alpha, offset):
    X, y = make_data(kind, 40_000, 150)
    X = (X + offset).astype(np.float32)
    tracemalloc.start()
    try:
        estimator(kind, alpha=alpha, n_threads=1).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (2 if offset else 1) * X.nbytes  # a shifted float32 copy is allowed
