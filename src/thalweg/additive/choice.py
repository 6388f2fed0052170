"""From rows and their targets to a design: which rows the search sees, and how much each counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import hypot

import numpy as np
from scipy.linalg import norm

from thalweg._runtime.arrays import Array
from thalweg.additive.design import Design, design_of
from thalweg.additive.monotone import monotone_design
from thalweg.additive.search import Pair, Search
from thalweg.additive.working import WorkingModel
from thalweg.matrices.storage import spread_rows

SEARCHED_ROWS = (
    100_000  # the priors describe the function and not the sample, so more rows change them little
)


@dataclass(frozen=True)
class WeightSums:
    """What `effective_rows` needs to know of some weights. Those of two partitions are merged with `+`."""

    total: float
    length: float  # Euclidean
    some_one: bool
    all_whole: bool

    @classmethod
    def of(cls, weights: Array) -> "WeightSums":
        all_whole = bool((weights == np.round(weights)).all())
        return cls(float(weights.sum()), float(norm(weights)), bool((weights == 1).any()), all_whole)

    def __add__(self, other: "WeightSums") -> "WeightSums":
        some_one, all_whole = self.some_one or other.some_one, self.all_whole and other.all_whole
        return WeightSums(self.total + other.total, hypot(self.length, other.length), some_one, all_whole)

    @property
    def effective_rows(self) -> float:
        return self.total if self.some_one and self.all_whole else (self.total / self.length) ** 2


def effective_rows(weights: Array) -> float:
    """How many independent rows these weights stand for.

    Whole numbers, of which some are 1, are counts. Other weights say only how much a row matters beside the
    others, whatever their scale, and then the answer is Kish's effective sample size.
    """
    return WeightSums.of(weights).effective_rows


def searched_rows(X: Array, y: Array) -> Array | slice:
    """All rows, or a sample that includes the `extreme_rows`."""
    if len(X) <= SEARCHED_ROWS:
        return slice(None)
    return np.union1d(spread_rows(len(X), SEARCHED_ROWS), extreme_rows(X, y))


def extreme_rows(X: Array, y: Array) -> Array:
    """Those with the least, the greatest and a missing value of each column."""
    rows = [y.argmax(axis=0), y.argmin(axis=0), np.isnan(X).argmax(axis=0)]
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
