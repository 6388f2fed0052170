"""`solver="auto"`: routes chosen by shape, density and estimated cost, each followed by a sturdier one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array, on_device
from thalweg._runtime.memory import allowance
from thalweg.losses import Squared
from thalweg.matrices import Dense, Sparse, Strips
from thalweg.objectives import Problem, Rows
from thalweg.objectives.hessians import coupled_outputs, factor_cost, forming_cost, iteration_cost
from thalweg.objectives.preconditioners import sample_cost
from thalweg.objectives.smooth import Smooth
from thalweg.solvers import coordinate_descent, from_sample, interior, sparse_softmax, working_set
from thalweg.solvers.descent import Model, smooth_descent
from thalweg.solvers.driver import Goal, Progress, Route, Solution, Watch, solve
from thalweg.solvers.dual_descent import dual_descent
from thalweg.solvers.dual_residuals import dual_residuals
from thalweg.solvers.from_gram import from_gram
from thalweg.solvers.lagrangian import lagrangian, needs_envelope
from thalweg.solvers.least_squares import by_normal_equations, by_orthogonal_factors, by_products
from thalweg.solvers.newton import ExactModel, by_qr
from thalweg.solvers.newton_cg import TruncatedModel
from thalweg.solvers.proximal_newton import ExactProximalModel, StableProximalModel, TruncatedProximalModel
from thalweg.solvers.quasi_newton import QuasiNewtonModel, quasi_newton, sample_size
from thalweg.solvers.row_space import in_row_space
from thalweg.solvers.sampled_newton import SampledModel

_SMALL = 1e6  # nanoseconds per Newton step below which finishing to rounding is not noticed
_MOST_PARAMETERS = 5000  # a Hessian of 200 MB
_ALWAYS_FACTORED = 1500  # parameters, however little memory is allowed
_BYTES_FOR_A_HESSIAN = 64  # for each entry, with its partial sums and its factor
_MOST_ON_FACES_BY_QR = 1000  # parameters; every face then costs a factorisation of its own
_MOST_FOR_QR = 300  # parameters, up to which QR is the first remedy for a Cholesky factor that has failed
_MOST_COPIED = 2**27  # entries of a dense copy made as the last resort
_NEWTON_STEPS = 6  # Hessians in a typical fit
_PLAIN_STEPS = 25  # iterations of a well preconditioned method without them
_KINKED_PATIENCE = 40  # few rows give a kink curvature: Hessians are cheap, and products converge slowly
_STIFF_PATIENCE = 10  # where a dual route has given up, products converge slowly too
_SQUAT_PATIENCE = 15  # a face with nearly as many columns as there are rows is ill-conditioned
_DISTANT_PATIENCE = 12  # distant rows have only the diagonal to precondition with
_TRIES = 3  # proofs on rounded rows, where the estimate of the gap is too crude to blame them at once
_STIFFEST = 1e6  # C ‖x‖², for the dual routes
_WORTH_COMPILING = 2**18  # entries; smaller dense fits are over before compiled code has loaded
_MOST_PRODUCTS = 50_000  # no fit hangs


def is_small(problem: Problem) -> bool:
    rows = problem.rows
    size = coupled_outputs(rows, problem.loss) * (rows.width + 1)
    cost = factor_cost(size) + iteration_cost(rows)
    return cost < _SMALL and cost + forming_cost(rows, problem.loss) < _SMALL


def worth_polishing(problem: Problem) -> bool:
    """Whether finishing to rounding accuracy goes unnoticed. A kink would take hundreds of distant rounds."""
    return is_small(problem) and not (problem.rows.round_cost and needs_envelope(problem))


def _using(problem: Problem, new_model: Callable[..., Model], **options: object) -> Route:
    """Descent with this model, inside the method of multipliers if the loss needs it."""
    bound: Callable[[Goal], Model] = partial(new_model, **options)
    return partial(lagrangian if needs_envelope(problem) else smooth_descent, new_model=bound)


def _on_rounded_rows(route: Route, tries: int, problem: Problem, w: Array, goal: Goal) -> Iterator[Progress]:
    """Follow a route on the faster twin of the rows, until that many of its proofs have failed."""
    for progress in route(replace(problem, rows=problem.rows.rounded), w, goal):
        yield progress
        tries -= progress.gap <= goal(progress.objective)
        if not tries:
            return


def _routes_on_strips(problem: Problem) -> list[Route]:
    """An exact Hessian would cost hundreds of passes there, so it comes last, unless the proof needs it."""
    rows, kinked = problem.rows, needs_envelope(problem)
    exact = _exact_routes(problem)[0] if rows.width <= rows.height else []
    if exact and (is_small(problem) or (problem.loss.quadratic and not problem.regularizer.l2)):
        return exact
    sampled = _using(problem, SampledModel if kinked else QuasiNewtonModel)
    rough = partial(_on_rounded_rows, sampled, _TRIES if kinked or problem.loss.coupled else 1)
    return [rough, *([sampled] if problem.regularizer.l2 or not exact else []), *exact]


def routes_for(problem: Problem) -> list[Route]:
    routes = _routes_on_all_rows(problem)
    if from_sample.suits(problem):
        routes[0] = partial(from_sample.from_sample, route=routes[0], routes_for=routes_for)
    return routes


def _routes_on_all_rows(problem: Problem) -> list[Route]:
    if isinstance(problem.rows.X, Strips):
        return _routes_on_strips(problem)
    if problem.regularizer.smooth:
        return [*_interior_route(problem), *_routes_for_l2(problem)]
    routes = _routes_on_all_columns(problem)
    gram_pays = problem.loss.quadratic and _exact_routes(problem)[1] < _PLAIN_STEPS
    if working_set.suits(problem) and not gram_pays and not is_small(problem):
        routes.insert(0, partial(working_set.working_set, routes_for=_routes_on_all_columns))
    if sparse_softmax.suits(problem) and not is_small(problem):
        routes.insert(0, _using(problem, sparse_softmax.SparseSoftmaxModel))
    return routes


def _interior_route(problem: Problem) -> list[Route]:
    return [interior.interior_point] if interior.suits(problem) else []


def _patience(problem: Problem, in_memory: float) -> float:
    """How many typical fits without a Hessian the exact routes may cost."""
    return max(in_memory, _DISTANT_PATIENCE) if problem.rows.round_cost else in_memory


def _routes_on_all_columns(problem: Problem) -> list[Route]:
    exact, iterations = _exact_routes(problem)
    kinked = needs_envelope(problem)
    # Without the Hessian, a face takes many products to find, unless coordinate descent can do it.
    squat = isinstance(problem.rows.X, Dense) and problem.rows.width > problem.rows.height / 3
    patience = _KINKED_PATIENCE if kinked else _SQUAT_PATIENCE if squat else 4
    patience = 1 if coordinate_descent.applies(Smooth.of(problem)) else patience
    if iterations <= _patience(problem, patience) * _PLAIN_STEPS:
        return [*_interior_route(problem), *exact]
    budget = min((30 if kinked else 3) * iterations + 100, _MOST_PRODUCTS)
    return [*_interior_route(problem), _using(problem, TruncatedProximalModel, budget=budget), *exact]


def _routes_for_l2(problem: Problem) -> list[Route]:
    exact, iterations = _exact_routes(problem)
    if iterations <= _PLAIN_STEPS or (exact and is_small(problem)):
        return exact
    kinked, quadratic = needs_envelope(problem), problem.loss.quadratic
    # Spend on any other route at most what the exact ones would cost: then neither choice loses much.
    budget = min(iterations * (5 if kinked else 1), _MOST_PRODUCTS)
    dual = [] if problem.rows.round_cost else _dual_routes(problem, iterations)
    sampled = not (kinked or dual) and _sampling_pays(problem)
    # Without a sampled Hessian or sparse rows, the alternative is a hundred products or so.
    patience = 1 if sampled or isinstance(problem.rows.X, Sparse) else 2 if quadratic else 4
    patience = _KINKED_PATIENCE if kinked else _STIFF_PATIENCE if dual else patience
    if iterations <= _patience(problem, patience) * _PLAIN_STEPS:
        return [*dual, *exact]
    truncated = _using(problem, TruncatedModel, budget=budget)
    if quadratic and problem.regularizer.l2 == 0:
        in_span = _using(problem, TruncatedModel, budget=budget, scaled=False)
        return exact or [*([*dual, in_span] if dual else [partial(by_products, budget=budget)]), truncated]
    if quadratic and problem.rows.width >= problem.rows.height and not _is_supple(problem):
        return [*dual, *exact, truncated]  # scaled steps would leave the rows' span, unseen by the gap
    if sampled:
        first = partial(quasi_newton, most_steps=iterations)
        return [first, *([] if iterations < 20 * _PLAIN_STEPS else [truncated]), *exact]
    dense_ridge = quadratic and isinstance(problem.rows.X, Dense) and problem.uses == 1
    if dense_ridge and exact and not dual and _within_float32(problem.rows):
        # A factor in float32 takes half as long as the exact one, and a few steps make up for it.
        return [_using(problem, TruncatedModel, budget=budget / 3), quasi_newton, *exact]
    return [*dual, truncated, *exact]


def _is_supple(problem: Problem) -> bool:
    """Whether the L2 penalty counts beside the rows' lengths. One column in large units is enough to fail."""
    return 0 < problem.rows.mean_square < _STIFFEST * problem.regularizer.l2 * problem.rows.height


def _dual_routes(problem: Problem, iterations: float) -> list[Route]:
    """One that works on the slopes, if it may beat exact routes that cost that many iterations."""
    rows, kinked = problem.rows, needs_envelope(problem)
    sparse, wide = isinstance(rows.X, Sparse), rows.width > rows.height
    supple = _is_supple(problem)  # their steps shrink with the rows' lengths
    squat = sparse and rows.width > rows.height / 10
    if problem.loss.quadratic:
        # On tall rows, a primal method that scales the columns may be far faster.
        budget = min(iterations / 2, _MOST_PRODUCTS if wide else 4 * _PLAIN_STEPS)
        pays = (supple and (wide or squat)) or (wide and iterations == np.inf)
        return [partial(dual_residuals, budget=budget)] if pays and budget > _PLAIN_STEPS else []
    if sparse:
        pays = squat or (kinked and iterations > _KINKED_PATIENCE * _PLAIN_STEPS)
    else:
        pays = wide and rows.width * rows.height >= _WORTH_COMPILING and not on_device(rows.y)
    budget = min(iterations, (_KINKED_PATIENCE if kinked else 4) * _PLAIN_STEPS)
    return [partial(dual_descent, budget=budget)] if pays and supple and rows.outputs == 1 else []


def _most_parameters() -> float:
    return min(_MOST_PARAMETERS, max(_ALWAYS_FACTORED, (allowance() / _BYTES_FOR_A_HESSIAN) ** 0.5))


def _exact_routes(problem: Problem) -> tuple[list[Route], float]:
    """The routes that factor a matrix, if one fits in memory, and their cost in steps without a Hessian."""
    rows, loss, regularizer = problem.rows, problem.loss, problem.regularizer
    outputs = coupled_outputs(rows, loss)
    # Only the penalty fixes what lies outside the rows' span, and a weak one drowns in a Hessian's rounding.
    weak = rows.width > rows.height and not _is_supple(problem)
    if regularizer.smooth and (weak or rows.width > 1.5 * rows.height + 50) and not rows.round_cost:
        size = outputs * (rows.height + 1)
        if size > _most_parameters():
            return [], np.inf
        routes: list[Route] = [partial(in_row_space, stable=False, routes_for=_only_exact)]
        if rows.height * rows.width <= _MOST_COPIED:
            stable = partial(in_row_space, stable=True, routes_for=_only_exact)
            routes = [stable] if is_small(problem) else [*routes, stable]
        single_ridge = loss.quadratic and regularizer.l2 and problem.uses == 1
        if single_ridge and not (is_small(problem) or on_device(rows.y)):
            routes.insert(0, partial(dual_residuals, budget=_NEWTON_STEPS, factored=True))
        once = (rows.X.outer_cost() + 3 * factor_cost(rows.height)) / problem.uses
        steps = factor_cost(size) * (1 if loss.quadratic else 3 * _NEWTON_STEPS)
        return routes, (once + steps) / iteration_cost(rows)
    if outputs * (rows.width + 1) > _most_parameters():
        return [], np.inf
    if not regularizer.smooth:
        routes = [_using(problem, ExactProximalModel), *_before_qr(problem, TruncatedProximalModel)]
        if outputs * rows.width <= _MOST_ON_FACES_BY_QR:
            routes.append(_using(problem, StableProximalModel))
    elif loss.quadratic and regularizer.l2 == 0:
        routes = [partial(by_normal_equations, fussy=is_small(problem)), by_orthogonal_factors]
    else:
        routes = [
            _using(problem, ExactModel),
            *_before_qr(problem, TruncatedModel),
            _using(problem, ExactModel, factorise=by_qr),
        ]
    if loss.quadratic and (regularizer.l2 or not regularizer.smooth):
        routes.insert(0, from_gram)
    forming, factoring = forming_cost(rows, loss), factor_cost(outputs * (rows.width + 1))
    iteration = iteration_cost(rows) + rows.round_cost
    if not loss.quadratic:
        return routes, _NEWTON_STEPS * (forming + factoring) / iteration
    factoring /= 1 if regularizer.l2 else problem.uses  # a lasso path keeps its factor too
    return routes, (forming / problem.uses + factoring) / iteration


def _before_qr(problem: Problem, new_model: Callable[..., Model]) -> list[Route]:
    """Products keep the digits that a Gram matrix loses, and on many columns cost far less than QR."""
    many = problem.rows.width * problem.rows.outputs > _MOST_FOR_QR
    return [_using(problem, new_model, budget=_MOST_PRODUCTS)] if many else []


def _only_exact(problem: Problem) -> list[Route]:
    return _exact_routes(problem)[0]


def newton_routes(problem: Problem) -> list[Route]:
    """Those that use the whole Hessian, whatever it costs: factored if it fits, else by its products."""
    truncated = TruncatedModel if problem.regularizer.smooth else TruncatedProximalModel
    return _only_exact(problem) or [_using(problem, truncated, budget=_MOST_PRODUCTS)]


def hessians_pay(problem: Problem) -> bool:
    """On distant rows, for a smooth loss."""
    return _exact_routes(problem)[1] <= _DISTANT_PATIENCE * _PLAIN_STEPS


def _sampling_pays(problem: Problem) -> bool:
    rows = problem.rows
    if rows.round_cost:
        return False
    blocks = coupled_outputs(rows, problem.loss)
    cost = blocks * sample_cost(rows, sample_size(rows))
    if blocks * rows.width**2 > _MOST_PARAMETERS**2 or cost > 2 * _PLAIN_STEPS * iteration_cost(rows):
        return False
    return _within_float32(rows)


def _within_float32(rows: Rows) -> bool:
    squares = rows.moments[1]
    return bool(((squares == 0) | ((squares > 1e-30) & (squares < 1e30))).all())


def default_tolerance(problem: Problem) -> float:
    if not problem.loss.smooth:
        return 1e-4
    return 1e-10 if problem.loss.quadratic and problem.regularizer.smooth else 1e-6


def _first_guess(problem: Problem, watch: Watch) -> Array | None:
    """A steep loss may overflow at the intercept-only model, and is far from quadratic there."""
    if not problem.loss.steep:
        return None
    squares = Problem.of(problem.rows, Squared(), problem.regularizer, problem.fit_intercept, problem.origin)
    return solve(
        squares, routes_for(squares), squares.start(), 1e-3, False, Watch(watch.max_time, None, watch.began)
    ).w


def solve_automatically(
    problem: Problem,
    guess: Array | None,
    tol: float | None,
    watch: Watch,
    first: tuple[Route, ...] = (),
    choose: Callable[[Problem], list[Route]] = routes_for,
) -> Solution:
    start = problem.start(_first_guess(problem, watch) if guess is None else guess)
    polish = tol is None and worth_polishing(problem)
    problem = replace(problem, refine=tol is None and not polish)
    return solve(problem, [*first, *choose(problem)], start, tol or default_tolerance(problem), polish, watch)
