"""Kernels that add up a profile over all pairs of windows, and the choice among their routes."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import each, spans
from thalweg.kernels.strings.points import (
    BETWEEN_CHECKPOINTS,
    NO_OUTPUT,
    EncodedStrings,
    Strategy,
    StringPoints,
    cheapest,
    in_turn,
)
from thalweg.kernels.strings.windows import masks, pairs, tables
from thalweg.kernels.strings.windows.comparison import Comparison, Windows
from thalweg.kernels.strings.windows.profiles import HammingProfile
from thalweg.matrices import Matrix

_ENTRY_NANOSECONDS = 3.0  # to allocate one entry of a Gram matrix and multiply by it
_WORTH_PLANNING = 1e7  # nanoseconds for one string, next to which a choice of route is free
_STRAY_SHARE = 0.05  # of the windows; more are too many to compare pair by pair
_MOST_TABULATED = 2**28  # possible windows, beyond which tables never pay


class WindowPoints(StringPoints):
    definition: HammingProfile

    def _comparisons(self, other: Self) -> tuple[Comparison, list[Comparison]]:
        """The windows within the alphabet, and the pairs with a foreign character, which few routes take."""
        profile, same = self.definition, other is self
        text = EncodedStrings.of(
            self.strings if same else np.append(self.strings, other.strings), profile.alphabet
        )
        rows = Windows.of(text.ends[: len(self) + 1], profile.length)
        columns = rows if same else Windows.of(text.ends[len(self) :], profile.length)
        whole = Comparison(profile, text, rows, columns, same)
        if text.counts.sum() == len(text.codes):
            return whole, []
        clean, rest = whole.split(text.n_letters, profile.most_foreign)
        return clean, [comparison._replace(foreign=True) for comparison in rest]

    def _gram_strategy(self, other: Self, out: Array) -> Strategy:
        clean, foreign = self._comparisons(other)
        return in_turn([_gram_strategy(clean, out), *(pairs.gram(comparison, out) for comparison in foreign)])

    def times(self, other: Any, coefficients: Array) -> Array:
        clean, foreign = self._comparisons(other)
        total = np.zeros((len(self), coefficients.shape[1]))
        if len(clean.rows) and len(clean.columns):
            tabulating = _gram_strategy(clean, NO_OUTPUT).nanoseconds
            by_bands = 2 * tabulating + _ENTRY_NANOSECONDS * len(self) * len(other)
            strategies = {
                **_strategies(clean, lambda route, comparison: route.times(comparison, coefficients, total)),
                "bands": Strategy(by_bands, lambda: self._times_by_bands(other, coefficients)),
            }
            if (strategy := cheapest(strategies)) is strategies["bands"]:
                return strategy.run()
            strategy.run()
        for comparison in foreign:
            pairs.times(comparison, coefficients, total).run()
        return total

    def diagonal(self) -> Array:
        clean, foreign = self._comparisons(self)
        diagonal = np.zeros(len(self))
        costs = clean.rows.counts.astype(float) ** 2 * pairs.pair_nanoseconds(clean)
        # Comparing all pairs of windows is quadratic, so a long string may have a better route of its own.
        by_masks = clean.rows.counts * masks.window_nanoseconds(self.definition)
        by_masks += masks.setup_nanoseconds(self.definition)
        alone = costs > np.minimum(by_masks, _WORTH_PLANNING)
        alone |= not pairs.applies(self.definition)
        for comparison in [clean, *foreign]:
            alone |= comparison.rows.counts * comparison.columns.counts > BETWEEN_CHECKPOINTS
        for comparison in [clean, *foreign]:
            pairs.add_diagonal(comparison, np.flatnonzero(~alone), diagonal)

        def fill(rows: slice) -> None:
            for row in np.flatnonzero(alone[rows]) + rows.start:
                one = self.take(slice(row, row + 1))
                diagonal[row] = one.gram(one)[0, 0]

        each(fill, spans(len(self), 64))
        return diagonal

    def errors(self) -> Array:
        """Counts are exact. Products with coefficients round, and more so where gapped kernels cancel."""
        return np.full(len(self), 8 * EPSILON * self.definition.magnitude / max(self.definition.values[0], 1))

    def features(self) -> Matrix | None:
        clean, foreign = self._comparisons(self)
        strategy = masks.features(clean)
        return (
            strategy.run() if strategy and not foreign and self._features_pay(strategy.nanoseconds) else None
        )


def _gram_strategy(comparison: Comparison, out: Array) -> Strategy:
    if not (len(comparison.rows) and len(comparison.columns)):
        return Strategy(0.0, lambda: None)
    return cheapest(_strategies(comparison, lambda route, part: route.gram(part, out)))


def _strategies(
    comparison: Comparison, strategy: Callable[[ModuleType, Comparison], Strategy]
) -> dict[str, Strategy]:
    routes = {"pairs": pairs, "masks": masks, "tables": tables}
    strategies = {name: strategy(route, comparison) for name, route in routes.items()}
    # A few stray letters, such as N in DNA, would make the tables many times larger.
    counts, length = comparison.text.counts, comparison.profile.length
    common = 1 + int(np.searchsorted(np.cumsum(counts), (1 - _STRAY_SHARE / length) * counts.sum()))
    if common < len(counts) and common**length < _MOST_TABULATED:
        plain, rest = comparison.split(common, length)
        if len(plain.rows) and len(plain.columns):
            strays = [strategy(pairs, part) for part in rest]
            strategies["tables without strays"] = in_turn([strategy(tables, plain), *strays])
    return strategies
