"""A user's own penalty or constraint is solved and proven, or refused. It is never ignored."""

import numpy as np
import pytest
from own_penalties import Length, SumZero
from proofs import assert_solved
from reference import estimator, make_data

import thalweg as tw
from thalweg.losses import Squared
from thalweg.matrices import Dense
from thalweg.objectives import Origin, Problem
from thalweg.objectives.rows import LocalRows
from thalweg.penalties import L1, L2, GroupLasso
from thalweg.proofs.linear import certify
from thalweg.regularizers import Regularizer

X, y = make_data("squared", 60, 6)
OWN = {
    "penalty": {"penalty": Length()},
    "constraint": {"penalty": L2(), "constraint": SumZero()},
    "constraint-alone": {"penalty": L2(), "constraint": SumZero(), "alpha": 0},
    "constraint-l1": {"penalty": L1(), "constraint": SumZero()},
    "constraint-groups": {"penalty": GroupLasso([0, 0, 1, 1, 2, 2]), "constraint": SumZero()},
    "both": {"penalty": Length(), "constraint": SumZero()},
}


@pytest.mark.parametrize("name", OWN)
@pytest.mark.parametrize("kind", ["squared", "softmax", "hinge"])
def test_own_formulas_are_solved_and_proven(kind, name):
    X, y = make_data(kind, 60, 6)
    assert_solved(estimator(kind, **{"alpha": 0.03} | OWN[name]).fit(X, y), kind, X, y)


@pytest.mark.parametrize("name", ["penalty", "constraint", "constraint-l1"])
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_badly_scaled_columns(kind, name):
    X, y = make_data(kind, 60, 6)
    X = (X + 3) * [1e-2, 1e2, 1, 10, 0.1, 30]
    assert_solved(estimator(kind, alpha=0.01, **OWN[name]).fit(X, y), kind, X, y)


def test_a_path_starts_where_a_norm_first_gives_zeros():
    path = tw.LinearRegressor(penalty=Length()).path(X, y, alphas=3)
    assert path.alphas[0] == pytest.approx(np.linalg.norm(X.T @ (y - y.mean())) / len(y), rel=1e-5)
    assert path.coefs.any(axis=1).tolist() == [False, True, True]


def altered(base, **methods):
    return type("Wrong", (base,), methods)()


@pytest.mark.parametrize(
    "wrong",
    [
        altered(Length, value=lambda self, w: 2 * np.linalg.norm(w)),
        altered(Length, value=lambda self, w: np.linalg.norm(w) - 1),
        altered(Length, prox=lambda self, v, step: v / (1 + step)),
        altered(Length, prox=lambda self, v, step: v.ravel()),
        altered(Length, conjugate=lambda self, u: 0.0),
        altered(Length, conjugate=lambda self, u: 0.0 if np.linalg.norm(u) <= 1.1 else np.inf),
        altered(L1, value=lambda self, w: 2 * np.abs(w).sum()),
        altered(SumZero, prox=lambda self, v, metric, l1: v - v.mean()),
        altered(SumZero, prox=lambda self, v, metric, l1: v / 2),
        altered(SumZero, conjugate=lambda self, u, l1, l2: 0.0),
    ],
)
def test_the_audit_catches_wrong_formulas(wrong):
    option = "penalty" if isinstance(wrong, tw.penalties.Penalty) else "constraint"
    with pytest.raises(ValueError, match="Wrong: "):
        tw.LinearRegressor(**{option: wrong}).fit(X, y)


def problem_with(regularizer):
    rows = LocalRows(Dense(X), y[:, None], np.full((len(y), 1), 1 / len(y)))
    return Problem.of(rows, Squared(), regularizer, True, Origin())


def test_a_point_outside_the_set_has_no_gap():
    free = tw.LinearRegressor(alpha=0.1).fit(X, y)
    w = np.append(free.coef_, free.intercept_)[:, None]
    assert certify(problem_with(Regularizer(0.1)), w).gap < 1e-12
    assert certify(problem_with(Regularizer(0.1, L2(), SumZero())), w).gap == np.inf


def test_an_understated_conjugate_that_escapes_the_audit_gives_no_gap():
    understated = altered(Length, conjugate=lambda self, u: 0.0)
    w = np.append(tw.LinearRegressor(alpha=1).fit(X, y).coef_, 0.0)[:, None]
    with pytest.raises(ValueError, match="understated"):
        certify(problem_with(Regularizer(1e-3, understated)), w)


@pytest.mark.parametrize("name", ["penalty", "constraint", "constraint-groups"])
@pytest.mark.parametrize("method", [tw.solvers.Newton(), tw.solvers.GradientDescent()], ids=repr)
def test_named_methods_with_a_prox_solve_them(method, name):
    model = tw.LinearRegressor(alpha=0.1, solver=method, **OWN[name])
    assert_solved(model.fit(X, y), "squared", X, y)


@pytest.mark.parametrize("method", [tw.solvers.GradientDescent(0.1), tw.solvers.SGD()], ids=repr)
@pytest.mark.parametrize("penalty", [Length(), L1(np.arange(6)), GroupLasso([0, 0, 1, 1, 2, 2])], ids=repr)
def test_other_named_methods_refuse_what_is_no_plain_elastic_net(method, penalty):
    with pytest.raises(ValueError, match="cannot use the penalty"):
        tw.LinearRegressor(penalty=penalty, solver=method).fit(X, y)


@pytest.mark.parametrize(
    "coefficients",
    [
        lambda set_: (
            tw.LinearRegressor(constraint=set_, solver=tw.solvers.GradientDescent(0.1)).fit(X, y).coef_
        ),
        lambda set_: tw.LinearRegressor(constraint=set_, solver=tw.solvers.SGD()).fit(X, y).coef_,
        lambda set_: tw.LinearRegressor(constraint=set_, solver=tw.solvers.SGD(0.01)).fit(X, y).coef_,
        lambda set_: tw.OnlineRegressor(step=0.01, constraint=set_).fit(X, y).coef_,
        lambda set_: tw.OnlineRegressor(step=0.01, constraint=set_).partial_fit(X, y).coef_,
        lambda set_: tw.minimize(lambda x: np.sum((x - 1) ** 2), np.ones(3), constraint=set_).x,
    ],
)
def test_no_method_ignores_a_constraint(coefficients):
    try:
        outcome = coefficients(SumZero())
    except ValueError as refusal:
        outcome = str(refusal)
    assert "SumZero" in outcome if isinstance(outcome, str) else abs(outcome.sum()) < 1e-9, outcome
