"""From rows and their targets to a design: which rows the search sees, and how much each counts."""

from collections.abc import Mapping, Sequence

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.additive.design import Design, design_of
from thalweg.additive.monotone import monotone_design
from thalweg.additive.search import Pair, Search
from thalweg.additive.working import WorkingModel
from thalweg.matrices.storage import spread_rows

SEARCHED_ROWS = (
    100_000  # the priors describe the function and not the sample, so more rows change them little
)


def effective_rows(weights: Array) -> float:
    """How many independent rows these weights stand for.

    Whole numbers, of which some are 1, are counts. Other weights say only how much a row matters beside the
    others, whatever their scale, and then the answer is Kish's effective sample size.
    """
    if (weights == 1).any() and (weights == np.round(weights)).all():
        return float(weights.sum())
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


def searched_rows(X: Array, y: Array) -> Array | slice:
    """All rows, or a sample that includes the least, the greatest and a missing value of each column."""
    if len(X) <= SEARCHED_ROWS:
        return slice(None)
    rows = [
        spread_rows(len(X), SEARCHED_ROWS),
        y.argmax(axis=0),
        y.argmin(axis=0),
        np.isnan(X).argmax(axis=0),
    ]
    rows += [np.where(np.isnan(X), -np.inf, sign * X).argmax(axis=0) for sign in (1, -1)]
    return np.unique(np.concatenate(rows))


def choose_design(
    X: Array,
    n_levels: Sequence[int],
    pairs: Sequence[Pair] | None,
    model: WorkingModel,
    growth: float,
    signs: Mapping[int, int],
) -> Design:
    """For a final fit to `growth` times the weight of these rows. `pairs` is None to choose them.

    `signs` has 1 for each variable with which the score must rise, −1 for one with which it must fall, and 0
    for one on which it must not depend.
    """
    if unused := [variable for variable, sign in signs.items() if not sign]:
        X = X.copy(order="F")
        X[:, unused] = 0.0
    smoothers = Search(X, n_levels, model).run(pairs)
    design = design_of(smoothers, X, model, growth)
    return monotone_design(design, signs, smoothers, X, model, growth) if signs else design
