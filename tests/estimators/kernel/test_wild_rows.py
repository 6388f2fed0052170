"""A few wild targets or heavy rows leave a default fit close to the optimum on all other rows."""

import numpy as np
import pytest
from sklearn import svm

import thalweg as tw

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-3, 3, (1200, 2))
TRUTH = 3 * np.sin(X[:, 0])
Y = TRUTH + 0.1 * RANDOM.normal(size=len(X))


def with_wild(size):
    return np.r_[size * np.array([1, 1, -1]), Y[3:]]


@pytest.mark.parametrize("size", [1e4, 1e8, 1e12])
def test_svr_agrees_with_libsvm(size):
    """Beyond the tube a target pulls equally hard at any distance."""
    expected = svm.SVR(tol=1e-6).fit(X, with_wild(50)).predict(X)
    np.testing.assert_allclose(tw.SVR().fit(X, with_wild(size)).predict(X), expected, atol=0.01)


@pytest.mark.parametrize("centers", [None, 100])
@pytest.mark.parametrize("loss", ["absolute", "quantile", "huber", "epsilon_insensitive"])
def test_the_default_penalty_still_smooths(loss, centers):
    model = tw.KernelRegressor(loss, centers=centers).fit(X, with_wild(1e8))
    assert model.alpha_ > 0.3 / (len(Y) * Y.std())
    assert np.std(model.predict(X) - TRUTH) < Y.std() / 20


@pytest.mark.parametrize("weight", [1e5, 1e7])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_two_heavy_rows_that_contradict_each_other_do_not_hide_the_rest(name, weight):
    """Between their targets their losses have a constant sum, so no weight above 1,000 moves the optimum."""
    rows, y = np.r_[X[:1], X[:1], X[2:]], np.r_[1, -1, Y[2:]]

    def scores(model, heavy):
        model.fit(rows, y > 0 if name == "SVC" else y, np.r_[heavy, heavy, np.ones(len(y) - 2)])
        return getattr(model, "decision_function", model.predict)(X)

    expected = scores(getattr(svm, name)(gamma=0.3, tol=1e-6), 1e3)
    np.testing.assert_allclose(scores(getattr(tw, name)(gamma=0.3), weight), expected, atol=0.03)
