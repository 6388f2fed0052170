"""Each route for kernel machines, against CVXPY on a square root of the Gram matrix, or a closed form.

A route runs alone, so that no fallback can do its work.
"""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import reference
from routes import route_named
from scipy.spatial.distance import cdist

from thalweg import KernelClassifier, kernels, losses
from thalweg._runtime import threads
from thalweg.kernels.features.low_rank import LowRank
from thalweg.kernels.points import Tabulated
from thalweg.losses.classification import SquaredMargin
from thalweg.losses.softmax import Softmax
from thalweg.objectives.kernel import KernelProblem
from thalweg.proofs.kernel import certify_kernel
from thalweg.solvers.automatic import solve_kernel
from thalweg.solvers.kernel.equations import Equations
from thalweg.solvers.kernel.gram import PanelGram, triangle_bytes
from thalweg.solvers.kernel.small_pairs import solve_small_pairs
from thalweg.solvers.kernel.smo import _Dual
from thalweg.solvers.planning.planner import forcing
from thalweg.solvers.planning.routes import routes_for
from thalweg.solvers.solution import Shortfall, Watch

GAMMA = 0.4


def loss_of(kind):
    special = {"softmax": Softmax, "squared_margin": SquaredMargin}
    return (special.get(kind) or getattr(losses, kind.title().replace("_", "")))()


def gram_of(X, gamma=GAMMA):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def problem_of(kind, X, y, alpha, intercept=True, weights=None, budget=1e9, points=None):
    if kind == "softmax":
        y = np.eye(3, dtype=bool)[y]
    elif kind in reference.CLASSIFICATION:
        y = 2.0 * y - 1
    weights = np.ones(len(y)) if weights is None else weights
    points = kernels.Gaussian(GAMMA).points(X) if points is None else points
    shares = (weights / weights.sum())[:, None]
    return KernelProblem(points, y.reshape(len(y), -1), shares, loss_of(kind), alpha, intercept, budget)


def own_route(problem):
    loss = problem.loss
    return "kernel_ridge" if loss.quadratic else "kernel_newton" if loss.smooth else "kernel_multipliers"


def fit(problem, route=None, tol=None, n_threads=1, max_time=None):
    """By default with the first route that an estimator would take, and at its accuracy."""
    route = route or routes_for(problem)[0].name
    with threads.using(n_threads), np.errstate(all="ignore"), forcing(route):
        solution = solve_kernel(problem, tol, tol is None and len(problem.y) <= 300, Watch(max_time))
    assert solution.routes[0] == route
    return solution


def forbidden(*arguments):
    raise AssertionError("The route fell back.")


def stationary_point(gram, y, alpha, intercept):
    size = len(y)
    matrix = np.pad(gram + size * alpha * np.eye(size), (0, 1), constant_values=float(intercept))
    matrix[-1, -1] = not intercept
    return np.linalg.solve(matrix, np.pad(y.reshape(size, -1), [(0, 1), (0, 0)]))


@cache
def small_case(kind, intercept, weighted):
    """A problem's data, the true objective of any point, and the optimum."""
    X, y = reference.make_data(kind, 30, 2)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y)) if weighted else None
    values, vectors = np.linalg.eigh(gram_of(X))
    root, alpha = vectors * np.sqrt(np.maximum(values, 0)), 3e-3
    optimum = reference.optimum(kind, root, y, alpha, fit_intercept=intercept, weights=weights)

    def objective(w):
        return reference.objective(kind, root, y, (root.T @ w[:-1]).T, w[-1], alpha, weights=weights)

    return (X, y, alpha, intercept, weights), root, objective, optimum


@pytest.mark.parametrize(
    ("intercept", "weighted"), [(True, True), (False, False)], ids=["weighted", "origin"]
)
@pytest.mark.parametrize("kind", reference.KINDS)
def test_every_route_reaches_the_optimum(kind, intercept, weighted):
    data, root, objective, optimum = small_case(kind, intercept, weighted)
    tol = 1e-9 if kind in reference.SMOOTH else 1e-6
    own = own_route(problem_of(kind, *data))
    for route, options in [
        ("smo" if problem_of(kind, *data).quadratic_dual else own, {}),
        (own, {}),
        (own, {"budget": 5e3}),  # conjugate gradients
        ("kernel_factor", {}),
        ("kernel_features", {"points": kernels.Linear().points(root)}),
    ]:
        solution = fit(problem_of(kind, *data, **options), route, tol)
        assert solution.shortfall is None
        assert solution.objective == pytest.approx(objective(solution.w), abs=1e-11)
        assert solution.objective - optimum <= solution.gap + 1e-12


@pytest.mark.parametrize("kind", reference.KINDS)
def test_the_gap_is_never_below_the_error(kind):
    data, _, objective, optimum = small_case(kind, True, True)
    for route, budget in (own_route(problem_of(kind, *data)), 5e3), ("kernel_factor", 1e9):
        problem = problem_of(kind, *data, budget=budget)
        for progress in route_named(route)(problem, problem.start(), lambda value: 1e-8):
            bound = progress.bound or certify_kernel(problem, progress.w, progress.dual())
            assert objective(bound.w) - optimum <= bound.gap + 1e-12


@pytest.mark.parametrize("kind", ["squared", "logistic", "hinge", "epsilon_insensitive"])
def test_float32_gets_there_without_float64(kind, monkeypatch):
    X, y = reference.make_data(kind, 1500, 3)
    problem = problem_of(kind, X, y, 1e-3)
    use = _Dual.use
    monkeypatch.setattr(Equations, "to_float64", forbidden)
    monkeypatch.setattr(
        _Dual,
        "use",
        lambda dual, own, scores: (forbidden if own is problem.points else use)(dual, own, scores),
    )
    route, tol = (own_route(problem), 1e-6) if problem.loss.smooth else ("smo", 1e-3)
    solution = fit(problem, route, tol)
    gram, a = gram_of(X), solution.w[:-1]
    loss = reference.objective(kind, gram, y, a.T, solution.w[-1], 0.0)
    assert solution.shortfall is None
    assert solution.objective == pytest.approx(loss + 0.5e-3 * np.vdot(a, gram @ a), rel=1e-9)


@pytest.mark.parametrize(
    ("route", "options", "taken"),
    [
        (None, {}, ("small_pairs",)),
        (None, {"max_time": 100}, ("smo",)),
        (None, {"loss": "logistic"}, ("kernel_newton",)),
        (None, {"loss": "logistic", "centers": 10}, ("newton",)),
        ("smo", {}, ("smo",)),
        ("kernel_multipliers", {}, ("kernel_multipliers",)),
        ("monomials", {"loss": "logistic", "kernel": kernels.Polynomial(2)}, ("monomials", "newton")),
    ],
)
def test_a_fit_records_the_routes_that_were_planned_or_forced(route, options, taken):
    X, y = reference.make_data("hinge", 60, 2)
    usual = KernelClassifier(**options).fit(X, y).certificate_
    with forcing(*[route] if route else []):
        proof = KernelClassifier(**options).fit(X, y).certificate_
    assert proof.routes == taken
    assert proof.objective == pytest.approx(usual.objective, rel=1e-7)


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ("kernel_ridge", "needs a quadratic loss"),
        ("monomials", "needs a polynomial"),
        ("admm", "no route admm"),
    ],
)
def test_a_route_cannot_be_forced_beyond_its_needs(route, message):
    with forcing(route), pytest.raises(ValueError, match=message):
        KernelClassifier().fit(*reference.make_data("hinge", 20, 2))


def test_small_pairs_are_solved_without_the_driver():
    (X, y, alpha, _, weights), _, _, optimum = small_case("hinge", True, True)
    bounds = weights / weights.sum() / alpha
    machines = solve_small_pairs(kernels.Gaussian(GAMMA).points(X), y, bounds, 1.0, 1e-6, False, 1e9)
    objective, gap = alpha * machines.objectives[0], alpha * machines.gaps[0]
    assert objective - optimum - 1e-12 <= gap <= 1e-6 * objective


@pytest.mark.parametrize(("kind", "route"), [("logistic", "kernel_factor"), ("squared", "kernel_ridge")])
def test_a_route_that_goes_on_reports_its_gaps_as_they_are(kind, route):
    data, _, _, optimum = small_case(kind, True, True)
    problem = problem_of(kind, *data, budget=5e3 if route == "kernel_ridge" else 1e9)
    for goal in np.geomspace(1e-8, 1e-2, 13):
        for step in route_named(route)(problem, problem.start(), lambda value, goal=goal: goal):
            assert step.ready or step.gap != 2 * goal
            assert step.gap >= 0.1 * (step.objective - optimum) - 1e-9


@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax", "poisson", "quartic", "cosh"])
def test_a_weight_counts_as_copies(kind):
    X, y = reference.make_data(kind, 40, 2)
    counts = np.random.default_rng(2).integers(1, 4, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = fit(problem_of(kind, X, y, 1e-2, weights=counts)).w
    copied = fit(problem_of(kind, X[rows], y[rows], 1e-2)).w
    expected = gram_of(X)[:, rows] @ copied[:-1] + copied[-1]
    np.testing.assert_allclose(gram_of(X) @ weighted[:-1] + weighted[-1], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("columns", "C", "budget", "intercept"),
    [
        (3, 1, 1e9, True),
        (3, 1, 3e6, False),
        (3, 1e6, 1e9, True),
        (8, 10, 1e9, False),
        (8, 10, 1e9, True),
        (8, 10, 3e6, True),
    ],
)
def test_ridge_has_six_digits(columns, C, budget, intercept, monkeypatch):
    monkeypatch.setattr("thalweg.solvers.kernel.ridge._indefinite", forbidden)
    X, y = reference.make_data("squared", 1000, columns)
    y, gram = np.c_[y, 1e-2 * X[:, 0] ** 2, 0 * y], gram_of(X)
    solution = fit(problem_of("squared", X, y, 1e-3 / C, intercept, budget=budget))
    error = solution.w - stationary_point(gram, y, 1e-3 / C, intercept)
    assert solution.shortfall is None
    assert np.abs(gram @ error[:-1] + error[-1]).max() <= 1e-6 * np.abs(y).max()


@pytest.mark.parametrize("intercept", [True, False], ids=["intercept", "origin"])
@pytest.mark.parametrize("budget", [1e9, 2e4])
def test_ridge_solves_its_system_under_an_indefinite_kernel(budget, intercept):
    X, y = reference.make_data("squared", 80, 4)
    gram = np.tanh(X @ X.T - 1)
    solution = fit(problem_of("squared", X, y, 1e-2, intercept, budget=budget, points=Tabulated.square(gram)))
    np.testing.assert_allclose(solution.w, stationary_point(gram, y, 1e-2, intercept), atol=1e-7)


@pytest.mark.parametrize("kind", ["logistic", "softmax", "quartic", "hinge", "huber"])
def test_other_losses_end_under_an_indefinite_kernel(kind):
    X, y = reference.make_data(kind, 60, 4)
    solution = fit(problem_of(kind, X, y, 1e-3, points=Tabulated.square(np.tanh(X @ X.T - 1))))
    assert np.isfinite(solution.w).all()


@pytest.mark.parametrize("kind", ["squared", "logistic", "hinge"])
def test_a_kernel_of_zeros_leaves_the_intercept(kind):
    X, y = reference.make_data(kind, 20, 2)
    solution = fit(problem_of(kind, X, y, 1e-2, points=Tabulated.square(np.zeros((20, 20)))))
    assert solution.shortfall is None
    assert solution.objective == pytest.approx(reference.optimum(kind, 0 * X, y, 1e-2))


@pytest.mark.parametrize("C", [1e4, 1e7])
def test_a_large_c_with_conflicting_copies_finishes_inside_the_box(C):
    X, y = reference.make_data("hinge", 300, 1)
    X, y = np.vstack([X, X[:100]]), np.r_[y, 1 - y[:100]]
    solution = fit(problem_of("hinge", X, y, 1 / (400 * C)))
    margins = solution.w[:-1, 0] * (2 * y - 1)
    assert solution.shortfall is None
    assert 0 <= margins.min() <= margins.max() <= C * (1 + 1e-12)


@pytest.mark.parametrize("kind", ["hinge", "logistic", "squared"])
def test_a_polynomial_of_unscaled_data_gets_its_optimum(kind):
    """With entries of 10¹², rounding in the kernel's values may leave no proof. Estimators take monomials."""
    X, y = reference.make_data(kind, 100, 1)
    points = kernels.Polynomial(3, 1, 1).points(50 * X)
    features = (50 * X) ** np.arange(4) * np.sqrt([1, 3, 3, 1])
    solution = fit(problem_of(kind, X, y, 1e-2, points=points), "kernel_factor", 1e-6)
    assert solution.objective == pytest.approx(reference.optimum(kind, features, y, 1e-2), rel=1e-3)


@pytest.mark.parametrize("budget", [1e9, 5e3])
def test_a_kink_without_decomposition(budget):
    data, _, _, optimum = small_case("quantile", True, False)
    with forcing("kernel_factor", "kernel_multipliers"):
        solution = solve_kernel(problem_of("quantile", *data, budget=budget), None, True, Watch())
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


def test_a_steep_loss_starts_where_it_does_not_overflow():
    X, _ = reference.make_data("cosh", 100, 2)
    for route in "kernel_newton", "kernel_factor":
        assert fit(problem_of("cosh", X, 500 * X[:, 0], 1e-8), route, 1e-6).shortfall is None


@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
def test_threads_do_not_change_the_result(kind):
    X, y = reference.make_data(kind, 1100, 3)
    one, three = (fit(problem_of(kind, X, y, 1e-3), n_threads=count) for count in (1, 3))
    assert one.shortfall is None
    np.testing.assert_array_equal(one.w, three.w)


@pytest.mark.parametrize(("kind", "columns"), [("squared", 4), ("squared", 40), ("logistic", 4)])
def test_memory_stays_within_the_budget(kind, columns):
    X, y = reference.make_data(kind, 3000, columns)
    budget = 3e7  # the Gram matrix takes 7.2e7
    fit(problem_of(kind, X, y, 1e-3, budget=budget))  # imports and compiled code are not counted
    tracemalloc.start()
    try:
        solution = fit(problem_of(kind, X, y, 1e-3, budget=budget))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert solution.shortfall is None
    assert peak <= budget + 3 * X.nbytes


@pytest.mark.parametrize("kind", ["squared", "logistic", "cosh", "hinge"])
def test_the_time_limit_leaves_an_honest_result(kind):
    data, _, _, optimum = small_case(kind, True, False)
    for route in own_route(problem_of(kind, *data)), "kernel_factor":
        solution = fit(problem_of(kind, *data), route, 1e-6, max_time=0.0)
        assert solution.shortfall is Shortfall.TIME
        assert solution.objective - optimum <= solution.gap


@pytest.mark.parametrize("held", [0, 400, 900])
@threads.using(2)
def test_panels_multiply_and_factorise(held):
    X, y = reference.make_data("squared", 900, 3)
    gram, expected, roots = PanelGram(kernels.Gaussian(GAMMA).points(X)), gram_of(X), np.abs(y)
    gram.hold(triangle_bytes(held), always=True)
    np.testing.assert_allclose(gram.times(X), expected @ X, atol=1e-10)
    solved = gram.factor(roots, np.float64).solve(X)
    np.testing.assert_allclose(solved + roots[:, None] * expected * roots @ solved, X, atol=1e-10)


def test_a_factor_stops_at_the_numerical_rank():
    X = np.random.default_rng(0).normal(size=(500, 7)) * np.geomspace(1e-2, 1e2, 500)[:, None]
    low_rank = LowRank(Tabulated.square(X @ X.T), np.ones(500), 50)
    while low_rank.can_grow:
        low_rank.grow()
    lengths = np.linalg.norm(X, axis=1)
    assert low_rank.complete
    assert low_rank.rank < 20
    assert np.abs((low_rank.factor @ low_rank.factor.T - X @ X.T) / np.outer(lengths, lengths)).max() < 1e-11
