"""Small inputs on which LIBSVM goes wrong, mostly without a warning."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import make_data
from sklearn.base import clone

import thalweg as tw

both = pytest.mark.parametrize("classifier", [tw.SVC, tw.KernelClassifier])
MODELS = [tw.SVC(), tw.KernelClassifier(), tw.SVR(), tw.KernelRegressor(), tw.KernelRidge(kernel="rbf")]


def column(values):
    return np.array(values, dtype=float)[:, None]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@both
@pytest.mark.parametrize("unit", [1e5, 1e7])
def test_large_values_do_not_stall_the_solver(classifier, unit):
    X, y = column(range(1, 7)) * unit, np.array([-1, -1, 1, -1, 1, 1])
    model = classifier(kernel="linear").fit(X, y)
    total = np.maximum(1 - y * model.decision_function(X), 0).sum() + model.coef_[0, 0] ** 2 / 2
    assert total == pytest.approx(8 / 3, rel=1e-4)


@both
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_extreme_values(classifier, kernel):
    X = column([-2, -1, 1, 2]) * 1e90
    assert classifier(kernel=kernel).fit(X, [0, 0, 1, 1]).predict(X[[0, 3]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "model",
    [tw.SVC(C=10, gamma=1), tw.KernelClassifier(kernel=tw.kernels.Gaussian(1), alpha=1 / 40)],
    ids=repr,
)
@pytest.mark.parametrize("layout", [np.array, scipy.sparse.csr_array])
def test_distances_do_not_cancel(model, layout):
    X = layout(1e9 + column(range(4)))
    assert_allclose(clone(model).fit(X, [0, 1, 0, 1]).decision_function(X), [-1, 1, -1, 1], atol=1e-9)


@both
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_class_with_no_weight_is_never_predicted(classifier, kernel):
    X = column([0, 1, 10, 11, 20, 21])
    model = classifier(kernel=kernel).fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert model.predict(X[2:]).tolist() == list("bbcc")
    assert model.predict(X[:2]).tolist() == list("bb")
    assert model.support_.min() >= 2


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_defaults_ignore_a_row_with_no_weight(model):
    X, y = column([0, 1, 2, 3, 1000]), np.array([0, 0, 1, 1, 1])
    weighted, dropped = clone(model).fit(X, y, [1, 1, 1, 1, 0]), clone(model).fit(X[:4], y[:4])
    assert_allclose(scores(weighted, X), scores(dropped, X), atol=1e-9)


@pytest.mark.parametrize("model", [tw.SVC(probability=True), tw.KernelClassifier("logistic")], ids=repr)
@pytest.mark.parametrize("y", [[0, 0, 0, 0, 0, 0, 1], [0, 0, 0, 2, 0, 0, 1]], ids=["two", "three"])
def test_probabilities_agree_with_predictions(model, y):
    model, grid = clone(model).fit(column([0, 1, 2, 3, 4, 5, 9]), y), column(range(-50, 50)) / 4
    assert_array_equal(model.predict_proba(grid).argmax(axis=1), model.predict(grid))


@pytest.mark.parametrize("model", [*MODELS, tw.SVC(kernel="linear")], ids=repr)
def test_64_bit_sparse_indices(model):
    X, y = make_data("hinge", 50, 4)
    wide = scipy.sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    assert_allclose(scores(clone(model).fit(wide, y), wide), scores(clone(model).fit(X, y), X), atol=1e-8)


@pytest.mark.parametrize("model", [*MODELS, tw.KernelRidge()], ids=repr)
def test_changing_the_training_rows_later_does_not_change_the_model(model):
    X, y = make_data("hinge", 30, 2)
    queries, model = X.copy(), clone(model).fit(X, y)
    expected, X[:] = scores(model, queries), 0
    for twin in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(scores(twin, queries), expected)


@pytest.mark.parametrize("model", [tw.SVC(probability=True), tw.KernelClassifier()], ids=repr)
def test_fits_on_threads_are_identical(model):
    X, y = make_data("softmax", 90, 4)

    def fit(_):
        fitted = clone(model).fit(X, y)
        return getattr(fitted, "predict_proba", fitted.decision_function)(X).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(fit, range(4)))) == 1


@both
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_fit(classifier, classes):
    class Interrupting(tw.kernels.Function):
        definite = True  # so that the signal meets the solver, not the test of the kernel

        def fitted(self, objects, weights):
            return self

    def product(A, B):
        entries.append(len(A) * len(B))
        if len(entries) == 60:
            signal.raise_signal(signal.SIGINT)
        return A @ B.T

    entries, X = [], np.random.default_rng(0).normal(size=(3000, 2))
    model = classifier(kernel=Interrupting(product, batched=True))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, np.arange(len(X)) % classes)
    assert sum(entries[60:]) < len(X) ** 2 / 2
    assert not hasattr(model, "classes_")
