"""The duality gap of a kernel machine.

For any slopes θ in the conjugate's domain that sum to 0, and d = a + C θ, it is

    Σ s [loss(z) + loss*(θ) − θ z]  +  alpha/2 dᵀKd.
"""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives.kernel import KernelProblem, Scores
from thalweg.objectives.rows import State
from thalweg.proofs.fenchel_young import (
    GAP_ERROR,
    TERM_ERROR,
    Bound,
    loss_rounding,
    row_gaps,
    steepest_slopes,
)

_TINY_GAP = 1e-7  # relative; below every default tolerance
_BEYOND_ROUNDING = 100.0  # allowances; a conjugate may lose a few digits to cancellation
_NEGLIGIBLE = 0.01  # of the loss's gap: then a crude bound on the penalty's saves a product


def _penalty_gap(problem: KernelProblem, d: Array, negligible: float) -> float:
    """alpha/2 dᵀKd. Under an invalid kernel it may be negative, and its size stands in for it."""
    crude = 0.5 * problem.alpha * np.sum((problem.lengths @ np.abs(d)) ** 2)
    if not negligible < crude < np.inf:
        return crude
    product, errors = problem.scores(d)
    return 0.5 * problem.alpha * (abs(np.vdot(d, product)) + np.vdot(np.abs(d), errors))


def certify_kernel(
    problem: KernelProblem, w: Array, dual: State | None = None, scores: Scores | None = None
) -> Bound:
    """Bound the error of `w`. Without a guess at the optimal slopes, its own coefficients give one."""
    loss, y, alpha, mean = problem.loss, problem.y, problem.alpha, problem.mean
    w = problem.origin.inward(problem.origin.outward(w))
    a = w[:-1]
    f, errors = scores or problem.scores(a)
    z = f + w[-1]
    values, penalty = loss.value(y, z), 0.5 * alpha * np.vdot(a, f)
    objective = float(mean(values) + penalty)
    slopes = problem.slopes_of(a) if dual is None else loss.project_slopes(y, np.concatenate(dual))
    if problem.fit_intercept:
        slopes = loss.balance(y, slopes, loss.imbalance(y, slopes, problem.weights))
    if not np.isfinite(objective):
        return Bound(w, np.inf, np.inf, False, lambda: [slopes])

    # A row's gap is convex in z, so its slopes at both ends bound what the error in z can add.
    loss_gap, size = map(mean, row_gaps(loss, y, z, values, slopes))
    errors = errors + TERM_ERROR * np.abs(w[-1])
    mismatch = steepest_slopes(loss, y, z, errors, slopes)
    term_error = loss_rounding(loss, problem.baseline, size)
    allowance = term_error + mean(errors * (mismatch + loss.coupled * errors))
    probability_error = 0.0 if loss.attains_minimum else TERM_ERROR
    if loss_gap < -_BEYOND_ROUNDING * (allowance + probability_error):  # a wrong conjugate, or θ outside it
        return Bound(w, objective, np.inf, False, lambda: [slopes])
    gap = abs(loss_gap) + allowance
    gap += _penalty_gap(problem, a + problem.C * slopes, _NEGLIGIBLE * gap)

    excess = objective - problem.baseline.saturated
    score_error = mean(errors * (mismatch + 2 * np.abs(slopes))) + alpha * np.vdot(np.abs(a), errors)
    gap_at_zero = excess + term_error + score_error  # for θ = 0
    repaired = bool(gap < gap_at_zero or min(penalty, gap_at_zero) < 0)  # only an invalid kernel goes below 0
    final = bool(gap <= min(2 * allowance, _TINY_GAP * excess))
    gap = float(gap if repaired else gap_at_zero) * (1 + GAP_ERROR)
    return Bound(w, objective, gap, repaired, lambda: [slopes], final)
