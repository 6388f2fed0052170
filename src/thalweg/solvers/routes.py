"""`solver="auto"`: routes chosen by shape, density and estimated cost, each followed by a sturdier one."""

from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Squared
from thalweg.matrices import Sparse
from thalweg.matrices.base import FLOPS_PER_NANOSECOND
from thalweg.objectives import Problem
from thalweg.objectives.hessians import coupled_outputs, hessian_cost, iteration_cost
from thalweg.regularizers import Regularizer
from thalweg.solvers.driver import Route, Solution, Watch, solve
from thalweg.solvers.dual_descent import dual_descent
from thalweg.solvers.lagrangian import lagrangian, needs_envelope
from thalweg.solvers.least_squares import by_normal_equations, by_orthogonal_factors
from thalweg.solvers.newton import ExactModel, by_cholesky, by_qr, newton
from thalweg.solvers.newton_cg import TruncatedModel, newton_cg
from thalweg.solvers.quasi_newton import quasi_newton, sample_size
from thalweg.solvers.row_space import in_row_space

_SMALL = 1e6  # nanoseconds per Newton step below which finishing to rounding is not noticed
_MOST_PARAMETERS = 5000  # a Hessian of 200 MB
_MOST_COPIED = 2**27  # entries of a dense copy made as the last resort
_NEWTON_STEPS = 6  # Hessians in a typical fit
_PLAIN_STEPS = 25  # iterations of a well preconditioned method without them
_MOST_PRODUCTS = 50_000  # no fit hangs


def is_small(problem: Problem) -> bool:
    rows = problem.rows
    return hessian_cost(rows, problem.loss) + iteration_cost(rows) < _SMALL


def routes_for(problem: Problem) -> list[Route]:
    rows, loss, regularizer = problem.rows, problem.loss, problem.regularizer
    exact, exact_cost = _exact_routes(problem)
    hessians = 1 if loss.quadratic and regularizer.smooth else _NEWTON_STEPS
    iterations = hessians * exact_cost / iteration_cost(rows)  # what the exact routes cost, in plain steps
    sparse_l2 = isinstance(rows.X, Sparse) and regularizer.smooth and regularizer.l2 > 0 and rows.outputs == 1

    if needs_envelope(problem) or not regularizer.smooth:
        if iterations <= 40 * _PLAIN_STEPS:
            return exact
        dual = [partial(dual_descent, least_gain=1.5)] if sparse_l2 else []
        return [*dual, partial(lagrangian, new_model=TruncatedModel), *exact]

    if iterations <= _PLAIN_STEPS or (exact and is_small(problem)):
        return exact
    least_norm = loss.quadratic and regularizer.l2 == 0
    if least_norm:
        plain = partial(newton_cg, budget=_MOST_PRODUCTS)
        return exact or [partial(plain, scaled=False), plain]
    routes: list[Route] = []
    if _sampling_pays(problem):
        routes.append(quasi_newton)
    elif sparse_l2 and rows.width > rows.height / 10:
        routes.append(partial(dual_descent, least_gain=30.0))
    if not (exact and quasi_newton in routes and iterations < 20 * _PLAIN_STEPS):
        # Spend on products at most what the exact routes would cost: then neither choice loses much.
        routes.append(partial(newton_cg, budget=min(iterations, _MOST_PRODUCTS)))
    return routes + exact


def _exact_routes(problem: Problem) -> tuple[list[Route], float]:
    """The routes that factor a matrix, if one fits in memory, and the cost of a step on them."""
    rows, loss, regularizer = problem.rows, problem.loss, problem.regularizer
    outputs = coupled_outputs(rows, loss)
    if regularizer.smooth and rows.width > 1.5 * rows.height + 50:
        size = outputs * (rows.height + 1)
        if size > _MOST_PARAMETERS:
            return [], np.inf
        routes: list[Route] = [partial(in_row_space, stable=False, routes_for=routes_for)]
        if rows.height * rows.width <= _MOST_COPIED:
            stable = partial(in_row_space, stable=True, routes_for=routes_for)
            routes = [stable] if is_small(problem) else [*routes, stable]
        hessians = 1 if loss.quadratic else _NEWTON_STEPS
        return routes, rows.X.outer_cost() / hessians + size**3 / FLOPS_PER_NANOSECOND
    if outputs * (rows.width + 1) > _MOST_PARAMETERS:
        return [], np.inf
    if needs_envelope(problem) or not regularizer.smooth:
        routes = [partial(lagrangian, new_model=partial(ExactModel, way)) for way in (by_cholesky, by_qr)]
    elif loss.quadratic and regularizer.l2 == 0:
        routes = (
            [by_orthogonal_factors] if is_small(problem) else [by_normal_equations, by_orthogonal_factors]
        )
    else:
        routes = [newton, partial(newton, factorise=by_qr)]
    return routes, hessian_cost(rows, loss)


def _sampling_pays(problem: Problem) -> bool:
    rows = problem.rows
    blocks, count = coupled_outputs(rows, problem.loss), min(sample_size(rows), rows.height)
    cost = blocks * rows.width * (count * (2 + 0.5 * rows.width / FLOPS_PER_NANOSECOND) + rows.width**2 / 200)
    if blocks * rows.width**2 > _MOST_PARAMETERS**2 or cost > 2 * _PLAIN_STEPS * iteration_cost(rows):
        return False
    squares = rows.moments[1]
    return bool(((squares == 0) | ((squares > 1e-30) & (squares < 1e30))).all())  # within float32's range


def default_tolerance(problem: Problem) -> float:
    if not problem.loss.smooth:
        return 1e-4
    return 1e-10 if problem.loss.quadratic and problem.regularizer.smooth else 1e-6


def _first_guess(problem: Problem, watch: Watch) -> Array | None:
    """A steep loss may overflow at the intercept-only model, and is far from quadratic there."""
    if not problem.loss.steep:
        return None
    ridge = Regularizer(l2=problem.regularizer.l2, constraint=problem.regularizer.constraint)
    squares = Problem.of(problem.rows, Squared(), ridge, problem.fit_intercept, problem.origin)
    return solve(
        squares, routes_for(squares), squares.start(), 1e-6, False, Watch(watch.max_time, None, watch.began)
    ).w


def solve_automatically(problem: Problem, guess: Array | None, tol: float | None, watch: Watch) -> Solution:
    start = problem.start(_first_guess(problem, watch) if guess is None else guess)
    polish = tol is None and is_small(problem)
    return solve(problem, routes_for(problem), start, tol or default_tolerance(problem), polish, watch)
