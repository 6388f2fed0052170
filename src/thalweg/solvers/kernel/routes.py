"""Routes for kernel machines, each followed by a sturdier one."""

from collections.abc import Iterator
from functools import partial

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.objectives.kernel import KernelProblem
from thalweg.solvers.driver import Goal, Progress, Run, Solution, Watch, solve
from thalweg.solvers.kernel.features import on_factor, on_features
from thalweg.solvers.kernel.newton import multipliers, newton
from thalweg.solvers.kernel.pieces import Pieces, pieces_of
from thalweg.solvers.kernel.ridge import ridge
from thalweg.solvers.kernel.smo import smo

KINK_TOL = 1e-3
_RIDGE_GAP = 1e-13  # predictions then have six or seven digits, for a few more products
_LINEAR_RIDGE_GAP = 1e-10  # as for linear models; the dual point is then much closer still
_ROWS_PER_ROUND = 200  # decomposition that takes more rounds than its rows divided by this is struggling
_LEAST_ROUNDS = 8
_STIFF = 30.0  # C k(x, x), below which it never struggles for long
_LOW_RANK = 500  # up to which a factor is quickly found, and its Hessians are cheap


def _decomposition(problem: KernelProblem, w: Array, goal: Goal, pieces: Pieces) -> Iterator[Progress]:
    """It is slowest for a large C on a kernel of low rank, which is where feature space is fastest."""
    size, stiff = len(problem.y), (problem.C[:, 0] * problem.lengths**2).mean() > _STIFF
    for count, progress in enumerate(smo(problem, w, goal, pieces)):
        yield progress
        due = stiff and count == _LEAST_ROUNDS + size // _ROWS_PER_ROUND
        if due and (yield from on_factor(problem, w, goal, min(_LOW_RANK, size / 2))):
            return


def _for_kink(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    if not (yield from on_factor(problem, w, goal)):
        yield from multipliers(problem, w, goal)


def routes_for(problem: KernelProblem, ridge_gap: float = 0.0) -> list[Run]:
    loss = problem.loss
    if loss.quadratic:
        routes: list[Run] = [partial(ridge, enough=ridge_gap), on_factor]
    else:
        routes = [newton, on_factor] if loss.smooth else [_for_kink]
        if pieces := pieces_of(problem):
            routes.insert(0, partial(_decomposition, pieces=pieces))
    if (X := problem.points.features()) is not None:
        routes.insert(0, partial(on_features, X=X, enough=ridge_gap and _LINEAR_RIDGE_GAP))
    return routes


def default_tolerance(loss: Loss) -> float:
    return 1e-6 if loss.smooth else KINK_TOL


def solve_kernel(problem: KernelProblem, tol: float | None, small: bool, watch: Watch) -> Solution:
    """A `small` fit goes on to rounding accuracy. So does kernel ridge, or nearly."""
    further = tol is None and problem.loss.quadratic and not small
    routes = routes_for(problem, _RIDGE_GAP if further else 0.0)
    tol = tol or default_tolerance(problem.loss)
    return solve(problem, routes, problem.start(), tol, small or further, watch)
