"""Kernel models restricted to the span of some centres, fitted as linear models on Nyström features."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from thalweg._runtime.arrays import EPSILON, TINY, Array
from thalweg._runtime.threads import each
from thalweg.estimators.kernel.task import FitOptions, KernelTask, Machines, OneVsOne
from thalweg.estimators.training import Targets, training_on
from thalweg.kernels.features.nystrom import Nystrom, NystromBasis
from thalweg.kernels.points import Points
from thalweg.matrices import Dense, Matrix
from thalweg.matrices.strips import Held, Strips
from thalweg.objectives import Problem
from thalweg.proofs.features import Basis, Lengths, expansion_rounding
from thalweg.regularizers import Regularizer
from thalweg.solvers.automatic import kernel_tolerance, worth_polishing
from thalweg.solvers.solution import Solution

_EVEN_SHARE = 0.25  # of the centres, dealt out equally among the classes
_ROUNDS = 4  # of drawing centres; within one, they may crowd into the same gap
_LEAST_POOL, _MOST_POOL = 4, 16  # candidates for each centre
_POOL_OPERATIONS = 5e10  # candidates × centres²: half a second
_FEW_OPERATIONS = 1e9  # rows × centres², up to which exact Hessians are as fast as sampled ones
_SLOW_KERNEL = 30.0  # nanoseconds for an entry, above which none is evaluated twice if memory allows
_HELD_BYTES = 12  # for a feature in float64 and its copy in float32
_SQUARE_BYTES = 20  # for each pair of centres, in the basis and the sampled Hessian
_SMALL_PAIR = 2**23  # features; pairs that copy more take turns, each on all threads
_SOLVER_SHARE = 0.9  # of tol; the rest is left for rounding in the expansion
_ALWAYS_ALLOWED = 2**28  # bytes for the centres' own Gram matrix, however small the budget


def _pool_size(count: int) -> int:
    return int(np.clip(_POOL_OPERATIONS / count**2, _LEAST_POOL * count, _MOST_POOL * count))


def _firsts(clocks: Array, count: int, labels: Array, classes: int) -> Array:
    """The rows that their classes are sure of."""
    order = np.lexsort((clocks, labels))
    places = np.arange(len(clocks)) - labels[order].searchsorted(labels[order])
    return order[places < max(1, int(_EVEN_SHARE * count / classes))]


def shortlist(clocks: Array, count: int, labels: Array, classes: int) -> Array:
    """Sorted indices of the rows here that may matter to `choose_centres`, whatever other rows there are."""
    earliest = np.argsort(clocks, kind="stable")[: _pool_size(count) + 1]
    return np.union1d(earliest, _firsts(clocks, count, labels, classes) if classes else earliest)


def choose_centres(
    points: Points,
    weights: Array,
    count: int,
    random_state: Any,
    classes: Array | None,
    draws: Array | None = None,
) -> Array:
    """Sorted indices of `count` rows, with some from every class.

    The first are drawn in proportion to weight, and later ones also to how badly those before span them.
    `draws` are the rows' exponential variates, if they have been taken from `random_state` already.
    """
    rows = np.flatnonzero(weights)
    if count >= len(rows):
        return rows
    random = check_random_state(0 if random_state is None else random_state)
    # The rows with the earliest exponential clocks are a weighted draw without replacement.
    weights = weights[rows] / weights.max()
    clocks = (random.exponential(size=len(rows)) if draws is None else draws) / weights
    if classes is not None:
        labels = np.unique(classes[rows], return_inverse=True)[1]
        clocks[_firsts(clocks, count, labels, labels.max() + 1)] = -1.0
    size = _pool_size(count)
    pool = np.argsort(clocks, kind="stable")[:size]
    # Each stands for its weight over its chance of being in the pool.
    stakes = weights[pool] / (-np.expm1(-weights[pool] * abs(clocks[pool[-1]])) if size < len(rows) else 1.0)
    pool, drawn = rows[pool], int(np.clip((clocks < 0).sum(), -(-count // _ROUNDS), count))
    while drawn < count:
        rest = points.take(pool[drawn:])
        squares = np.abs(rest.diagonal())
        features = Nystrom(rest, NystromBasis(points.take(pool[:drawn])))
        spanned = features.float32_within(0, finished=False).squared_lengths()
        needs = stakes[drawn:] * (np.maximum(squares - spanned, 0.0) + EPSILON * squares) + TINY
        order = np.argsort(np.log(random.exponential(size=len(needs))) - np.log(needs), kind="stable")
        pool[drawn:], stakes[drawn:] = pool[drawn:][order], stakes[drawn:][order]
        drawn += -(-count // _ROUNDS)
    return np.sort(pool[:count])


def _features(
    points: Points, basis: NystromBasis, centres: Array, memory: float, exactly: bool, often_sampled: bool
) -> Matrix:
    """The Nyström features: held if that pays and fits in `memory`, and else recomputed in each pass."""
    X = Nystrom(points, basis)
    n_samples, n_features = X.shape

    def marked(rows: Strips) -> Strips:
        rows.landmarks = centres
        return rows

    if _HELD_BYTES * n_samples * n_features <= memory:
        if n_samples * n_features**2 <= _FEW_OPERATIONS or exactly:
            return Dense(X.dense())
        if points.cost > _SLOW_KERNEL:
            return marked(Held(X.dense()))
    return marked(Nystrom(points, basis, cache(lambda: marked(X.float32_within(memory, often_sampled)))))


class CentreSpan(NamedTuple):
    """The functions that some centres span, as linear models."""

    features: Any  # as `training_on` takes them
    basis: Basis
    lengths: Lengths
    n_centres: int


def _solve(
    span: CentreSpan, targets: Targets, alphas: Array, options: FitOptions
) -> tuple[Array, list[Solution]]:
    """The coefficients of the features. The gaps allow for rounding in their expansion over the centres."""
    training = training_on(span.features, targets, options.fit_intercept)
    polish = options.tol is None and worth_polishing(training.problems[0])
    tol = options.tol or kernel_tolerance(targets.loss)
    penalties = [Regularizer(float(alpha)) for alpha in alphas]

    def rounding(problem: Problem, solution: Solution, alpha: float) -> float:
        return expansion_rounding(span.basis, span.lengths, problem, solution.w, solution.objective, alpha)

    def attempt(guess: Array | None, share: float) -> tuple[Array, list[Solution], list[float]]:
        w, solutions = training.solve(penalties, guess, None if polish else share * tol, options.watch)
        return w, solutions, list(map(rounding, training.problems, solutions, alphas))

    w, solutions, roundings = attempt(None, _SOLVER_SHARE)
    taken = np.nan_to_num(np.divide(roundings, [tol * solution.scale for solution in solutions])).max()
    if 1 - _SOLVER_SHARE < taken < 1:
        w, solutions, roundings = attempt(w, _SOLVER_SHARE * (1 - taken))
    return w, [solution.with_rounding(own, tol) for solution, own in zip(solutions, roundings, strict=True)]


def check_room(count: int, memory: float) -> None:
    """Refuse more centres than their own Gram matrix has room for."""
    if count > (most := math.isqrt(int(max(memory, _ALWAYS_ALLOWED) / 8))):
        raise ValueError(
            f"The Gram matrix of {count:,} centres does not fit in memory={memory:,.0f} bytes. "
            f"Set centers to at most {most:,}, or raise memory."
        )


def fit_restricted(task: KernelTask) -> Machines:
    """A Nyström model (Williams and Seeger, 2001): only the task's centres have coefficients.

    A centre within rounding of the others' span gets 0, and the proof concerns the span of the rest.
    """
    points, targets, alpha, codes, centres, options = task
    assert centres is not None
    check_room(len(centres), options.budget)
    basis = NystromBasis(points.take(centres))
    largest = 0 if codes is None else int(np.sort(np.bincount(codes))[-2:].sum())  # rows that a pair copies
    memory = max(options.budget - _SQUARE_BYTES * len(basis.kept) ** 2, 0.0) / (1 + largest / len(points))
    exactly = not np.all(alpha)  # only exact Hessians give a proof there
    often_sampled = targets.y.shape[1] > 1 and not targets.loss.quadratic
    X = _features(points, basis, centres[basis.kept], memory, exactly, often_sampled)
    span = CentreSpan(X, basis, Lengths.of(points, targets.weights), len(centres))
    return fit_span(span, targets, alpha, codes, options, side_by_side=largest * X.shape[1] <= _SMALL_PAIR)


def _solve_pairs(
    span: CentreSpan, split: OneVsOne, options: FitOptions, side_by_side: bool
) -> tuple[Array, list[Solution]]:
    select = span.features.row_selector()

    def solve(pair: tuple[int, int]) -> tuple[Array, Solution]:
        rows, targets, alpha, share = split.subproblem(pair)
        own_span = span._replace(features=select(rows), lengths=span.lengths.of_share(share))
        w, (solution,) = _solve(own_span, targets, np.array([alpha]), options)
        return w, solution.scaled(share)

    solved = each(solve, split.pairs) if side_by_side else list(map(solve, split.pairs))
    return np.hstack([w for w, _ in solved]), [solution for _, solution in solved]


def fit_span(
    span: CentreSpan,
    targets: Targets,
    alpha: Array,
    codes: Array | None,
    options: FitOptions,
    side_by_side: bool = False,
) -> Machines:
    """The centres' coefficients. With `codes`, each row's class, the fit is one-vs-one."""
    if codes is None:
        w, solutions = _solve(span, targets, np.broadcast_to(alpha, targets.y.shape[1]), options)
    else:
        w, solutions = _solve_pairs(span, OneVsOne(targets, alpha, codes), options, side_by_side)
    expansion = np.zeros((span.n_centres, w.shape[1]))
    expansion[span.basis.kept] = span.basis.expand(w[:-1])
    return Machines(expansion.T, solutions)
