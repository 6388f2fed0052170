"""Squared loss on wide rows: conjugate residuals on the dual, whose vectors are only as long as a column.

With w = Σ s a x, the optimum solves (X Xᵀ s + ridge) a + intercept = y and Σ s a = 0. The duality gap is half
the square of what these equations leave over, which is what the method drives down. Without a penalty it is
LSQR, and finds the coefficients of least norm.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from thalweg._runtime.arrays import TINY, Array, to_host
from thalweg.linalg.factors import cholesky
from thalweg.objectives import Problem
from thalweg.objectives.rows import Block, gather
from thalweg.solvers.driver import Progress
from thalweg.solvers.dual.pace import too_slow
from thalweg.solvers.goals import Goal
from thalweg.solvers.newton.truncated import UNPROVEN_MARGIN

Operator = Callable[[Array], Array]

_REPORT_EVERY = 16  # steps; the coefficients for a report cost half a step
_SLOW_START = 32  # steps that may go to the largest eigenvalues, and say little about the rate
_MEMORY_SHARE, _MOST_KEPT = 0.05, 48  # old directions may take this share of a product's time, and be so many
_REFINED = 1e-13  # of the objective: a gap at which the coefficients have about seven digits
_DRIFT = 1e-2  # of the goal: if the proof still fails there, the recurrence has lost touch with the residuals


def _products(block: Block, coefficients: Array) -> tuple[Array, tuple[()]]:
    return block.X.times(coefficients), ()


def _rough_inverse(problem: Problem, ridge: float, factored: bool) -> Operator:
    """Of X Xᵀ s + ridge: from a factor of float32 products, which are twice as fast, or the diagonal."""
    rows = problem.rows.local
    if not ridge:  # scaled rows would then be another problem
        return np.copy
    if factored:
        matrix = rows.X.outer_products(rows.moments[0] * problem.fit_intercept, np.float32)
        matrix += problem.fit_intercept * matrix.trace() / matrix.size  # where centring left no curvature
        matrix.ravel()[:: rows.n_samples + 1] += ridge / rows.weights[:, 0]
        if np.isfinite(matrix.trace()):
            factor = cholesky(matrix, jitter=1e-8)
            return lambda v: factor.solve(v) / rows.weights
    return partial(np.multiply, 1 / (rows.weights * gather(rows.squared_lengths)[:, None] + ridge))


def _steps(
    times: Operator, inverse: Operator, problem: Problem, guess: Array | None
) -> Iterator[tuple[Array, Array, Array]]:
    """Ever better a, with the intercepts and what is left over. Each output takes its own steps."""
    rows, xp = problem.rows.local, problem.rows.local.X.xp
    shares, spread = rows.weights[:, 0], inverse(xp.ones((rows.n_samples, 1)))
    spread *= problem.fit_intercept / (shares @ spread)

    def precondition(v: Array) -> Array:
        v = inverse(v)
        return v - spread * (shares @ v)

    memory = int(np.clip(_MEMORY_SHARE * rows.X.product_cost() / rows.n_samples, 1, _MOST_KEPT))
    old = xp.zeros((2, rows.n_outputs, memory, rows.n_samples))  # directions, and their images of unit length
    a, intercept, left, kept = xp.zeros(rows.y.shape), xp.zeros(rows.n_outputs), rows.y, 0
    while True:
        level = shares @ left * problem.fit_intercept
        intercept, left = intercept + level, left - level
        yield a, intercept, left
        search = precondition(left) if guess is None else guess
        image = times(search)
        # In exact arithmetic the last direction would do. The first ones keep large eigenvalues away.
        overlaps = (rows.weights * precondition(image)).T[:, None] @ old[1, :, :kept].swapaxes(1, 2)
        repeated = (overlaps @ old[:, :, :kept])[:, :, 0]
        search, image = search - repeated[0].T, image - repeated[1].T
        scaled = precondition(image)
        size = np.abs(shares @ (image * scaled)) + TINY
        length = shares @ (left * scaled) / size
        a, left = a + length * search, left - length * image
        if guess is None:
            kept = min(kept + 1, memory)
            old[0, :, kept - 1], old[1, :, kept - 1] = (search / np.sqrt(size)).T, (image / np.sqrt(size)).T
        guess = None


def dual_residuals(
    problem: Problem, w: Array, goal: Goal, budget: float, factored: bool = False
) -> Iterator[Progress]:
    """Hands over once it seems to need over `budget` steps."""
    rows, curvature = problem.rows.local, problem.loss.constant_curvature
    ridge, shares = problem.regularizer.l2 / curvature, rows.weights[:, 0]

    def lift(a: Array) -> Array:
        return rows.gradient(rows.scatter(a))

    def scores(coefficients: Array) -> Array:
        return gather(rows.derive(_products, coefficients=coefficients))

    def half_mean(products: Array) -> float:
        return 0.5 * curvature * float((shares @ products).sum())

    guess, gaps = None, [np.inf]
    if ridge and w[:-1].any() and not factored:  # at the optimum, a is a multiple of the residuals
        guess = rows.y - scores(w[:-1])
        guess -= shares @ guess * problem.fit_intercept
    inverse = _rough_inverse(problem, ridge, factored)
    steps = _steps(lambda a: scores(lift(a)) + ridge * a, inverse, problem, guess)
    for count, (a, intercept, left) in enumerate(itertools.islice(steps, 1, None), 1):
        residuals, gap = left + ridge * a, half_mean(left * left)
        objective = half_mean(residuals * residuals + ridge * a * (rows.y - residuals))
        if not np.isfinite(objective):
            return
        # Without a penalty only a perfect fit has a proof, and others are judged by how little they gain.
        error, wanted = gap if ridge else count * abs(gaps[-1] - gap), goal(objective)
        if problem.refine and ridge:
            wanted = min(wanted, _REFINED * objective)
        gaps.append(gap)
        due, spent = count % _REPORT_EVERY == 0, error <= (_DRIFT if ridge else UNPROVEN_MARGIN) * wanted
        if due and count >= min(budget, _SLOW_START):
            spent |= too_slow(gaps, wanted, budget) if ridge else count >= budget
        if due or spent or gap <= wanted:
            slopes = partial(rows.scatter, -curvature * ridge * a)
            problem.warm.w = w = np.vstack([lift(a), to_host(intercept)])
            yield Progress(w, objective, gap, slopes, error, ready=gap <= wanted)
        if spent:
            return
