"""An exact kernel fit as separate problems: one for each output, or for each pair of classes."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each
from thalweg.estimators.kernel.pairs import pairs_of_class
from thalweg.estimators.kernel.task import (
    SURE_GAP,
    FitOptions,
    KernelTask,
    Machines,
    OneVsOne,
    Subproblem,
    split_outputs,
)
from thalweg.estimators.training import Training
from thalweg.kernels.points import Points, Tabulated
from thalweg.losses import Hinge
from thalweg.matrices import Matrix, as_matrix
from thalweg.objectives import Origin
from thalweg.objectives.hessians import is_small
from thalweg.objectives.kernel import KernelProblem, KernelWarmStart
from thalweg.objectives.rows import gather
from thalweg.regularizers import Regularizer
from thalweg.solvers.automatic import default_tolerance, kernel_tolerance, solve_kernel
from thalweg.solvers.kernel.small_pairs import solve_small_pairs
from thalweg.solvers.solution import Solution

_COSTLY_KERNEL = 150.0  # nanoseconds for an entry, above which a table pays even if only a part is needed


class Solved(NamedTuple):
    a: Array  # (the subproblem's rows, its outputs)
    solution: Solution


def _solve_all(solve: Callable[[Subproblem], Solved], parts: Sequence[Subproblem]) -> list[Solved]:
    """Pairs run side by side. Problems on all rows take turns, as each may need the whole memory budget."""

    def scaled(part: Subproblem) -> Solved:
        a, solution = solve(part)
        return Solved(a, solution.scaled(part.share))

    return list(map(scaled, parts)) if isinstance(parts[0].rows, slice) else each(scaled, parts)


def tabulated(points: Points, budget: float) -> tuple[Points, float]:
    """The points behind their whole Gram matrix, if that pays and fits; and the bytes that are left."""
    size = 8 * len(points) ** 2
    if (points.slow_start or points.cost > _COSTLY_KERNEL) and size <= budget and points.features() is None:
        return Tabulated.square(points.gram(points)), budget - size
    return points, budget


def solve_on_kernel(points: Points, parts: Sequence[Subproblem], options: FitOptions) -> list[Solved]:
    """Each part as a `KernelProblem`. Those on all rows share their kernel values and factors."""
    shared, (tol, polish) = KernelWarmStart(), options.accuracy(len(points))

    def solve(part: Subproblem) -> Solved:
        whole, loss, weights = isinstance(part.rows, slice), part.targets.loss, part.targets.weights
        y, levels = part.targets.levelled(options.fit_intercept)
        problem = KernelProblem(
            points if whole else points.take(part.rows),
            y,
            (weights / weights.sum())[:, None],
            loss,
            part.alpha,
            options.fit_intercept,
            options.budget,
            Origin(targets=levels),
            warm=shared if whole else KernelWarmStart(),
            peers=1 if whole else len(parts),
        )
        solution = solve_kernel(problem, tol, polish, options.watch)
        if not np.isfinite(solution.objective):
            raise ValueError(f"The {loss!r} loss overflows on this data. Rescale y, or choose another loss.")
        return Solved(solution.w[:-1], solution._replace(w=problem.origin.outward(solution.w)))

    return _solve_all(solve, parts)


def _solve_on_features(X: Matrix, parts: Sequence[Subproblem], options: FitOptions) -> list[Solved]:
    """Each part as a linear model. Solutions hold its coefficients, which `a` gives to fewer digits."""

    def solve(part: Subproblem) -> Solved:
        own = X if isinstance(part.rows, slice) else X.rows(part.rows)
        training, tol = Training(own, part.targets, options.fit_intercept), options.tol
        if options.tol_only_tightens and tol is not None:
            problem = training.problems[0]
            tol = None if is_small(problem) or tol >= default_tolerance(problem) else max(tol, SURE_GAP)
        penalties = [Regularizer(part.alpha)] * part.targets.y.shape[1]
        _, (solution,) = training.solve(penalties, None, tol, options.watch)
        if not part.alpha:
            return Solved(_least_expansion(own, solution.w[:-1]), solution)
        C = training.targets.weights[:, None] / part.alpha
        return Solved(-C * gather(solution.dual()), solution)

    return _solve_all(solve, parts)


def _least_expansion(X: Matrix, w: Array) -> Array:
    """The shortest a with Xᵀa = w. With no penalty, the slopes do not determine one."""
    transposed = LinearOperator(
        X.shape[::-1], lambda a: X.transposed_times(a[:, None]), lambda v: X.times(v[:, None]), dtype=float
    )
    return np.column_stack([lsqr(transposed, column, atol=0, btol=0, conlim=0)[0] for column in w.T])


def _small_pairs(task: KernelTask, X: Any) -> tuple[Array, list[Solution | None]]:
    """The coefficients, and a solution for each pair of classes that could be settled without the driver."""
    points, targets, options, alpha, codes = (
        task.points,
        task.targets,
        task.options,
        float(task.alpha),
        task.pair_codes,
    )
    assert codes is not None
    assert isinstance(targets.loss, Hinge)
    usual = kernel_tolerance(targets.loss) / (1 if X is None else 10)  # with features, as for linear models
    tol, polish = options.tolerance(len(points), usual), options.accuracy(len(points))[1]
    C = targets.weights / targets.weights.sum() / alpha
    found = solve_small_pairs(points, codes, C, float(targets.loss.margin), tol, polish, options.budget)

    w = np.zeros((len(found.gaps), 1 if X is None else X.shape[1] + 1, 1))
    w[:, -1, 0] = found.intercepts
    for k, outputs in enumerate([] if X is None else pairs_of_class(codes.max() + 1)):
        rows = np.flatnonzero(codes == k)
        w[outputs, :-1, 0] += found.coefficients[:, rows] @ X[rows]
    seconds = time.perf_counter() - options.watch.began

    def solution(w: Array, objective: float, gap: float) -> Solution | None:
        history = [(seconds, objective, gap)]
        settled = Solution(w, objective, gap, objective, True, None, history, routes=("small_pairs",))
        return settled if gap < np.inf else None

    objectives, gaps = (alpha * found.objectives).tolist(), (alpha * found.gaps).tolist()
    return found.coefficients, list(map(solution, w, objectives, gaps))


def fit_exact(task: KernelTask, X: Any, small_pairs: bool) -> Machines:
    """Every row may have a coefficient. `X` holds the kernel's features, if they are to be used."""
    points, targets, alpha, codes, _, options = task

    def solve(parts: Sequence[Subproblem]) -> list[Solved]:
        if X is None:
            return solve_on_kernel(points, parts, options)
        return _solve_on_features(as_matrix(X), parts, options)

    classes = 2 if codes is None else codes.max() + 1
    if small_pairs:
        coefficients, solutions = _small_pairs(task, X)
    else:
        coefficients, solutions = np.zeros((classes - 1, len(points))), [None] * math.comb(classes, 2)
    left = [k for k, solution in enumerate(solutions) if solution is None]
    if left and codes is None:
        solved = solve(split_outputs(targets, alpha))
        return Machines(np.hstack([own.a for own in solved]).T, [own.solution for own in solved])
    if left and codes is not None:
        split = OneVsOne(targets, alpha, codes)
        parts = [split.subproblem(split.pairs[k]) for k in left]
        for k, part, (a, solution) in zip(left, parts, solve(parts), strict=True):
            (i, j), solutions[k] = split.pairs[k], solution
            coefficients[np.where(codes[part.rows] == i, j - 1, i), part.rows] = a[:, 0]
    return Machines(coefficients, [solution for solution in solutions if solution])
