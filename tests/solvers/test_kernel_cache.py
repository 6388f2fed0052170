"""Holding a costly kernel part-way through a fit changes neither the optimum nor the memory's limit."""

import numpy as np
import pytest
from sklearn import svm

import thalweg as tw
from thalweg.solvers.kernel.cache import KernelCache

random = np.random.default_rng(0)
X = random.normal(size=(900, 80))
Y = np.sin(X[:, 0]) + random.normal(size=len(X))
POINTS = tw.kernels.Gaussian(0.01).points(X)


@pytest.mark.parametrize("budget", [1e5, 1e7])
def test_values_are_the_same_before_and_after_they_are_held(budget):
    kernel, gram, held = KernelCache(POINTS, budget), tw.kernels.Gaussian(0.01)(X), []
    for rows in np.arange(300, 900), np.arange(300, 900, 2), np.arange(900):
        kernel.activate(rows, POINTS.take(rows))
        for _ in range(5):
            chosen, change = random.choice(rows, 200, replace=False), random.normal(size=200)
            np.testing.assert_allclose(kernel.block(chosen), gram[np.ix_(chosen, chosen)], atol=1e-13)
            np.testing.assert_allclose(
                kernel.times(chosen, change), change @ gram[chosen][:, rows], atol=1e-11
            )
            held.append(0 if kernel.held is None else kernel.held.nbytes)
    assert sorted(set(held)) == ([0] if budget < 1e6 else [0, 8 * 600**2, 8 * 900**2])


def test_a_long_fit_agrees_with_libsvm():
    found, expected = (module.SVR(C=100, tol=1e-6).fit(X, Y) for module in (tw, svm))
    np.testing.assert_allclose(found.predict(X + 0.1), expected.predict(X + 0.1), atol=1e-3)
