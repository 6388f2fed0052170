"""Each set's prox and conjugate against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import _inside, violation

from thalweg import constraints
from thalweg.constraints import Ball, Box, L1Ball, NonNegative, Simplex
from thalweg.regularizers import Regularizer

UNEVEN = Box([-1, 0.2, -np.inf, 0, -3, 0.5], [1, 0.9, -0.1, np.inf, 0, 0.5])
SETS = [Ball(0.8), Ball(50), L1Ball(1.5), L1Ball(50), Box(-0.3, 0.6), UNEVEN, NonNegative(), Simplex()]


def least(constraint, objective):
    w = cp.Variable(6)
    problem = cp.Problem(cp.Minimize(objective(w)), _inside(constraint, w))
    return problem.solve(cp.CLARABEL), w.value


def test_every_public_set_is_tested():
    assert {type(each).__name__ for each in SETS} == set(constraints.__all__) - {"Constraint"}


@pytest.mark.parametrize("constraint", SETS, ids=repr)
@pytest.mark.parametrize("l1", [0.0, 0.4])
@pytest.mark.parametrize("decades", [0, 2])
def test_prox(constraint, l1, decades):
    rng = np.random.default_rng(decades)
    v, metric = rng.normal(size=6), 10.0 ** rng.uniform(-decades, decades, 6)
    lowest, expected = least(constraint, lambda w: l1 * cp.norm1(w) + metric @ cp.square(w - v) / 2)
    w = constraint.prox(v, metric, l1)
    assert violation(constraint, w) <= 1e-15
    assert l1 * np.abs(w).sum() + metric @ (w - v) ** 2 / 2 == pytest.approx(lowest, rel=1e-7, abs=1e-7)
    assert_allclose(w, expected, atol=2e-3)


@pytest.mark.parametrize("constraint", SETS, ids=repr)
def test_prox_is_feasible_under_extreme_metrics(constraint):
    rng = np.random.default_rng(0)
    for _ in range(20):
        v, metric = rng.normal(size=6) * 10.0 ** rng.uniform(-3, 6, 6), 10.0 ** rng.uniform(-12, 12, 6)
        assert violation(constraint, constraint.prox(v, metric, 0.1)) <= 1e-13


@pytest.mark.parametrize("constraint", [None, *SETS], ids=repr)
@pytest.mark.parametrize(("l1", "l2"), [(0.0, 0.0), (0.4, 0.0), (3.0, 0.0), (0.0, 0.7), (0.4, 0.7)])
def test_conjugate(constraint, l1, l2):
    u = np.random.default_rng(1).normal(size=6)
    lowest, _ = least(constraint, lambda w: l1 * cp.norm1(w) + l2 / 2 * cp.sum_squares(w) - u @ w)
    assert Regularizer.elastic_net(l1, l2, constraint).conjugate(u[:, None]) == pytest.approx(
        -lowest, rel=1e-6, abs=1e-7
    )


@pytest.mark.parametrize("constraint", [None, UNEVEN, NonNegative()], ids=repr)
def test_the_dual_scale_is_where_the_conjugate_turns_infinite(constraint):
    regularizer, u = (
        Regularizer.elastic_net(0.1, 0.0, constraint),
        np.random.default_rng(1).normal(size=(6, 2)),
    )
    reach = regularizer.dual_point(0 * u, u, 0.0).scale
    assert regularizer.conjugate(reach * u) < np.inf == regularizer.conjugate(reach * (1 + 1e-12) * u)
