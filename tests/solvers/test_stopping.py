"""Fits that cannot reach an optimum say so, and why."""

import itertools
import time

import numpy as np
import pytest
from proofs import assert_honest
from reference import estimator, make_data, optimum
from sklearn.exceptions import ConvergenceWarning


@pytest.mark.parametrize("kind", ["logistic", "exponential", "softmax"])
@pytest.mark.parametrize(("rows", "columns"), [(60, 2), (15, 100)])
def test_separable_data_without_a_penalty_has_no_minimiser(kind, rows, columns):
    X, _ = make_data(kind, rows, columns)
    y = np.digitize(X[:, 0], [-0.3, 0.3] if kind == "softmax" else [0.0])
    with pytest.warns(ConvergenceWarning, match="no minimiser.*separate.*alpha > 0"):
        model = estimator(kind, alpha=0).fit(X, y)
    assert not model.certificate_.converged
    assert model.score(X, y) == 1


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_one_separating_column_is_enough(kind):
    X, y = make_data(kind, 100, 3)
    X[:, 0] = (y == 0) & (X[:, 0] > 0)
    with pytest.warns(ConvergenceWarning, match="no minimiser"):
        model = estimator(kind, alpha=0).fit(X, y)
    assert not model.certificate_.converged


def test_separable_data_has_a_minimiser_for_the_squared_hinge():
    X, _ = make_data("logistic", 60, 2)
    proof = estimator("squared_hinge", alpha=0).fit(X, X[:, 0] > 0).certificate_
    assert proof.converged
    assert proof.objective < 1e-12


def test_max_time_returns_the_best_point_so_far(monkeypatch):
    X, y = make_data("logistic", 100, 5)
    best, objectives = optimum("logistic", X, y, 0.01), []
    start = time.perf_counter()
    for limit in itertools.count(1000, 3000):
        ticks = itertools.count()
        monkeypatch.setattr(time, "perf_counter", lambda t=ticks: start + 1000 * next(t))  # ticks when read
        with pytest.warns(ConvergenceWarning, match="max_time"):
            model = estimator("logistic", alpha=0.01, tol=1e-13, max_time=limit).fit(X, y)
        assert_honest(model, "logistic", X, y, best)
        objectives.append(model.certificate_.objective)
        if len(set(objectives)) == 3:
            break
    assert objectives == sorted(objectives, reverse=True)


def test_a_tolerance_below_rounding_ends_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = estimator("logistic", tol=1e-30).fit(*make_data("logistic", 100, 5))
    assert 1e-30 < model.certificate_.relative_gap < 1e-12
