"""The duality gap of a linear model.

With slopes θ in the conjugate's domain that sum to 0, and u = −Σ s θ x, the gap is

    Σ s [loss(z) + loss*(θ) − θ z]  +  [R(w) + R*(u) − u·w].

These are the Fenchel-Young gaps of the loss and of the regularizer R.
"""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.losses import Loss
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import Block, State
from thalweg.proofs.fenchel_young import (
    GAP_ERROR,
    SUM_ERROR,
    TERM_ERROR,
    Bound,
    checked_gap,
    loss_rounding,
    row_gaps,
)


class _Pair(NamedTuple):
    scores: Array
    values: Array
    slopes: Array
    dual: Array


def _projected(
    block: Block, dual: Array | None, loss: Loss, w: Array, fit_intercept: bool
) -> tuple[tuple[Array | None, Array], tuple[Array]]:
    scores = None
    if dual is None:
        scores = block.scores(w)
        dual = loss.expand(block.y, scores)[1]
    dual = loss.project_slopes(block.y, dual)
    return (scores, dual), (loss.imbalance(block.y, dual, block.weights) if fit_intercept else np.zeros(0),)


def _paired(
    block: Block, guess: tuple[Array | None, Array], loss: Loss, w: Array, imbalance: Array
) -> tuple[_Pair, tuple[Array, ...]]:
    scores, dual = guess
    dual = loss.balance(block.y, dual, block.X.here(imbalance)) if len(imbalance) else dual
    scores, xt_theta = block.products(w, dual) if scores is None else (scores, block.gradient(dual)[0])
    values, slopes, curvature = loss.expand(block.y, scores)
    means = (block.mean(part) for part in (values, slopes * slopes, curvature, dual * dual))
    return _Pair(scores, values, slopes, dual), (*means, xt_theta)


def _loss_gap(block: Block, pair: _Pair, loss: Loss, dual_scale: float) -> tuple[None, tuple[Array, ...]]:
    dual = dual_scale * pair.dual
    gaps, size = row_gaps(loss, block.y, pair.scores, pair.values, dual)
    parts = gaps, np.minimum(gaps, 0.0), size, (pair.slopes - dual) ** 2
    return None, tuple(map(block.mean, parts))


def penalty_gap(
    problem: Problem, w: Array, xt_theta: Array, dual_size: float, objective: float
) -> tuple[float, float, float]:
    """The regularizer's gap at u = −Xᵀθ; the factor on θ that makes it finite; a score's rounding error."""
    rows, regularizer, coefficients = problem.rows, problem.regularizer, w[:-1]
    if regularizer.smooth and regularizer.uniform and regularizer.l2:
        length = np.sqrt(rows.mean_square)
        error, score_size = SUM_ERROR * dual_size * length, length * np.linalg.norm(coefficients)
        if max(error**2 / regularizer.l2, (EPSILON * score_size) ** 2) <= EPSILON * abs(objective):
            # Rounding is too small to matter, so one bound for all columns will do.
            gradient_norm = np.linalg.norm(regularizer.l2 * coefficients + xt_theta) + error
            return (
                gradient_norm**2 / (2 * regularizer.l2),
                1.0,
                EPSILON * (score_size + np.linalg.norm(w[-1])),
            )

    # u is known only to rounding, so take the value nearest to the optimality condition. That value is exact
    # for rows that differ from ours by rounding, and the proof pays for the change in their scores.
    norms, sizes = np.sqrt(rows.moments[1]), np.abs(coefficients)
    u, dual_scale, conjugate = regularizer.dual_point(
        coefficients, -xt_theta, (SUM_ERROR * dual_size * norms)[:, None]
    )
    moved = np.vdot(np.abs(u + xt_theta), sizes) / (dual_size or 1.0)
    terms = np.array([regularizer.value(coefficients), conjugate, -dual_scale * np.vdot(u, coefficients)])
    size = np.abs(terms[:2]).sum() + np.vdot(np.abs(u), sizes)
    gap = checked_gap(terms.sum(), size, regularizer) + TERM_ERROR * np.abs(terms).sum()
    return gap, dual_scale, float(EPSILON * np.linalg.norm(norms @ sizes + np.abs(w[-1])) + moved)


def certify(problem: Problem, w: Array, dual: State | None = None) -> Bound:
    """Bound the error of `w`, as the user will get it, from any guess at the optimal slopes."""
    rows, loss, regularizer, baseline = problem.rows, problem.loss, problem.regularizer, problem.baseline
    w = problem.origin.inward(problem.origin.outward(w))
    guess, (imbalance,) = rows.run(_projected, dual, loss=loss, w=w, fit_intercept=problem.fit_intercept)
    message = {"loss": loss, "w": w, "imbalance": imbalance}
    if not rows.in_memory:  # slopes that need no scaling save a round
        rows.schedule(_loss_gap, rows.derive(_paired, guess, **message), loss=loss, dual_scale=1.0)
    pairs, (mean_loss, slope_square, curvature, dual_square, xt_theta) = rows.run(_paired, guess, **message)
    duals = rows.field(pairs, "dual")
    penalty = regularizer.value(w[:-1])
    objective = float(mean_loss + penalty)
    if not (np.isfinite(objective) and regularizer.contains(w[:-1])):
        return Bound(w, np.inf, np.inf, False, lambda: duals)

    regularizer_gap, dual_scale, score_error = penalty_gap(
        problem, w, xt_theta, np.sqrt(dual_square), objective
    )
    score_error += EPSILON * problem.baseline.offset_size
    loss_gap, negative, size, mismatch = rows.total(_loss_gap, pairs, loss=loss, dual_scale=dual_scale)
    checked_gap(negative, size + abs(baseline.excess), loss)

    def allowance(size: float, mismatch_square: float) -> float:
        from_scores = score_error * (np.sqrt(mismatch_square) + 0.5 * curvature * score_error)
        return loss_rounding(loss, baseline, size) + from_scores

    gap = loss_gap - negative + regularizer_gap + allowance(size + penalty, mismatch)
    gap_at_zero = max(objective - baseline.saturated - regularizer.least_value(xt_theta.shape), 0.0)
    gap_at_zero += allowance(abs(objective) + abs(baseline.saturated), slope_square)
    repaired = bool(dual_scale > 0 and gap < gap_at_zero)
    gap = float(gap if repaired else gap_at_zero) * (1 + GAP_ERROR)
    return Bound(w, objective, gap, repaired, lambda: duals)
