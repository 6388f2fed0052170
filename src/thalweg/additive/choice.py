"""From rows and their targets to a design: which rows the search sees, and how much each counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import hypot

import numpy as np
from scipy.linalg import norm
from scipy.sparse import csr_array

from thalweg._runtime.arrays import Array
from thalweg.additive.design import Design, design_of
from thalweg.additive.monotone import monotone_design
from thalweg.additive.remainder import with_kernel_term
from thalweg.additive.search import Pair, Search
from thalweg.additive.text import TextSmoother
from thalweg.additive.wide import weakened_ridge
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


def bytes_per_row(n_variables: int) -> float:
    """About the most that the search or the final fit takes, with a usual number of pairs."""
    return 100.0 * n_variables + 60.0 * min(n_variables**2, 40)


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
    texts: Sequence[csr_array] = (),
    kernel: bool = False,
) -> Design:
    """For a final fit to `growth` times the weight of these rows. `pairs` is None to choose them.

    `signs` has 1 for each variable with which the score must rise, −1 for one with which it must fall, and 0
    for one on which it must not depend. `texts` are the tf-idf of the same rows, for each text. `kernel` asks
    for a kernel term, in the variables that have no sign.
    """
    if unused := [variable for variable, sign in signs.items() if not sign]:
        X = X.copy(order="F")
        X[:, unused] = 0.0
    text_smoothers = [TextSmoother(words, model) for words in texts]
    smoothers = Search(X, n_levels, model, text_smoothers).run(pairs)
    text_designs = [text.design(model) for text in text_smoothers]
    free = design_of(smoothers, X, model, growth, other_edf=sum(text.edf for text in text_designs))
    if kernel:
        fixed_scores = model.offset + sum(text.X.times(text.values) for text in text_smoothers)
        free = with_kernel_term(free, X, model, fixed_scores, without=signs)
    design = monotone_design(free, signs, smoothers, X, model, growth) if signs else free
    design, free = replace(design, texts=text_designs), replace(free, texts=text_designs)
    if not texts or model.constant_curvature:
        return design
    share, u, intercept = weakened_ridge(free.split_matrix(X, texts), free.start()[:-1], model)
    return replace(design if signs else free.starting_at(u, intercept), dispersion=share * free.dispersion)
