"""Pairs of small classes are solved and proven together, beside the pairs that need the driver."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels

import thalweg as tw

COUNTS = [1, 3, 40, 250, 7, 280, 420, 2, 120]  # several panels, and one class that is too large for them


def objective(model, X, y, weights, kernel):
    """Σ over pairs of C Σ s hinge + ½ ‖f‖², from LIBSVM's attributes alone."""
    support, codes = X[model.support_], y[model.support_]
    dual = model.dual_coef_.toarray() if scipy.sparse.issparse(model.dual_coef_) else model.dual_coef_
    gram, total = pairwise_kernels(X, support, kernel, filter_params=True, gamma=0.3), 0.0
    for (i, j), intercept in zip(
        itertools.combinations(range(y.max() + 1), 2), model.intercept_, strict=True
    ):
        a = np.where(codes == i, dual[j - 1], 0) + np.where(codes == j, dual[i], 0)
        f, signs = gram @ a, 1.0 * (y == i) - (y == j)
        losses = np.abs(signs) * np.maximum(1 - signs * (f + intercept), 0)
        total += model.C * weights @ losses + a @ f[model.support_] / 2
    return total / (model.C * weights.sum())


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_gap_bounds_the_distance_to_libsvms_optimum(kernel):
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(np.arange(len(COUNTS)), COUNTS))
    X = random.normal(size=(len(y), 5)) + random.normal(size=(len(COUNTS), 5))[y]
    weights = random.uniform(0.2, 3, len(y))
    theirs = svm.SVC(C=2, kernel=kernel, gamma=0.3, tol=1e-7).fit(X, y, weights)  # slow, so it is fitted once
    best, predictions = objective(theirs, X, y, weights, kernel), theirs.predict(X)

    for stored in X, scipy.sparse.csr_array(X):
        ours = tw.SVC(C=2, kernel=kernel, gamma=0.3).fit(stored, y, weights)
        proof = ours.certificate_
        assert proof.converged
        assert proof.objective == pytest.approx(objective(ours, X, y, weights, kernel), rel=1e-5)
        assert proof.objective - proof.gap <= best <= proof.objective * (1 + 1e-5)
        assert np.mean(ours.predict(stored) == predictions) > 0.99


@pytest.mark.parametrize("margin", [0.25, 3.0])
def test_a_margin_scales_the_solution(margin):
    random = np.random.default_rng(1)
    X, y = random.normal(size=(90, 3)), random.integers(3, size=90)
    plain = tw.KernelClassifier(alpha=0.01 * margin).fit(X, y)
    scaled = tw.KernelClassifier(tw.losses.Hinge(margin), alpha=0.01).fit(X, y)
    np.testing.assert_allclose(scaled.dual_coef_, margin * plain.dual_coef_, atol=1e-8)
