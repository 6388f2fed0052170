"""A fit on partitions against the same fit in memory, which other tests compare with CVXPY."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone

import thalweg as tw
from thalweg import LinearClassifier, LinearRegressor
from thalweg.partitions import workers
from thalweg.solvers.reductions import from_partitions

random = np.random.default_rng(0)
HEIGHT = 600
PLAIN = random.normal(size=(HEIGHT, 6))
SCORES = PLAIN @ random.normal(size=(6, 3)) + random.normal(size=(HEIGHT, 3))
ORDER = SCORES.argmax(axis=1).argsort(kind="stable")  # so that no partition has every class
PLAIN, SCORES = PLAIN[ORDER], SCORES[ORDER]
X = np.column_stack([PLAIN * [1, 10, 0.1, 1, 1, 100] + [1e8, 0, 0, 0, 5, 0], np.full(HEIGHT, 0.1)])
TWO, THREE, NUMBER = np.where(SCORES[:, 0] > 0, "yes", "no"), SCORES.argmax(axis=1), SCORES[:, 0]
COUNTS = random.poisson(np.exp(NUMBER / 3))
WEIGHTS = random.integers(0, 4, HEIGHT) * (np.arange(HEIGHT) > 100)  # none in the first partitions
WIDE = scipy.sparse.random_array((HEIGHT, 6000), density=0.004, format="csr", rng=random)


def chunked(values):
    rows = (100, 0, 1, 299, 200)
    return da.from_array(values, chunks=(rows, values.shape[1] // 2), asarray=False)


def assert_same_optimum(found, expected):
    ours, theirs = found.certificate_, expected.certificate_
    assert ours.converged
    assert ours.proven
    assert -theirs.gap - 1e-12 <= ours.objective - theirs.objective <= ours.gap + 1e-12
    np.testing.assert_allclose(found.alpha_, expected.alpha_, rtol=1e-6)
    assert np.shape(found.intercept_) == np.shape(expected.intercept_)


@pytest.mark.parametrize(
    ("model", "features", "y"),
    [
        (LinearClassifier(), X, TWO),
        (LinearClassifier(alpha=0), X, TWO),
        (LinearClassifier(fit_intercept=False, solver=tw.solvers.Newton()), PLAIN, TWO),
        (LinearClassifier(class_weight="balanced"), X, THREE),
        (LinearClassifier(class_weight={1: 0}), X, THREE),
        (LinearClassifier("hinge"), X, THREE),
        (LinearClassifier("squared"), X, THREE),
        (LinearClassifier("hinge", alpha=0.01, l1_ratio=1), X, TWO),
        (LinearClassifier(constraint=tw.constraints.Ball(0.5)), X, TWO),
        (LinearRegressor(), X, SCORES + 1e9),
        (LinearRegressor("absolute"), X, SCORES[:, :2] * [1, 1000]),
        (LinearRegressor("poisson"), X, COUNTS),
        (LinearRegressor("cosh", constraint=tw.constraints.NonNegative()), X, NUMBER),
        (tw.LogisticRegression(C=0.1, l1_ratio=0.5), X, THREE),
        (tw.LinearSVC(class_weight={0: 3}), X, THREE),
        (tw.LinearSVR(epsilon=0.2), X, NUMBER),
        (tw.LinearRegression(), X, SCORES),
        (tw.Ridge([1, 20, 300]), X, SCORES),
        (tw.Lasso(0.1), X, NUMBER[:, None]),
        (tw.QuantileRegressor(quantile=0.8, alpha=0.01), X, NUMBER),
        (LinearClassifier(), WIDE, TWO),
        (LinearClassifier("hinge"), WIDE, TWO),
        (LinearClassifier(alpha=1e-3, l1_ratio=1), WIDE, TWO),
        (tw.KernelClassifier(centers=20), X, THREE),
        (tw.KernelClassifier("logistic", centers=250, memory=1e6, class_weight={"no": 2}), PLAIN, TWO),
        (tw.KernelRegressor(centers=20, random_state=3), PLAIN, SCORES),
        (tw.KernelRegressor(centers=20), WIDE, NUMBER),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_awkward_chunks_give_the_optimum_in_memory(model, features, y):
    expected, lazy = clone(model).fit(features, y, WEIGHTS), chunked(features)
    found = clone(model).fit(lazy, da.from_array(y, chunks=250), WEIGHTS)
    assert_same_optimum(found, expected)
    for name in "classes_", "support_", "rank_":
        np.testing.assert_array_equal(getattr(found, name, 0), getattr(expected, name, 0))
    assert found.score(lazy, y, WEIGHTS) == pytest.approx(found.score(features, y, WEIGHTS), abs=1e-6)
    assert found.score(features, y, WEIGHTS) == pytest.approx(expected.score(features, y, WEIGHTS), abs=0.02)


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame(PLAIN, columns=list("abcdef")).assign(label=TWO, weight=WEIGHTS)


@pytest.mark.parametrize("target", ["same partitions", "other heights", "other count", "pandas"])
def test_frames_whose_heights_are_unknown(table, target):
    frame, columns = dd.from_pandas(table, npartitions=4), list("abcdef")
    frame, table = frame[frame.a > -1], table[table.a > -1]
    y = {
        "same partitions": frame.label,
        "other heights": dd.from_pandas(table.label, npartitions=4),
        "other count": frame.label.repartition(npartitions=3),
        "pandas": table.label,
    }[target]
    expected = LinearClassifier().fit(table[columns], table.label, table.weight)
    found = LinearClassifier().fit(frame[columns], y, frame.weight)
    assert_same_optimum(found, expected)
    assert found.feature_names_in_.tolist() == columns
    np.testing.assert_array_equal(found.predict(frame[columns]).compute(), expected.predict(table[columns]))
    assert found.score(frame[columns], y) == expected.score(table[columns], table.label)


def test_a_shuffled_frame_too_large_to_hold_is_read_once(table, monkeypatch):
    monkeypatch.setattr(workers, "_LOCAL_BYTES", 0)
    frame, columns, reads = dd.from_pandas(table, npartitions=4), list("abcdef"), []
    frame = frame.shuffle("a", shuffle_method="disk")
    frame = frame.map_partitions(lambda part: reads.append(1) or part, meta=frame)
    found = LinearClassifier("hinge").fit(frame[columns], frame.label)
    assert_same_optimum(found, LinearClassifier("hinge").fit(table[columns], table.label))
    assert len(reads) == 4


@pytest.mark.parametrize("case", ["two", "three", "sorted", "no intercept", "counts", "outlier"])
def test_a_start_from_local_fits(case, monkeypatch):
    monkeypatch.setattr(from_partitions, "_sample_size", lambda *_: 50)
    order = np.argsort(TWO) if case == "sorted" else np.random.default_rng(0).permutation(HEIGHT)
    features, y = X[order], {"three": THREE, "counts": COUNTS, "outlier": COUNTS}.get(case, TWO)[order]
    model = LinearRegressor("poisson") if case in ("counts", "outlier") else LinearClassifier()
    if case == "no intercept":
        features, model = PLAIN[order], LinearClassifier(fit_intercept=False)
    if case == "outlier":
        features[[1, 2], 3] = 1e5, -1e5  # not in the sample
    found, expected = (clone(model).fit(rows, y) for rows in (da.from_array(features, (300, -1)), features))
    assert_same_optimum(found, expected)
    if case not in ("sorted", "outlier"):
        ours, cold = (fit.certificate_.history["objective"] for fit in (found, expected))
        assert ours[0] - ours[-1] < 0.3 * (cold[0] - cold[-1])


def test_arrays_whose_heights_are_unknown():
    lazy, kept = da.from_array(PLAIN, chunks=(200, 6)), PLAIN[:, 0] > 0
    found = tw.Ridge().fit(lazy[lazy[:, 0] > 0], NUMBER[kept], 2.0)
    assert_same_optimum(found, tw.Ridge().fit(PLAIN[kept], NUMBER[kept], 2.0))


def test_a_path_and_a_warm_start():
    model = LinearClassifier(l1_ratio=1, warm_start=True)
    found, expected = model.path(chunked(X), TWO, alphas=5), model.path(X, TWO, alphas=5)
    np.testing.assert_allclose(found.alphas, expected.alphas)
    np.testing.assert_allclose(found.coefs, expected.coefs, atol=1e-7)
    cold = model.fit(chunked(X), TWO).n_iter_
    assert model.fit(chunked(X), TWO).n_iter_ < cold / 2


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "decision_function"])
@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_predictions_are_lazy_and_ignore_a_later_fit(method, y):
    model, reads = LinearClassifier().fit(X, y), []
    lazy = chunked(X).map_blocks(lambda chunk: reads.append(1) or chunk, meta=X[:0])
    found, expected = getattr(model, method)(lazy), getattr(model, method)(X)
    model.fit(X, y[::-1])
    assert not reads
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    compare = np.testing.assert_array_equal if method == "predict" else np.testing.assert_allclose
    compare(found.compute(), expected, **({} if method == "predict" else {"atol": 1e-6}))
