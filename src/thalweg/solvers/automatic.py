"""`solver="auto"`: a start, a plan of routes, and the driver that follows it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import OutOfTime, until
from thalweg.losses import Loss, Squared
from thalweg.objectives import Problem
from thalweg.objectives.hessians import is_small
from thalweg.objectives.kernel import KernelProblem
from thalweg.objectives.squares import Squares
from thalweg.regularizers import Regularizer
from thalweg.solvers.driver import solve
from thalweg.solvers.goals import AnyProblem
from thalweg.solvers.planning.kernel_costs import KINK_TOL
from thalweg.solvers.planning.planner import Route
from thalweg.solvers.planning.routes import routes_for
from thalweg.solvers.solution import Solution, Watch, ratio

_FIRST_GUESS = 1e-3  # the relative gap of the least squares from which a steep loss starts


def default_tolerance(problem: Problem) -> float:
    if not problem.loss.smooth:
        return 1e-4
    return 1e-10 if problem.loss.quadratic and problem.regularizer.smooth else 1e-6


def kernel_tolerance(loss: Loss) -> float:
    """The default for kernel machines."""
    return 1e-6 if loss.smooth else KINK_TOL


def worth_polishing(problem: Problem) -> bool:
    """Whether finishing to rounding accuracy goes unnoticed. On Dask a kink would take hundreds of rounds."""
    slow_finish = problem.regularizer.opaque or (problem.has_kink and not problem.rows.in_memory)
    return is_small(problem) and not slow_finish


def _first_guess(problem: AnyProblem, watch: Watch) -> Array | None:
    """Least squares, for a steep loss. That may overflow at the intercept-only model."""
    if not problem.loss.steep:
        return None
    squares, quietly = problem.with_loss(Squared()), replace(watch, show=None)
    return solve(squares, routes_for(squares), squares.start(), _FIRST_GUESS, False, quietly).w


def solve_automatically(
    problem: Problem,
    guess: Array | None,
    tol: float | None,
    watch: Watch,
    choose: Callable[[Problem], list[Route]] | None = None,
) -> Solution:
    """Solve to `tol` by the routes that `choose` gives; by default, by the planner's."""
    start = problem.start(_first_guess(problem, watch) if guess is None else guess)
    polish = tol is None and worth_polishing(problem)
    if tol is None and not polish:
        problem = replace(problem, refine=True)
    routes = choose(problem) if choose else routes_for(problem, cold=not start[:-1].any(), forcible=True)
    return solve(problem, routes, start, tol or default_tolerance(problem), polish, watch)


def solve_kernel(problem: KernelProblem, tol: float | None, polish: bool, watch: Watch) -> Solution:
    """Solve to `tol`; with `polish`, to rounding. By default kernel ridge goes nearly as far."""
    if tol is None and problem.loss.quadratic and not polish:
        problem, polish = replace(problem, refine=True), True
    guess, routes = _first_guess(problem, watch), routes_for(problem, forcible=True)
    start = problem.start() if guess is None else guess
    return solve(problem, routes, start, tol or kernel_tolerance(problem.loss), polish, watch)


def path_route(problem: Problem, regularizers: Sequence[Regularizer]) -> Route | None:
    """The first route of the plan, if it can solve for all these falling penalties at once."""
    first = regularizers[0]
    if first.constraint is not None or not first.uniform:
        return None
    route = routes_for(problem.with_regularizer(first), forcible=True)[0]
    return route if route.path else None


def solve_path(
    problem: Problem,
    regularizers: Sequence[Regularizer],
    guess: Array | None,
    tol: float | None,
    watch: Watch,
) -> Sequence[Solution | None]:
    """Solutions in the user's coordinates; None at each penalty that must be solved by itself."""
    if (route := path_route(problem, regularizers)) is None or route.path is None:
        return [None] * len(regularizers)
    tol = tol or default_tolerance(problem.with_regularizer(regularizers[0]))

    def solution(w: Array, objective: float, gap: float) -> Solution:
        scale = problem.baseline.scale(objective)
        if watch.show:
            watch.show(ratio(gap, scale), tol)
        history = [(time.perf_counter() - watch.began, objective, gap)]
        return Solution(w, objective, gap, scale, True, None, history, routes=(route.name,))

    start = problem.start() if guess is None else problem.origin.inward(guess)
    with suppress(OutOfTime), until(watch.deadline):
        w, objectives, gaps, proven = route.path(problem, Squares.of(problem), regularizers, start, tol)
        points = zip(w.transpose(1, 0, 2).copy(), objectives.tolist(), gaps.tolist(), strict=True)
        return [solution(*point) if known else None for point, known in zip(points, proven, strict=True)]
    return [None] * len(regularizers)
