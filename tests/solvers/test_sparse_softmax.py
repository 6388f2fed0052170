"""Newton's method on single coefficients must finish by itself, or hand over when they are too many."""

import numpy as np
import pytest
import reference

from thalweg.solvers.planning.planner import forcing
from thalweg.solvers.proximal import sparse_softmax


@pytest.fixture(autouse=True)
def small_sets(monkeypatch):
    monkeypatch.setattr(sparse_softmax, "_FEWEST_JOINING", 5)


def assert_optimal(X, y, alpha, l1_ratio=1.0, fit_intercept=True):
    weights = np.linspace(0.5, 2, len(y))
    model = reference.estimator("softmax", alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    model.fit(X, y, weights)
    best = reference.optimum("softmax", X, y, alpha, l1_ratio, None, fit_intercept, weights)
    assert reference.objective_of(model, "softmax", X, y, weights) <= best + model.certificate_.gap + 1e-9


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(1e3, 1.0), (0.02, 1.0), (0.02, 0.5), (1e-4, 1.0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(150, 20), (40, 80)])
def test_it_reaches_the_optimum_alone(shape, fit_intercept, alpha, l1_ratio):
    X, y = reference.make_data("softmax", *shape)
    X *= np.geomspace(0.1, 10, shape[1])
    X[:, 0], X[:, 1] = 0.0, X[:, 2]
    with forcing("sparse_softmax"):
        assert_optimal(X, y, alpha, l1_ratio, fit_intercept)


def test_it_hands_over_when_too_many_coefficients_are_in_use(monkeypatch):
    monkeypatch.setattr(sparse_softmax, "_MOST_CHOSEN", 12)
    with forcing("sparse_softmax", "proximal_newton"):
        assert_optimal(*reference.make_data("softmax", 150, 20), 1e-3)
