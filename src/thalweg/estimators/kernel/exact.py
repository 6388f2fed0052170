"""An exact kernel fit as separate problems: one for each output, or for each pair of classes."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each
from thalweg.estimators.kernel.pairs import pairs_of_class
from thalweg.estimators.training import Targets, Training
from thalweg.kernels.points import Points, Tabulated
from thalweg.losses import Hinge
from thalweg.matrices import Matrix, as_matrix
from thalweg.objectives import Origin
from thalweg.objectives.hessians import is_small
from thalweg.objectives.kernel import KernelProblem
from thalweg.objectives.rows import gather
from thalweg.regularizers import Regularizer
from thalweg.solvers.automatic import default_tolerance
from thalweg.solvers.driver import Solution, Watch
from thalweg.solvers.kernel.few_rows import through_gram
from thalweg.solvers.kernel.routes import KINK_TOL, solve_kernel
from thalweg.solvers.kernel.small_pairs import solve_small_pairs

_DEAR = 150.0  # nanoseconds for an entry, above which a table pays even if solvers need only a part of it
_SMALL = 300  # rows up to which finishing to rounding is not noticed
_SURE_GAP = 1e-7  # the allowance for rounding seldom keeps a proof from this


class Aim(NamedTuple):
    fit_intercept: bool
    tol: float | None
    wish: bool  # then `tol` only tightens the default, and a tiny one means "as far as it goes"
    budget: float  # bytes for kernel values
    watch: Watch

    def accuracy(self, rows: int) -> tuple[float | None, bool]:
        """The tolerance, and whether to go on to rounding."""
        if self.wish and self.tol is not None and self.tol < _SURE_GAP:
            return _SURE_GAP, True
        return self.tol, (self.tol is None or self.wish) and rows <= _SMALL

    def tolerance(self, rows: int, default: float) -> float:
        """The relative gap that counts as converged."""
        tol = self.accuracy(rows)[0] or default
        return min(tol, default) if self.wish else tol


class Part(NamedTuple):
    rows: Array | slice
    targets: Targets  # of those rows, for one problem
    alpha: float
    share: float  # of all weight


class Fit(NamedTuple):
    rows: Array | slice
    a: Array  # (rows, outputs)
    solution: Solution


def split(targets: Targets, alpha: Array) -> list[Part]:
    alphas = np.broadcast_to(alpha, targets.y.shape[1])
    targets = targets._replace(together=targets.together and (alphas == alphas[0]).all())
    return [
        Part(slice(None), targets._replace(y=targets.of_part(targets.y, part)), alphas[part][0], 1.0)
        for part in targets.parts
    ]


def _split_pairs(targets: Targets, alpha: Array, codes: Array, pairs: list[tuple[int, int]]) -> list[Part]:
    members, total = [np.flatnonzero(codes == k) for k in range(codes.max() + 1)], targets.weights.sum()
    parts = []
    for first, second in ((members[i], members[j]) for i, j in pairs):
        rows = np.concatenate([first, second])
        y, weights = np.repeat([1.0, -1.0], [len(first), len(second)])[:, None], targets.weights[rows]
        share = weights.sum() / total
        parts.append(Part(rows, Targets(targets.loss, y, weights, False), alpha / share, share))
    return parts


def _run(work: Callable[[Part], Fit], parts: Sequence[Part]) -> list[Fit]:
    """Pairs run side by side. Problems on all rows take turns, as each may need the whole memory budget."""
    fits = [work(part) for part in parts] if isinstance(parts[0].rows, slice) else each(work, parts)
    return [fit._replace(solution=fit.solution.scaled(p.share)) for fit, p in zip(fits, parts, strict=True)]


def tabulated(points: Points, budget: float) -> tuple[Points, float]:
    """The points behind their whole Gram matrix, if that pays and fits; and the bytes that are left."""
    size = 8 * len(points) ** 2
    if (points.slow_start or points.cost > _DEAR) and size <= budget and points.features() is None:
        return Tabulated.square(points.gram(points)), budget - size
    return points, budget


def fit_kernel(points: Points, parts: Sequence[Part], aim: Aim) -> list[Fit]:
    shared: dict[str, Any] = {}
    fit_intercept, _, _, budget, watch = aim
    tol, polish = aim.accuracy(len(points))

    def work(part: Part) -> Fit:
        own, memory = (points, shared) if isinstance(part.rows, slice) else (points.take(part.rows), {})
        loss, weights = part.targets.loss, part.targets.weights
        y, levels = part.targets.levelled(fit_intercept)
        shares, origin = (weights / weights.sum())[:, None], Origin(targets=levels)
        peers = 1 if own is points else len(parts)
        problem = KernelProblem(
            own, y, shares, loss, part.alpha, fit_intercept, budget, origin, memory, peers
        )
        solution = solve_kernel(problem, tol, polish, watch)
        if not np.isfinite(solution.objective):
            raise ValueError(f"The {loss!r} loss overflows on this data. Rescale y, or choose another loss.")
        return Fit(part.rows, solution.w[:-1], solution._replace(w=origin.outward(solution.w)))

    return _run(work, parts)


def _fit_linear(X: Matrix, parts: Sequence[Part], aim: Aim) -> list[Fit]:
    """The solutions hold the features' coefficients. Rebuilt from `a`, those would lose digits."""
    fit_intercept, tol, wish, _, watch = aim

    def work(part: Part) -> Fit:
        own_rows = X if isinstance(part.rows, slice) else X.rows(part.rows)
        training = Training(own_rows, part.targets, fit_intercept)
        training.first_routes = (through_gram,)
        penalties = [Regularizer(part.alpha)] * part.targets.y.shape[1]
        problem, own = training.problems[0], tol
        if wish and tol is not None:
            own = None if is_small(problem) or tol >= default_tolerance(problem) else max(tol, _SURE_GAP)
        _, (solution,) = training.solve(penalties, None, own, watch)
        if not part.alpha:
            return Fit(part.rows, _least_expansion(own_rows, solution.w[:-1]), solution)
        C = training.targets.weights[:, None] / part.alpha
        return Fit(part.rows, -C * gather(solution.dual()), solution)

    return _run(work, parts)


def _least_expansion(X: Matrix, w: Array) -> Array:
    """The shortest a with Xᵀa = w. With no penalty, the slopes do not determine one."""
    transposed = LinearOperator(
        X.shape[::-1], lambda a: X.transposed_times(a[:, None]), lambda v: X.times(v[:, None]), dtype=float
    )
    return np.column_stack([lsqr(transposed, column, atol=0, btol=0, conlim=0)[0] for column in w.T])


def _small_pairs(
    points: Points, X: Any, targets: Targets, alpha: float, codes: Array, aim: Aim
) -> tuple[Array, list[Solution | None]]:
    """The coefficients, and a solution for each pair of classes that could be settled without the driver."""
    classes, loss, weights = codes.max() + 1, targets.loss, targets.weights / targets.weights.sum()
    usual = KINK_TOL if X is None else KINK_TOL / 10  # as for linear models
    tol, polish = aim.tolerance(len(points), usual), aim.accuracy(len(points))[1]
    machines = None
    if type(loss) is Hinge and loss.margin and alpha and aim.fit_intercept and aim.watch.max_time is None:
        machines = solve_small_pairs(
            points, codes, weights / alpha, float(loss.margin), tol, polish, aim.budget
        )
    if machines is None:
        return np.zeros((classes - 1, len(codes))), [None] * (classes * (classes - 1) // 2)
    w = np.zeros((len(machines.gaps), 1 if X is None else X.shape[1] + 1, 1))
    w[:, -1, 0] = machines.intercepts
    for k, outputs in enumerate([] if X is None else pairs_of_class(classes)):
        rows = np.flatnonzero(codes == k)
        w[outputs, :-1, 0] += machines.coefficients[:, rows] @ X[rows]
    seconds = time.perf_counter() - aim.watch.began
    objectives, gaps = (alpha * machines.objectives).tolist(), (alpha * machines.gaps).tolist()
    return machines.coefficients, [
        Solution(own, value, gap, value, True, None, [(seconds, value, gap)]) if gap < np.inf else None
        for own, value, gap in zip(w, objectives, gaps, strict=True)
    ]


def fit(
    points: Points, X: Any, targets: Targets, alpha: Array, codes: Array | None, aim: Aim
) -> tuple[Array, list[Solution]]:
    """All rows' coefficients, as (outputs, rows), and the solutions. `X` holds the kernel's features, if any.

    With `codes`, each row's class, the fit is one-vs-one, in the layout that `Expansion` describes.
    """

    def run(parts: Sequence[Part]) -> list[Fit]:
        return fit_kernel(points, parts, aim) if X is None else _fit_linear(as_matrix(X), parts, aim)

    if codes is None:
        if type(targets.loss) is Hinge and targets.y.shape[1] == 1:
            sides = (targets.y[:, 0] < 0).astype(np.intp)
            coefficients, (solution,) = _small_pairs(points, X, targets, float(alpha), sides, aim)
            if solution:
                return coefficients, [solution]
        fits = run(split(targets, alpha))
        return np.hstack([fit.a for fit in fits]).T, [fit.solution for fit in fits]

    coefficients, settled = _small_pairs(points, X, targets, float(alpha), codes, aim)
    pairs = itertools.combinations(range(codes.max() + 1), 2)
    left = [pair for pair, solution in zip(pairs, settled, strict=True) if not solution]
    fits = run(_split_pairs(targets, alpha, codes, left)) if left else []
    for (i, j), (rows, a, _) in zip(left, fits, strict=True):
        coefficients[np.where(codes[rows] == i, j - 1, i), rows] = a[:, 0]
    others = iter(fits)
    return coefficients, [solution or next(others).solution for solution in settled]
