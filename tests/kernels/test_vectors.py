"""Vector kernels against their definitions in long double, on every route and in both precisions."""

import subprocess
import sys

import numpy as np
import pandas
import polars
import pytest
import scipy.sparse

from thalweg._runtime import threads
from thalweg.kernels import Gaussian, Laplacian, Linear, Polynomial, Sigmoid, points, rows
from thalweg.kernels.vectors import points as vector_points

KERNELS = [Gaussian(), Laplacian(), Linear(), Polynomial(), Polynomial(5, coef0=0), Sigmoid(coef0=-0.5)]


def reference(kernel, A, B):
    A, B = (np.asarray(rows.dense(X), np.longdouble) for X in (A, B))
    used = A.any(axis=0) | B.any(axis=0)
    A, B = A[:, used], B[:, used]
    match kernel:
        case Gaussian():
            return np.exp([-kernel.gamma * ((x - B) ** 2).sum(axis=1) for x in A])
        case Laplacian():
            return np.exp([-kernel.gamma * np.abs(x - B).sum(axis=1) for x in A])
        case Polynomial():
            return (kernel.gamma * (A @ B.T) + kernel.coef0) ** kernel.degree
        case Sigmoid():
            return np.tanh(kernel.gamma * (A @ B.T) + kernel.coef0)
    return A @ B.T


def table(kind, height=100):
    random = np.random.default_rng(0)
    narrow = random.normal(size=(height, 5))
    one_hot = np.hstack([narrow[:, :2], np.eye(40)[random.geometric(0.6, height) % 40]])
    match kind:
        case "narrow":
            return narrow
        case "one-hot":
            return one_hot
        case "sparse":
            return scipy.sparse.csr_array(one_hot * (np.arange(height) != 3)[:, None])
        case "wide":
            return random.random((height, 60))
        case "text":
            columns = random.zipf(1.5, 6 * height) * 997 % 20_000
            lines = random.integers(1, height, 6 * height)
            return scipy.sparse.csr_array(
                (random.normal(size=6 * height), (lines, columns)), (height, 20_000)
            )
        case "offset":
            return 1e9 + narrow
        case "two clusters":
            return narrow + random.choice([-1e9, 1e9], (height, 1))
        case "wide clusters":
            return random.random((height, 60)) / 4 + random.choice([-1e6, 1e6], (height, 1))
        case "outliers":
            narrow[::17] += np.array([20, 20, 300, 300, 1e12, 1e12])[:, None]
            return narrow
        case "scattered":
            return narrow + 1e4 * (np.arange(height) // 2)[:, None]
        case "timestamps":
            stamps = (1.8e9 + 1e6 * random.integers(0, 3, height) + narrow[:, 3]) * (narrow[:, 4] > -1)
            return scipy.sparse.hstack([table("text"), stamps[:, None]], format="csr")
        case "equal entries":
            return 0.1 * (random.random((height, 300)) < 0.5)


@pytest.fixture(params=["numpy", "compiled"])
def route(request, monkeypatch):
    """Small tables take the route and the many tiles of large ones."""
    monkeypatch.setattr(vector_points, "_WORTH_COMPILING", 0 if request.param == "compiled" else np.inf)
    monkeypatch.setattr(rows, "_SMALL", 0)
    monkeypatch.setattr(rows, "_BLOCK_ENTRIES", 2000)
    cuts = points.Points._cuts
    monkeypatch.setattr(points.Points, "_cuts", lambda self, other, entries=0: cuts(self, other, 70**2))


def assert_agrees(kernel, X):
    kernel = kernel.fitted(X, np.ones(X.shape[0]))
    truth, exact = reference(kernel, X, X), kernel.points(X)
    roots = np.sqrt(truth.diagonal()) if kernel.definite else np.full(len(truth), 4.0)
    assert np.allclose(exact.diagonal(), truth.diagonal(), rtol=1e-13, atol=1e-15)
    random = np.random.default_rng(1)
    which = random.permutation(len(exact))[:77]
    for own in (exact, exact.float32()):
        bound = own.errors()[:, None] * np.outer(roots, roots)
        assert own.errors().max() < (1e-8 if own is exact else 1e-2)
        for other, columns in ((own, slice(None)), (own.take(which), which), (own.alike(X[which]), which)):
            gram = own.gram(other)
            assert gram.dtype == own.dtype
            assert (np.abs(gram - truth[:, columns]) <= bound[:, columns]).all()
            for outputs in (1, 3):
                a = random.normal(size=(len(other), outputs))
                error = np.abs(own.times(other, a) - truth[:, columns] @ a)
                assert (error <= bound[:, columns] @ np.abs(a)).all()
    return exact.gram(exact), truth


@pytest.mark.parametrize("kind", ["narrow", "one-hot", "sparse", "wide", "text", "equal entries"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_tiles_and_products_are_within_their_stated_errors(kernel, kind, route):
    assert_agrees(kernel, table(kind))


@pytest.mark.parametrize(
    "kind", ["offset", "two clusters", "wide clusters", "outliers", "scattered", "timestamps"]
)
@pytest.mark.parametrize("kernel", [Gaussian(1), Laplacian(1)], ids=repr)
def test_distances_do_not_cancel(kernel, kind, route):
    gram, truth = assert_agrees(kernel, table(kind))
    assert np.abs(gram - truth).max() < 1e-12
    assert (gram.diagonal() == 1).all()


@pytest.mark.parametrize("kind", ["one-hot", "wide", "text"])
@pytest.mark.parametrize("kernel", KERNELS[:4], ids=repr)
def test_dense_and_sparse_rows_meet(kernel, kind, route):
    X = rows.dense(table(kind, 30))
    kernel = kernel.fitted(X, np.ones(30))
    for A, B in ((X[:9], scipy.sparse.csc_matrix(X)), (scipy.sparse.coo_array(X[:9]), X)):
        assert np.allclose(kernel(A, B), reference(kernel, A, B), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS[:4], ids=repr)
def test_large_tables_agree_on_any_number_of_threads(kernel):
    X = table("one-hot", 2200)
    kernel = kernel.fitted(X, np.ones(len(X)))
    own, a = kernel.points(X), np.random.default_rng(0).normal(size=(len(X), 1))
    truth = reference(kernel, X[:20], X)
    for side, tolerance in ((own, 1e-13), (own.float32(), 1e-5)):
        with threads.using(1):
            alone = side.times(side, a)
        with threads.using(3):
            assert np.array_equal(side.times(side, a), alone)
            assert np.allclose(side.gram(side)[:, :20].T, truth, rtol=tolerance, atol=tolerance)
        assert (np.abs(alone[:20] - truth @ a) <= tolerance * (np.abs(truth) @ np.abs(a))).all()


@pytest.mark.parametrize("kind", ["narrow", "wide", "text"])
@pytest.mark.parametrize("kernel", KERNELS[:4], ids=repr)
def test_no_points_give_empty_tiles_and_zero_sums(kernel, kind, route):
    X = table(kind)
    some = kernel.fitted(X, np.ones(100)).points(X)
    for none in (some.take(np.arange(0)), some.alike(X[:0])):
        assert some.gram(none).shape == none.gram(some).T.shape == (100, 0)
        assert np.array_equal(some.times(none, np.zeros((0, 1))), np.zeros((100, 1)))
        assert none.times(some, np.ones((100, 1))).shape == (0, 1)


def test_the_exponential_is_accurate_and_never_denormal(route):
    X = np.linspace(0, 1000, 4001)[:, None]
    origin = Laplacian(np.log(2)).points(np.zeros((1, 1)))
    for own in (origin, origin.float32()):
        values, info = own.alike(X).gram(own)[:, 0], np.finfo(own.alike(X).dtype)
        assert np.allclose(values, 2.0 ** -X[:, 0], rtol=4 * info.eps, atol=2.0**-80)
        assert values[values > 0].min() > info.tiny


def test_float32_is_refused_where_it_would_fail():
    for own in (
        Gaussian(1e4).points(table("narrow")),
        Gaussian(1).points(np.vstack([table("narrow"), np.full(5, 1e25)])),
        Polynomial(gamma=1).points(1e10 * table("narrow")),
        Linear().points(1e-25 * table("narrow")),
    ):
        assert own.float32() is own


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pandas.DataFrame,
        polars.DataFrame,
        scipy.sparse.lil_matrix,
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(object),
        lambda X: np.broadcast_to(X, X.shape),
    ],
    ids=["fortran", "lists", "pandas", "polars", "lil", "uint8", "float32", "object", "read-only"],
)
def test_every_container_gives_the_same_values(convert, route):
    X = np.random.default_rng(0).integers(0, 256, (12, 3)).astype(float)
    for kernel in KERNELS:
        assert np.allclose(kernel(convert(X)), kernel(X), rtol=1e-12)


def test_unsorted_and_repeated_sparse_entries_add_up_and_stay_as_they_were(route):
    X = scipy.sparse.csr_array(([1.0, 2, 3, 4], np.int64([2, 0, 2, 1]), np.int64([0, 3, 4])), (2, 3))
    for kernel in KERNELS:
        assert np.allclose(kernel(X), kernel([[2, 0, 4], [0, 4, 0]]))
    assert X.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array], ids=["dense", "sparse"])
def test_scale_counts_a_weight_as_copies_whatever_the_offset(storage, offset):
    X, weights = np.round(8 * table("one-hot")), np.arange(100) % 4
    X[0] = 1e12  # of weight 0
    kernel = Gaussian()
    gamma = kernel.fitted(storage(X + offset), weights).gamma
    assert gamma == pytest.approx(1 / (42 * X.repeat(weights, axis=0).var()), rel=1e-12)
    assert kernel.gamma == "scale"


def test_gamma_of_constant_rows_and_auto():
    X = np.full((7, 3), 0.1)
    assert Gaussian().fitted(X, np.ones(7)).gamma == 1
    assert Gaussian().fitted(scipy.sparse.csr_array(X), np.ones(7)).gamma == 1
    assert Gaussian("auto").fitted(X, np.ones(7)).gamma == 1 / 3
    assert (Gaussian(0)(table("narrow")) == 1).all()
    assert (Polynomial(0)(table("narrow")) == 1).all()


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "overflows")])
def test_bad_values_are_named(storage, value, cause, route):
    X = table("one-hot")
    X[5, 3] = value
    for kernel in (*KERNELS, Gaussian(1)):
        with pytest.raises(ValueError, match=cause):
            kernel(storage(X))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Gaussian()([[1, 2]], [[1, 2, 3]]), "2 features"),
        (lambda: Gaussian()([1, 2]), "2D"),
        (lambda: Gaussian()([["a"]]), "strings|numbers"),
        (lambda: Gaussian(-1)([[1]]), "gamma"),
        (lambda: Gaussian("large")([[1]]), "gamma"),
        (lambda: Polynomial(2.5)([[1]]), "degree"),
        (lambda: Polynomial(coef0=np.nan)([[1]]), "coef0"),
        (lambda: Polynomial(400, gamma=1)([[10]]), "overflows"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_only_kernels_that_are_definite_by_construction_say_so():
    assert [k.definite for k in (Polynomial(), Polynomial(coef0=-1), Sigmoid())] == [True, False, False]


def test_small_jobs_do_not_import_numba():
    code = (
        "import sys, numpy; from thalweg.kernels import *; X = numpy.eye(300, 20);"
        "(Gaussian() + Laplacian() * Polynomial())(X); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
