"""Through feature space: the linear routes on rows whose inner products are the kernel, for any loss.

They work with the function and not with its expansion, so neither a large C nor huge kernel values slow them.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each
from thalweg.kernels.features.low_rank import LowRank
from thalweg.matrices import Dense
from thalweg.objectives import LocalRows, Origin, Problem
from thalweg.objectives.kernel import KernelProblem, Scores
from thalweg.objectives.rows import State, gather
from thalweg.proofs.fenchel_young import Bound
from thalweg.regularizers import Regularizer
from thalweg.solvers.driver import Progress, approach
from thalweg.solvers.goals import Goal
from thalweg.solvers.kernel.proof import proven
from thalweg.solvers.planning.planner import Route

_FACTOR_SHARE = 0.3  # of the budget; it is copied, and the linear routes gather rows of it
_HESSIAN_COPIES = 20  # that must fit in the budget, so that the few at a time leave room for the factor
_TIGHTENINGS = 0.3, 3e-3, 1e-5  # of the goal: coefficients read off a dual point magnify its error
_REFINED_GAP = 1e-10  # as for linear ridge models; the dual point is then much closer still
_NEAR_ROUNDING = 1e-10  # a relative gap that is good enough, whatever the goal


LinearPlan = Callable[..., list[Route]]  # takes a linear problem, and whether its start is cold


def _solutions(
    problem: KernelProblem,
    w: Array,
    rows: LocalRows,
    goal: Goal,
    routes_for: LinearPlan,
    lift: Callable[[Progress], Array],
) -> Iterator[Progress | Bound]:
    """Ever tighter solutions of the linear problem, and between them steps that ask for no proof.

    `lift` turns a step's coefficients of the features into those of the kernel.
    """
    penalty, free = Regularizer(problem.alpha), problem.fit_intercept
    linear = Problem(rows, problem.loss, penalty, free, problem.baseline, Origin())
    u = linear.start()
    if problem.loss.steep:  # it may overflow at the intercept-only model
        u = np.vstack([rows.X.transposed_times(w[:-1]), w[-1]])

    def report(progress: Progress) -> Progress:
        def dual() -> State | None:
            return (slopes := progress.dual()) and [gather(slopes)]

        return Progress(lift(progress), progress.objective, progress.gap, dual, ready=False)

    routes = routes_for(linear, cold=not u[:-1].any())
    for share in _TIGHTENINGS:
        tighter = partial(_share_of, goal, share)
        bound = yield from approach(linear, routes, u, tighter, 0.0, report)
        routes = [route for route in routes if route.name not in ("interior_point", "from_sample")]
        yield bound
        if not bound.gap <= tighter(bound.objective):
            return
        u = bound.w


def _share_of(goal: Goal, share: float, objective: float) -> float:
    return share * goal(objective)


def _from_dual(problem: KernelProblem, u: Array, dual: State | None) -> Array:
    """Coefficients that are as sparse as the slopes, and within C times their range."""
    if dual is None:
        return problem.start()
    return np.vstack([-problem.C * problem.loss.project_slopes(problem.y, gather(dual)), u[-1]])


def on_features(problem: KernelProblem, w: Array, goal: Goal, routes_for: LinearPlan) -> Iterator[Progress]:
    """The route for a kernel that knows its features."""
    X, enough = problem.features, _REFINED_GAP if problem.refine else 0.0
    assert X is not None

    def wanted(objective: float) -> float:
        return max(goal(objective), enough * problem.baseline.scale(objective))

    rows = LocalRows(X, problem.y, problem.weights)

    def lift(step: Progress) -> Array:
        return _from_dual(problem, step.w, step.dual())

    def scores(a: Array) -> Scores:
        u = rows.gradient(rows.scatter(a / problem.weights))
        return problem.from_product(a, gather(each(lambda block: block.X.times(u), rows.blocks)))

    for found in _solutions(problem, w, rows, wanted, routes_for, lift):
        if isinstance(found, Bound):
            w = _from_dual(problem, found.w, found.dual())
            found = proven(problem, w, scores(w[:-1]))
        yield found
        if found.bound and found.gap <= wanted(found.objective):
            return


def _factor(problem: KernelProblem, max_rank: float) -> tuple[Array, Array] | None:
    """L with K = L Lᵀ to rounding, and its pivots."""
    n_samples, blocks = len(problem.y), problem.y.shape[1] if problem.loss.coupled else 1
    side = math.sqrt(problem.budget / (8 * _HESSIAN_COPIES)) / blocks
    max_rank = int(min(max_rank, side, _FACTOR_SHARE * problem.budget / (8 * n_samples)))
    low_rank = LowRank(problem.points, problem.weights[:, 0], max_rank)
    while low_rank.can_grow:
        low_rank.grow()
    return (low_rank.factor.copy(), low_rank.pivots) if low_rank.complete and low_rank.rank else None


def on_factor(
    problem: KernelProblem, w: Array, goal: Goal, routes_for: LinearPlan, max_rank: float = math.inf
) -> Iterator[Progress]:
    """The route on a pivoted Cholesky factor of the Gram matrix, if one of `max_rank` fits in the budget."""
    problem.warm.equations = None  # their memory is needed
    factored = _factor(problem, max_rank)
    problem.warm.factored = factored is not None
    if factored is None:
        return
    factor, pivots = factored
    triangle = factor[pivots]

    def on_pivots(u: Array) -> Array:
        """Few coefficients of any size. They hold the function even where the dual's sums cancel."""
        w = np.zeros((len(factor) + 1, u.shape[1]))
        w[pivots], w[-1] = solve_triangular(triangle, u[:-1], "T", lower=True, check_finite=False), u[-1]
        return w

    rows = LocalRows(Dense(factor), problem.y, problem.weights)
    for found in _solutions(problem, w, rows, goal, routes_for, lambda step: on_pivots(step.w)):
        if not isinstance(found, Bound):
            yield found
            continue
        bound, natural = found, proven(problem, _from_dual(problem, found.w, found.dual()), None)
        yield natural
        if not problem.loss.is_piecewise:  # no sparsity is to be gained
            break
    least = _NEAR_ROUNDING * problem.baseline.scale(bound.objective)
    if not natural.gap <= max(goal(bound.objective), least):
        yield proven(problem, on_pivots(bound.w), None, gather(bound.dual()))
