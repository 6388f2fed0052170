"""What all proofs share. Each is a sum of Fenchel-Young gaps f(z) + f*(θ) − θ·z, plus their rounding errors.

Every such gap is ≥ 0 and is 0 at the optimum, so nothing large cancels, and an error in z or θ enters only
multiplied by the distance from the optimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.losses import Loss
from thalweg.objectives.baseline import Baseline
from thalweg.objectives.rows import State

TERM_ERROR = 4 * EPSILON  # relative error of the terms of one Fenchel-Young gap
SUM_ERROR = 32 * EPSILON  # of a sum over rows, relative to the product of its factors' norms
GAP_ERROR = 1e-12  # relative; far from the optimum, rounding enters a gap in proportion
_CONTRADICTION = 1e-8  # of a gap's terms: millions of times their rounding


class Bound(NamedTuple):
    """A point, and a proof that its objective is within `gap` of the optimum."""

    w: Array
    objective: float
    gap: float
    repaired: bool  # False if the gap rests on θ = 0 alone, which is valid but seldom small
    dual: Callable[[], State]  # the slopes that were tried, before any scaling
    final: bool = False  # the gap is tiny, and mostly the allowance for rounding: no route would do better


def row_gaps(loss: Loss, y: Array, scores: Array, values: Array, dual: Array) -> tuple[Array, Array]:
    """Each row's Fenchel-Young gap, and the size of its terms. `values` are the loss's at the `scores`."""
    conjugates, products = loss.conjugate(y, dual), dual * scores
    if loss.coupled:
        products = products.sum(axis=1, keepdims=True)
    return values + conjugates - products, np.abs(values) + np.abs(conjugates) + np.abs(products)


def loss_rounding(loss: Loss, baseline: Baseline, size: float) -> float:
    """The rounding error of a mean of the loss's terms of this size. Probabilities near 1 err absolutely."""
    return TERM_ERROR * (size + (0.0 if loss.attains_minimum else baseline.excess))


def checked_gap(gap: Array | float, size: Array | float, owner: object) -> Array:
    """A Fenchel-Young gap, or 0 if rounding in terms of this size took it below that.

    One that is truly negative shows a wrong formula, and proves nothing.
    """
    if np.any(gap < -_CONTRADICTION * size):
        raise ValueError(
            f"The formulas of {owner!r} contradict each other on this data: its conjugate is understated."
        )
    return np.maximum(gap, 0.0)


def steepest_slopes(loss: Loss, y: Array, scores: Array, errors: Array, dual: Array | float = 0.0) -> Array:
    """The most that |slope − dual| can be within `errors` of each score. Slopes rise with the scores."""
    below, above = loss.slope(y, scores - errors), loss.slope(y, scores + errors)
    return np.maximum(np.abs(below - dual), np.abs(above - dual))
