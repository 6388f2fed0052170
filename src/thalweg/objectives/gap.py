"""The duality gap: a proof of how far a point is from the optimum, at most.

With slopes θ in the conjugate's domain that sum to 0, and u = −Σ s θ x, the gap is

    Σ s [loss(z) + loss*(θ) − θ z]  +  [R(w) + R*(u) − u·w].

Every bracket is ≥ 0 and is 0 at the optimum, so nothing large cancels, and an error in z or u enters only
multiplied by the distance from the optimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.losses import Loss
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, State

TERM_ERROR = 4 * EPSILON  # relative error of one bracket's terms
SUM_ERROR = 32 * EPSILON  # of a sum over rows, relative to the product of its factors' norms
_CONTRADICTION = 1e-8  # of a bracket's terms: millions of times their rounding


class Bound(NamedTuple):
    w: Array
    objective: float
    gap: float
    repaired: bool  # False if the gap rests on θ = 0 alone, which is valid but seldom small
    dual: Callable[[], State]  # the slopes that were tried, before any scaling
    final: bool = False  # the gap is tiny, and mostly the allowance for rounding: no route would do better


class _Pair(NamedTuple):
    scores: Array
    values: Array
    slopes: Array
    dual: Array


def _confined(
    block: Block, dual: Array | None, loss: Loss, w: Array, fit_intercept: bool
) -> tuple[tuple[Array | None, Array], tuple[Array]]:
    scores = block.scores(w) if dual is None else None
    dual = loss.project_slopes(block.y, loss.expand(block.y, scores)[1] if dual is None else dual)
    return (scores, dual), (loss.imbalance(block.y, dual, block.weights) if fit_intercept else np.zeros(0),)


def _paired(
    block: Block, guess: tuple[Array | None, Array], loss: Loss, w: Array, imbalance: Array
) -> tuple[_Pair, tuple[Array, ...]]:
    scores, dual = guess
    dual = loss.balance(block.y, dual, block.X.here(imbalance)) if len(imbalance) else dual
    scores, pull = block.products(w, dual) if scores is None else (scores, block.gradient(dual)[0])
    values, slopes, curvature = loss.expand(block.y, scores)
    means = (block.mean(part) for part in (values, slopes * slopes, curvature, dual * dual))
    return _Pair(scores, values, slopes, dual), (*means, pull)


def loss_slack(block: Block, loss: Loss, scores: Array, values: Array, dual: Array) -> tuple[Array, Array]:
    """Each row's bracket, and the size of its terms."""
    conjugates, products = loss.conjugate(block.y, dual), dual * scores
    if loss.coupled:
        products = products.sum(axis=1, keepdims=True)
    return values + conjugates - products, np.abs(values) + np.abs(conjugates) + np.abs(products)


def _brackets(block: Block, pair: _Pair, loss: Loss, shrink: float) -> tuple[None, tuple[Array, ...]]:
    dual = shrink * pair.dual
    slack, size = loss_slack(block, loss, pair.scores, pair.values, dual)
    parts = slack, np.minimum(slack, 0.0), size, (pair.slopes - dual) ** 2
    return None, tuple(map(block.mean, parts))


def checked_bracket(bracket: Array, size: Array, owner: object) -> Array:
    """A bracket, or 0 if rounding in terms of this size took it below that.

    By the Fenchel-Young inequality none is negative. One that is shows a wrong formula, and proves nothing.
    """
    if np.any(bracket < -_CONTRADICTION * size):
        raise ValueError(
            f"The formulas of {owner!r} contradict each other on this data: its conjugate is understated."
        )
    return np.maximum(bracket, 0.0)


def penalty_bracket(
    problem: Problem, w: Array, pull: Array, dual_size: float, objective: float
) -> tuple[float, float, float]:
    """The last bracket for u = −pull; the factor on θ that makes it finite; a score's rounding error."""
    rows, regularizer, coefficients = problem.rows, problem.regularizer, w[:-1]
    if regularizer.smooth and regularizer.uniform and regularizer.l2:
        length = np.sqrt(rows.mean_square)
        error, score_size = SUM_ERROR * dual_size * length, length * np.linalg.norm(coefficients)
        if max(error**2 / regularizer.l2, (EPSILON * score_size) ** 2) <= EPSILON * abs(objective):
            # Rounding is too small to matter, so one bound for all columns will do.
            slack = (np.linalg.norm(regularizer.l2 * coefficients + pull) + error) ** 2 / (2 * regularizer.l2)
            return slack, 1.0, EPSILON * (score_size + np.linalg.norm(w[-1]))

    # u is known only to rounding, so take the value nearest to the optimality condition. That value is exact
    # for rows that differ from ours by rounding, and the proof pays for the change in their scores.
    norms, sizes = np.sqrt(rows.moments[1]), np.abs(coefficients)
    u, shrink, conjugate = regularizer.dual_point(
        coefficients, -pull, (SUM_ERROR * dual_size * norms)[:, None]
    )
    moved = np.vdot(np.abs(u + pull), sizes) / (dual_size or 1.0)
    terms = np.array([regularizer.value(coefficients), conjugate, -shrink * np.vdot(u, coefficients)])
    size = np.abs(terms[:2]).sum() + np.vdot(np.abs(u), sizes)
    slack = checked_bracket(terms.sum(), size, regularizer) + TERM_ERROR * np.abs(terms).sum()
    return slack, shrink, float(EPSILON * np.linalg.norm(norms @ sizes + np.abs(w[-1])) + moved)


def certify(problem: Problem, w: Array, dual: State | None = None) -> Bound:
    """Bound the error of `w`, as the user will get it, from any guess at the optimal slopes."""
    rows, loss, regularizer, baseline = problem.rows, problem.loss, problem.regularizer, problem.baseline
    w = problem.origin.inward(problem.origin.outward(w))
    guess, (imbalance,) = rows.run(_confined, dual, loss=loss, w=w, fit_intercept=problem.fit_intercept)
    message = {"loss": loss, "w": w, "imbalance": imbalance}
    if rows.round_cost:  # slopes that need no scaling save a round
        rows.schedule(_brackets, rows.derive(_paired, guess, **message), loss=loss, shrink=1.0)
    pairs, (mean_loss, slope_square, curvature, dual_square, pull) = rows.run(_paired, guess, **message)
    duals = rows.field(pairs, "dual")
    penalty = regularizer.value(w[:-1])
    objective = float(mean_loss + penalty)
    if not (np.isfinite(objective) and regularizer.contains(w[:-1])):
        return Bound(w, np.inf, np.inf, False, lambda: duals)

    penalty_slack, shrink, score_error = penalty_bracket(problem, w, pull, np.sqrt(dual_square), objective)
    slack, negative, size, mismatch = rows.total(_brackets, pairs, loss=loss, shrink=shrink)
    checked_bracket(negative, size + abs(baseline.excess), loss)

    def allowance(size: float, mismatch_square: float) -> float:
        size += 0.0 if loss.attains_minimum else baseline.excess  # probabilities near 1 err absolutely
        return TERM_ERROR * size + score_error * (np.sqrt(mismatch_square) + 0.5 * curvature * score_error)

    gap = slack - negative + penalty_slack + allowance(size + penalty, mismatch)
    plain = max(objective - baseline.saturated - regularizer.least_value(pull.shape), 0.0)
    plain += allowance(abs(objective) + abs(baseline.saturated), slope_square)
    repaired = bool(shrink > 0 and gap < plain)
    # Far from the optimum, rounding enters in proportion.
    gap = float(gap if repaired else plain) * (1 + 1e-12)
    return Bound(w, objective, gap, repaired, lambda: duals)
