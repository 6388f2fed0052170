"""Kernel models restricted to the span of some centres, fitted as linear models on Nyström features."""

import math
from functools import cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from thalweg._runtime.arrays import EPSILON, TINY, Array
from thalweg._runtime.threads import each
from thalweg.estimators.training import Targets, training_on
from thalweg.kernels.features.monomials import MonomialBasis
from thalweg.kernels.features.nystrom import Nystrom, NystromBasis
from thalweg.kernels.points import Points
from thalweg.losses import Loss
from thalweg.matrices import Dense, Matrix
from thalweg.matrices.strips import Held, Strips
from thalweg.objectives import Problem
from thalweg.objectives.rows import Block
from thalweg.regularizers import Regularizer
from thalweg.solvers.automatic import worth_polishing
from thalweg.solvers.driver import Shortfall, Solution, Watch
from thalweg.solvers.kernel.routes import default_tolerance

_EVEN_SHARE = 0.25  # of the centres, dealt out equally among the classes
_ROUNDS = 4  # of drawing centres; within one, they may crowd into the same gap
_LEAST_POOL, _MOST_POOL = 4, 16  # candidates for each centre
_POOL_OPERATIONS = 5e10  # candidates × centres²: half a second
_FEW_OPERATIONS = 1e9  # rows × centres², up to which exact Hessians are as fast as sampled ones
_SLOW_KERNEL = 30.0  # nanoseconds for an entry, above which none is evaluated twice if memory allows
_HELD_BYTES = 12  # for a feature in float64 and its twin in float32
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
    points: Points, weights: Array, count: int, random_state: Any, classes: Array | None, draws: Array = None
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
        spanned = (
            Nystrom(rest, NystromBasis(points.take(pool[:drawn])))
            .float32_within(0, finished=False)
            .squared_lengths()
        )
        needs = stakes[drawn:] * (np.maximum(squares - spanned, 0.0) + EPSILON * squares) + TINY
        order = np.argsort(np.log(random.exponential(size=len(needs))) - np.log(needs), kind="stable")
        pool[drawn:], stakes[drawn:] = pool[drawn:][order], stakes[drawn:][order]
        drawn += -(-count // _ROUNDS)
    return np.sort(pool[:count])


def _features(
    points: Points, basis: NystromBasis, centres: Array, memory: float, exactly: bool, often_sampled: bool
) -> Matrix:
    X = Nystrom(points, basis)
    height, width = X.shape

    def marked(rows: Strips) -> Strips:
        rows.landmarks = centres
        return rows

    if _HELD_BYTES * height * width <= memory:
        if height * width**2 <= _FEW_OPERATIONS or exactly:
            return Dense(X.dense())
        if points.cost > _SLOW_KERNEL:
            return marked(Held(X.dense()))
    return marked(Nystrom(points, basis, cache(lambda: marked(X.float32_within(memory, often_sampled)))))


class Lengths(NamedTuple):
    """Upper bounds on the rows' √k(x, x), with which the rounding in their scores grows."""

    root_mean_square: float  # by weight
    longest: float

    @classmethod
    def of(cls, points: Points, weights: Array) -> "Lengths":
        squares = np.abs(points.diagonal())
        return cls(np.sqrt(np.average(squares, weights=weights)), np.sqrt(squares.max()))


def _steepest(block: Block, loss: Loss, w: Array, errors: Array) -> tuple[None, tuple[Array]]:
    """The mean square of the largest slope within `errors` of each score. Slopes rise with the scores."""
    scores, errors = block.scores(w), block.X.here(errors)
    slopes = np.maximum(*(np.abs(loss.slope(block.y, scores + side * errors)) for side in (-1, 1)))
    return None, (block.mean(slopes**2),)


def _rounding(
    basis: NystromBasis | MonomialBasis, lengths: Lengths, problem: Problem, solution: Solution, alpha: float
) -> float:
    """A bound on how far the objective of the expansion is from that of its features."""
    loss, (errors, norm_error) = problem.loss, basis.rounding(solution.w[:-1])
    score_error = lengths.root_mean_square * np.linalg.norm(errors)
    if loss.quadratic:  # the objective bounds the slopes, which saves a pass
        curvature = np.max(loss.expand(np.ones((1, 1)), np.zeros((1, 1)))[2])
        excess = abs(solution.objective - problem.baseline.saturated)
        slope = np.sqrt(2 * curvature * excess) + curvature * score_error
    else:
        w = problem.origin.inward(solution.w)
        slope = np.sqrt(problem.rows.total(_steepest, loss=loss, w=w, errors=lengths.longest * errors)[0])
    return float(slope * score_error + 0.5 * alpha * norm_error)


def _solve(
    X: Any,
    targets: Targets,
    alphas: Array,
    basis: NystromBasis | MonomialBasis,
    lengths: Lengths,
    intercept: bool,
    tol: float | None,
    watch: Watch,
) -> tuple[Array, list[Solution]]:
    training = training_on(X, targets, intercept)
    polish = tol is None and worth_polishing(training.problems[0])
    tol = tol or default_tolerance(targets.loss)
    penalties = [Regularizer(float(alpha)) for alpha in alphas]

    def attempt(guess: Array | None, share: float) -> tuple[Array, list[Solution], list[float]]:
        w, solutions = training.solve(penalties, guess, None if polish else share * tol, watch)
        rounding = partial(_rounding, basis, lengths)
        return w, solutions, list(map(rounding, training.problems, solutions, alphas))

    w, solutions, roundings = attempt(None, _SOLVER_SHARE)
    taken = np.nan_to_num(np.divide(roundings, [tol * solution.scale for solution in solutions])).max()
    if 1 - _SOLVER_SHARE < taken < 1:
        w, solutions, roundings = attempt(w, _SOLVER_SHARE * (1 - taken))
    for k, solution in enumerate(solutions):
        gap = solution.gap + roundings[k]
        swamped = solution.gap <= tol * solution.scale < gap
        shortfall = solution.shortfall or (Shortfall.ROUNDING if swamped else None)
        history = [*solution.history[:-1], (*solution.history[-1][:2], gap)]
        solutions[k] = solution._replace(gap=gap, shortfall=shortfall, history=history)
    return w, solutions


def check_room(count: int, memory: float) -> None:
    if count > (most := math.isqrt(int(max(memory, _ALWAYS_ALLOWED) / 8))):
        raise ValueError(
            f"The Gram matrix of {count:,} centres does not fit in memory={memory:,.0f} bytes. "
            f"Set centers to at most {most:,}, or raise memory."
        )


def fit_restricted(
    points: Points,
    centres: Array,
    targets: Targets,
    alpha: Array,
    fit_intercept: bool,
    tol: float | None,
    memory: float,
    watch: Watch,
    pairs: Array | None = None,
) -> tuple[Array, list[Solution]]:
    """The coefficients of the rows in `centres`, then the intercepts. With classes in `pairs`, one-vs-one.

    A centre within rounding of the others' span gets 0, and the proof concerns the span of the rest.
    """
    check_room(len(centres), memory)
    basis, outputs = NystromBasis(points.take(centres)), targets.y.shape[1]
    largest = 0 if pairs is None else int(np.sort(np.bincount(pairs))[-2:].sum())  # rows that a pair copies
    memory = max(memory - _SQUARE_BYTES * len(basis.kept) ** 2, 0.0) / (1 + largest / len(points))
    exactly = not np.all(alpha)  # only exact Hessians give a proof there
    X = _features(
        points, basis, centres[basis.kept], memory, exactly, outputs > 1 and not targets.loss.quadratic
    )
    side_by_side = largest * X.shape[1] <= _SMALL_PAIR
    lengths = Lengths.of(points, targets.weights)
    return fit_features(
        X, basis, lengths, len(centres), targets, alpha, fit_intercept, tol, watch, pairs, side_by_side
    )


def fit_features(
    X: Any,
    basis: NystromBasis | MonomialBasis,
    lengths: Lengths,
    count: int,
    targets: Targets,
    alpha: Array,
    fit_intercept: bool,
    tol: float | None,
    watch: Watch,
    pairs: Array | None,
    side_by_side: bool = False,
) -> tuple[Array, list[Solution]]:
    """As `fit_restricted`, on the features (as `training_on` takes them) of a basis from `count` centres."""
    loss, y, weights, together = targets.loss, targets.y, targets.weights, targets.together
    duels = [] if pairs is None else list(combinations(range(int(pairs.max()) + 1), 2))
    alphas = np.broadcast_to(alpha, len(duels) or y.shape[1])

    def solve_pair(k: int) -> tuple[Array, Solution]:
        assert pairs is not None
        rows = np.flatnonzero(np.isin(pairs, duels[k]))
        own, share = select(rows), weights[rows].sum() / weights.sum()
        duel = Targets(loss, np.where(pairs[rows, None] == duels[k][0], 1.0, -1.0), weights[rows], together)
        bounds = Lengths(min(lengths.root_mean_square / np.sqrt(share), lengths.longest), lengths.longest)
        w, (solution,) = _solve(
            own, duel, alphas[k : k + 1] / share, basis, bounds, fit_intercept, tol, watch
        )
        return w, solution.scaled(share)

    if duels:
        select = X.row_selector()
        run: Any = each if side_by_side else map
        columns, found = zip(*run(solve_pair, range(len(duels))), strict=True)
        w, solutions = np.hstack(columns), list(found)
    else:
        w, solutions = _solve(X, targets, alphas, basis, lengths, fit_intercept, tol, watch)
    expansion = np.zeros((count + 1, w.shape[1]))
    expansion[basis.kept], expansion[-1] = basis.expand(w[:-1]), w[-1]
    return expansion, solutions
