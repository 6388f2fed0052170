"""The values of `alpha` that a path visits."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.estimators.base import Settings
from thalweg.estimators.training import Training
from thalweg.losses import Loss
from thalweg.objectives import Problem
from thalweg.objectives.rows import Block
from thalweg.regularizers import Regularizer
from thalweg.solvers.solution import Solution, Watch

_LEAST_SPAN = 100.0  # the first alpha over the last
_BALANCED = 1e-10  # a sum of slopes this small, beside their size, is rounding
_HALVINGS = 32
_MOST_PROBES = 5
_FAR_ABOVE = 1e4  # times an alpha that is about large enough to hold all coefficients at 0


class Grid(NamedTuple):
    alphas: Array
    free_below: float = 0.0  # the alpha below which even columns in small units are free to act


def alpha_grid(alphas: Any, training: Training, settings: Settings, headroom: float = 1.0) -> Grid:
    """The given alphas, falling; or that many, from a flat model down to next to no penalty."""
    if isinstance(alphas, numbers.Integral) and int(alphas) >= 1:
        top, free_below, bottom = _landmarks(training, settings)
        values = np.geomspace(top, min(bottom, top / _LEAST_SPAN), int(alphas))
        values[0] *= headroom
        return Grid(values, free_below)
    given = np.asarray(alphas)
    numeric = given.ndim == 1 and given.size and given.dtype.kind in "fiu"
    if not (numeric and (np.isfinite(given) & (given >= 0)).all()):
        raise ValueError(f"alphas must be a count, or a list of numbers of 0 or more; not {alphas!r}.")
    return Grid(np.unique(given)[::-1].astype(np.float64))


def _landmarks(training: Training, settings: Settings) -> Array:
    """The alphas at which the model is flat, every column may act, and the penalty no longer matters."""
    problems, weight, unit = training.problems, training.total_weight, settings.regularizer(1.0)
    mean, square = problems[0].rows.moments
    varying = problems[0].deviations[square - settings.fit_intercept * mean * mean > 1e-9 * square]
    small = np.quantile(varying, 0.05, method="lower") if len(varying) else 1.0
    inverse_curvature = np.mean([problem.baseline.inverse_curvature for problem in problems])
    # A quadratic term matters where it is comparable to the loss's curvature along a column.
    weakest, strongest = _curvature_range(unit)
    for_l2 = (
        np.array([10 * (varying @ varying) or 1.0, small**2, 0.01 * small**2 / weight]) / inverse_curvature
    )
    for_l2 /= [weakest, strongest, strongest]
    if not 0 < (flat := _flat_alpha(training, settings)) < np.inf:
        return for_l2

    margin = 1e-6 if settings.loss.smooth else 1e-2  # at the threshold itself, a kink has many minimisers
    slope = np.sqrt(max(problem.baseline.excess for problem in problems) / inverse_curvature)
    noise = slope / np.sqrt(weight)  # the gradient of a unit column that has no effect
    steepness = np.max(unit.l1) or 1.0
    marks = np.array([flat * (1 + margin), small * slope / steepness, 0.03 * small * noise / steepness])
    # With a whole class at the hinge's kink, these slopes are one choice of many, and others hold out longer.
    penalised = problems[0].deviations * np.ravel(np.logical_not(_without_kink(unit)))
    for _ in range(0 if settings.loss.smooth or settings.loss.of_residual else _MOST_PROBES):
        w, _ = _probe(training, settings, marks[0] / 2)
        if (penalised @ np.abs(w[:-1])).max() > 1e-2:  # of the margin: more than the fit's error
            break
        marks[0] /= 2
    if np.any(unit.l2):
        marks[1:] = np.minimum(marks[1:], for_l2[1:])
    return marks


def _curvature_range(unit: Regularizer) -> tuple[float, float]:
    """About the least curvature above 0, and the largest, of the penalty's quadratic part."""
    diagonal = np.ravel(unit.l2) if unit.matrix is None else unit.matrix.diagonal()
    if not diagonal.any():
        return 1.0, 1.0
    spread = 1 if unit.matrix is None else len(diagonal) ** 2  # as for the differences of neighbours
    return diagonal[diagonal > 0].min() / spread, diagonal.max()


def _without_kink(unit: Regularizer) -> Any:
    """Which coefficients no alpha is known to hold at 0."""
    return False if unit.couples_outputs else unit.l1 == 0


def _probe(training: Training, settings: Settings, alpha: float) -> tuple[Array, list[Solution]]:
    regularizers = [settings.regularizer(alpha)] * training.targets.y.shape[1]
    return training.solve(regularizers, None, 1e-5, Watch(settings.max_time), automatic=True)


def _flat_alpha(training: Training, settings: Settings) -> float:
    """The least alpha that holds every penalised coefficient at 0; or 0, if none does."""
    unit, problems = settings.regularizer(1.0), training.problems
    if np.all(free := _without_kink(unit)):
        return 0.0
    alpha = max(unit.dual_norm(-_flat_gradient(problem)) for problem in problems)
    if np.any(free) and alpha:  # the gradient that counts is the one after those features have been fitted
        _, solutions = _probe(training, settings, _FAR_ABOVE * alpha)
        gradients = (p.rows.gradient(s.dual()) for p, s in zip(problems, solutions, strict=True))
        return (1 + 1e-3) * max(unit.dual_norm(-gradient) for gradient in gradients)
    return alpha


def _mean_slope(block: Block, loss: Loss, intercept: Array) -> tuple[None, tuple[Array]]:
    return None, (block.mean(loss.slope(block.y, block.null_scores(intercept))),)


def _gradient(block: Block, loss: Loss, intercept: Array) -> tuple[None, tuple[Array]]:
    return None, (block.gradient(loss.expand(block.y, block.null_scores(intercept))[1])[0],)


def _flat_gradient(problem: Problem) -> Array:
    """The loss's gradient in the coefficients, at the best model that has only an intercept."""
    rows, loss, baseline = problem.rows, problem.loss, problem.baseline
    intercept = baseline.exact_intercept()

    def slope(shift: float) -> float:
        return rows.total(_mean_slope, loss=loss, intercept=intercept + shift)[0]

    def gradient(shift: float) -> Array:
        return rows.total(_gradient, loss=loss, intercept=intercept + shift)[0]

    settled = not problem.fit_intercept or loss.coupled or loss.quadratic
    if settled or not abs(first := slope(0.0)) > _BALANCED * np.sqrt(
        baseline.excess / baseline.inverse_curvature
    ):
        return gradient(0.0)
    near, far = 0.0, -np.copysign(1.0, first)
    while np.isfinite(far) and slope(far) * first > 0:
        near, far = far, 4 * far
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        near, far = (middle, far) if slope(middle) * first > 0 else (near, middle)
    # The slopes may jump in between. Mix those of the two sides so that they sum to 0.
    share = 1 / (1 - slope(far) / slope(near))
    return (1 - share) * gradient(near) + share * gradient(far)
