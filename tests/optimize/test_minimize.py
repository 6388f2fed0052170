"""`minimize` and `maximize`, against closed forms, CVXPY and the update rules written out."""

import math

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from reference import _inside, violation
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.special import softmax

import thalweg as tw
from thalweg.constraints import Ball, Box, L1Ball, NonNegative, Simplex
from thalweg.solvers import SGD, Diverged, GradientDescent, InverseSqrt, Newton
from thalweg.solvers.functions import history

METHODS = {"auto": "auto", "newton": Newton(), "descent": GradientDescent()}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
each_source = pytest.mark.parametrize("exact", [True, False], ids=["jac", "differences"])
SETS = [Ball(0.5), L1Ball(0.5), Box(-0.1, 0.2), NonNegative(), Simplex()]


def regression(size):
    rng = np.random.default_rng(0)
    return rng.normal(size=(2 * size + 5, size)), 3 * rng.normal(size=2 * size + 5)


def optimum(expression, size, constraint=None):
    x = cp.Variable(size)
    return cp.Problem(cp.Minimize(expression(x)), _inside(constraint, x)).solve(cp.CLARABEL)


@each_method
@each_source
def test_rosenbrock(method, exact):
    calls = []
    result = tw.minimize(lambda x: calls.append(0) or rosen(x), [-1.2, 1], exact and rosen_der, method=method)
    assert result.success
    assert result.status == 0
    assert result.nfev == len(calls)
    np.testing.assert_allclose(result.x, 1, atol=1e-6)
    assert result.history.shape == (result.nit + 1, 2)
    assert result.history[0].tolist() == [-1.2, 1]
    assert (result.history[-1] == result.x).all()
    assert result.fun == rosen(result.x)
    assert result.fun_history.tolist() == [rosen(x) for x in result.history]
    assert (np.diff(result.fun_history) <= 1e-13).all()


def test_it_takes_about_as_many_evaluations_as_scipy():
    x0 = np.zeros(20)
    theirs = scipy.optimize.minimize(rosen, x0, jac=rosen_der, method="BFGS", tol=1e-8)
    assert tw.minimize(rosen, x0, rosen_der).nfev < 1.2 * theirs.nfev


@each_method
def test_shapes_follow_x0(method):
    result = tw.minimize(lambda x: x**2 / 2 - x, 5, method=method)
    assert np.ndim(result.x) == np.ndim(result.jac) == 0
    assert result.x == pytest.approx(1)
    target = np.arange(6.0).reshape(2, 3)
    result = tw.minimize(
        lambda x, t: (((x - t) ** 2).sum(), 2 * (x - t)),
        np.zeros((2, 3), int),
        jac=True,
        method=method,
        constraint=Box(upper=np.full((2, 3), 4.0)),
        args=(target,),
    )
    np.testing.assert_allclose(result.x, target.clip(max=4), atol=1e-7)
    assert result.history.shape[1:] == result.jac.shape == (2, 3)


@each_method
@pytest.mark.parametrize(("factor", "offset"), [(1e-14, 0), (1e14, 0), (1, 1e6)])
def test_the_units_of_f_do_not_matter(method, factor, offset):
    result = tw.minimize(
        lambda x: factor * rosen(x) + offset, [0, 0], lambda x: factor * rosen_der(x), method=method
    )
    assert result.success
    assert np.abs(result.x - 1).max() < 1e-5


@each_method
@pytest.mark.parametrize("constraint", SETS, ids=repr)
@pytest.mark.parametrize(("size", "exact"), [(5, True), (5, False), (120, True)])
def test_every_constraint(method, constraint, size, exact):
    A, b = regression(size)
    jac = exact and (lambda x: 2 * A.T @ (A @ x - b))
    result = tw.minimize(lambda x: ((A @ x - b) ** 2).sum(), np.ones(size), jac, None, method, constraint)
    assert result.success
    assert violation(constraint, result.history[[0, 1, -1]]) < 1e-12
    assert result.fun == pytest.approx(
        optimum(lambda x: cp.sum_squares(A @ x - b), size, constraint), rel=1e-7
    )


@each_method
@pytest.mark.parametrize("constraint", [None, Ball(0.3), Simplex()], ids=repr)
def test_kinks(method, constraint):
    A, b = regression(4)
    f, jac = lambda x: np.abs(A @ x - b).sum(), lambda x: A.T @ np.sign(A @ x - b)
    result = tw.minimize(f, np.zeros(4), jac, method=method, constraint=constraint)
    assert result.success
    assert result.fun == pytest.approx(optimum(lambda x: cp.norm1(A @ x - b), 4, constraint), rel=1e-7)


@each_method
def test_kinks_without_a_gradient(method):
    result = tw.minimize(lambda x: abs(x - 1), 3.3, method=method)
    assert result.success
    assert result.x == pytest.approx(1, abs=1e-6)
    result = tw.minimize(lambda x: max(x[0], x[1], -x[0] - x[1]), [1, 1], method=method)
    assert result.success
    assert result.fun < 1e-5


@each_method
@each_source
def test_saddles_and_maxima_are_left(method, exact):
    jac = exact and (lambda x: [2 * x[0], 4 * x[1] * (x[1] ** 2 - 1)])
    for x0 in [1, 0], [0, 0], [1, 0.1]:
        result = tw.minimize(lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, x0, jac, method=method)
        assert result.success
        assert result.fun < 1e-12


UNBOUNDED = {
    "line": (lambda x: x, 0.0),
    "cubic": (lambda x: x**3 - x, -2.0),
    "inflection": (lambda x: x**3, 1.0),
    "slow": (lambda x: -math.log(x), 1.0),
    "pole": (np.log, 0.7),
    "steep": (lambda x: -np.exp(x), 0.0),
    "valley": (lambda x: x[0] + x[1] ** 2, [0.0, 1.0]),
    "saddle": (lambda x: x[0] ** 2 - x[1] ** 2, [1.0, 0.0]),
}


@each_method
@pytest.mark.parametrize("case", UNBOUNDED.values(), ids=UNBOUNDED)
def test_unbounded_below_is_reported(method, case):
    result = tw.minimize(*case, method=method, maxiter=600)
    assert not result.success
    assert result.status == 3
    assert "unbounded below" in result.message


@each_method
def test_steps_outside_the_domain_are_taken_back(method):
    for log in np.log, math.log, lambda x: math.log(x) if x > 0 else -math.inf:
        assert tw.minimize(lambda x, log=log: 50 * x - log(x), 0.9, method=method).x == pytest.approx(0.02)
    c = np.array([1.0, 0, -2, 3])
    result = tw.minimize(lambda x: x @ (np.log(x) + c), np.ones(4), method=method, constraint=Simplex())
    np.testing.assert_allclose(result.x, softmax(-c), atol=1e-6)


def test_differences_stay_within_bounds():
    seen = []
    result = tw.minimize(lambda x: seen.append(x) or x[0] - x[1], [0.5, 0.5], constraint=Box(0, 1))
    assert result.x.tolist() == [0, 1]
    assert np.min(seen) >= 0
    assert np.max(seen) <= 1


def test_a_limit_at_infinity_is_not_unbounded():
    result = tw.minimize(lambda x: 1 / x, 3, constraint=Box(1))
    assert result.success
    assert result.fun < 1e-8


def test_noise_does_not_pass_for_a_minimum():
    rng = np.random.default_rng(0)
    assert tw.minimize(lambda x: rosen(x) + 1e-6 * rng.normal(), [0, 0]).fun < 1e-2


def test_a_step_into_an_overflow_has_diverged():
    with pytest.raises(Diverged):
        tw.minimize(np.cosh, 10, method=GradientDescent(1.0))


def test_a_wrong_gradient_is_not_a_success():
    result = tw.minimize(rosen, [0, 0], lambda x: -rosen_der(x))
    assert result.status == 2
    assert "Check jac" in result.message


@each_method
def test_ten_thousand_variables(method):
    d = np.geomspace(1, 100, 10_000)
    result = tw.minimize(lambda x: (d @ (x - 1) ** 2, 2 * d * (x - 1)), 0 * d, True, method=method)
    assert result.success
    assert np.abs(result.x - 1).max() < 1e-7
    assert result.nfev < 1000


def test_newton_steps_are_the_textbooks():
    A, b = regression(4)
    for form in np.asarray, scipy.sparse.csr_array:
        f, jac = lambda x: ((A @ x - b) ** 2).sum(), lambda x: 2 * A.T @ (A @ x - b)
        result = tw.minimize(f, np.zeros(4), jac, lambda x, form=form: form(2 * A.T @ A))
        assert result.nit == 1
        assert np.allclose(result.x, np.linalg.lstsq(A, b)[0])
    x = tw.minimize(np.cosh, 1.0, np.sinh, np.cosh, Newton()).history
    np.testing.assert_allclose(x[1:], x[:-1] - np.tanh(x[:-1]), atol=1e-15)


@pytest.mark.parametrize("kind", [GradientDescent, SGD])
@pytest.mark.parametrize("average", [False, True])
def test_given_steps_are_the_textbooks(kind, average):
    target, iterates = np.array([2.0, -0.1]), [np.array([0.0, 1.0])]
    for t in range(1, 21):
        w = iterates[-1] - 0.3 / t**0.5 * np.sign(iterates[-1] - target)
        iterates.append(w / max(1, np.linalg.norm(w)))
    method = kind(step=InverseSqrt(0.3), iterations=20, average=average)
    f, jac = lambda x: np.abs(x - target).sum(), lambda x: np.sign(x - target)
    result = tw.minimize(f, [0, 5], jac, method=method, constraint=Ball(1))
    np.testing.assert_allclose(result.history, iterates, atol=1e-14)
    np.testing.assert_allclose(result.x, np.mean(iterates[:-1], axis=0) if average else iterates[-1])
    assert (result.nit, result.status, result.fun, result.bound) == (20, 1, f(result.x), None)


@pytest.mark.parametrize(
    "method", [GradientDescent(0.1), GradientDescent(iterations=60), SGD(), SGD(0.1, average=False)], ids=repr
)
def test_other_rules_converge(method):
    result = tw.minimize(lambda x: (x[0] - 3) ** 2 + 2 * x[1] ** 2, [0, 1], method=method)
    assert result.success
    assert np.allclose(result.x, [3, 0], atol=1e-7)
    assert result.nit == (method.iterations or result.nit) < 2000


def test_sgd_averages_out_noise():
    rng = np.random.default_rng(0)
    result = tw.minimize(
        lambda x: (x - 30) ** 2 / 2, 0, lambda x: x - 30 + rng.normal(), None, SGD(iterations=3000)
    )
    assert result.x == pytest.approx(30, abs=0.2)


def test_theory():
    method = GradientDescent("theory", 400, average=True)
    result = tw.minimize(lambda x: abs(x - 0.3), 1, method=method, constraint=Box(-1, 1), lipschitz=1)
    assert result.fun <= result.bound == pytest.approx(0.1)
    assert result.history[1] == pytest.approx(0.9)
    with pytest.raises(ValueError, match="lipschitz"):
        tw.minimize(abs, 1, method=method, constraint=Box(-1, 1))
    with pytest.raises(ValueError, match="bounded set"):
        tw.minimize(abs, 1, method=method, lipschitz=1)


@pytest.mark.parametrize("iterations", [None, 50, 5000])
@pytest.mark.parametrize("jac", [None, lambda x: 2 * x], ids=["differences", "jac"])
def test_divergence_is_an_error(iterations, jac):
    with pytest.raises(Diverged, match="diverged"):
        tw.minimize(lambda x: x * x, 1, jac, method=GradientDescent(1.1, iterations))


def test_a_fixed_step_may_leave_the_domain():
    result = tw.minimize(lambda x: x - np.log(x), 3, method=GradientDescent(10, 5))
    assert result.status == 4
    assert result.x == 3


def test_maximize():
    f, jac, hess = lambda x: 3 - (x - 2) ** 2, lambda x: 4 - 2 * x, lambda x: -2
    result = tw.maximize(f, 0, jac, hess, constraint=Box(upper=1))
    assert (result.x, result.fun, result.jac, result.fun_history.tolist()) == (1, 2, 2, [-1, 2])
    assert "unbounded above" in tw.maximize(np.exp, 0).message


def test_a_long_history_is_thinned(monkeypatch):
    monkeypatch.setattr(history, "_MOST_KEPT", 10)
    result = tw.minimize(lambda x: x * x / 2, 1, lambda x: x, method=GradientDescent(0.01, 101))
    assert len(result.history) <= 11
    assert result.steps[[0, -1]].tolist() == [0, 101]
    np.testing.assert_allclose(result.history, 0.99**result.steps)


def test_f_may_overwrite_its_argument():
    def f(x):
        x -= 1
        return x @ x

    x0 = np.zeros(2)
    assert np.allclose(tw.minimize(f, x0).x, 1)
    assert not x0.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"f": 3}, "f must be a function"),
        ({"f": lambda x: x}, "one number"),
        ({"f": lambda x: None}, "real numbers"),
        ({"f": lambda x: np.nan}, "at x0"),
        ({"x0": []}, "at least one"),
        ({"x0": [0, np.nan]}, "no NaN"),
        ({"jac": lambda x: [1]}, "as many entries"),
        ({"jac": True}, "a pair"),
        ({"jac": "2-point"}, "jac must be"),
        ({"hess": lambda x: np.eye(3)}, "shape"),
        ({"method": "BFGS"}, "method must be"),
        ({"method": GradientDescent(0)}, "step must be"),
        ({"constraint": [(0, 1)]}, "thalweg.constraints"),
        ({"constraint": Box([0, 0, 0])}, "shape"),
        ({"tol": 0}, "tol must be"),
        ({"maxiter": 0}, "maxiter must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.minimize(**{"f": rosen, "x0": [0, 0], **arguments})


@pytest.mark.parametrize("method", [Newton(), GradientDescent()], ids=repr)
def test_as_a_method_of_scipy(method):
    def solve(**options):
        return scipy.optimize.minimize(lambda x, c: c * rosen(x), [0, 0], args=(2,), method=method, **options)

    def stop(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    seen = []
    result = solve(callback=seen.append, bounds=[(None, 0.5), (0, None)])
    assert np.allclose(result.x, [0.5, 0.25])
    assert np.array_equal(seen, result.history[1:])
    assert np.allclose(solve(bounds=scipy.optimize.Bounds(-1, 0.5)).x, [0.5, 0.25])
    assert solve(options={"maxiter": 3}).nit == 3
    assert solve(tol=0.1).nit < solve().nit
    assert np.linalg.norm(solve(options={"constraint": Ball(0.5)}).x) == pytest.approx(0.5)
    assert solve(callback=stop).status == 99
    with pytest.raises(ValueError, match="general constraints"):
        solve(constraints={"type": "eq", "fun": np.sum})
    with pytest.warns(scipy.optimize.OptimizeWarning, match="gtol"):
        solve(options={"gtol": 1, "maxiter": 1})


@pytest.mark.parametrize("second", [{"hess": rosen_hess}, {"hessp": rosen_hess_prod}], ids=["hess", "hessp"])
def test_scipy_passes_second_derivatives(second):
    result = scipy.optimize.minimize(rosen, np.zeros(4), jac=rosen_der, method=Newton(), **second)
    assert result.nhev
    assert np.allclose(result.x, 1)


@pytest.mark.parametrize("seed", range(5))
def test_newton_solves_a_quadratic_within_bounds_in_one_step(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(35, 30)) + seed / 2, 5 * rng.normal(size=35)
    box = Box(-rng.random(30), np.where(rng.random(30) < 0.3, np.inf, 0.2))
    expected = scipy.optimize.lsq_linear(A, b, box.bounds(), method="bvls", tol=1e-14).x
    derivatives = (lambda x: A.T @ (A @ x - b)), (lambda x: A.T @ A)
    result = tw.minimize(lambda x: np.sum((A @ x - b) ** 2) / 2, np.zeros(30), *derivatives, constraint=box)
    np.testing.assert_allclose(result.history[1], expected, atol=1e-9)
