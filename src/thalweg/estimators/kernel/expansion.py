"""Fitted functions Σ a k(x, ·) + b over shared support points."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg.estimators.kernel.pairs import pairs_of_class
from thalweg.kernels.points import Points

_ONE_TILE = 2**17  # entries up to which one Gram matrix is faster than a product for each class


class Expansion:
    """`coefficients` has a row for each output, or LIBSVM's compact layout for one-vs-one.

    In that layout the support is sorted by class, `counts` of each, and a point has a coefficient only for
    the pairs of its own class with each of the others.
    """

    def __init__(self, support: Points, coefficients: Array, intercept: Array, counts: Array | None) -> None:
        if coefficients.shape[1:] != (len(support),):  # compiled loops check no bounds
            raise ValueError("The model is damaged: dual_coef_ does not match its support vectors.")
        self.support, self.intercept, self.counts = support, intercept, counts
        self.groups: list[tuple[slice, Array | slice]] = [(slice(0, len(support)), slice(None))]
        if len(coefficients) != len(intercept):
            assert counts is not None
            ends = np.cumsum(counts)
            self.groups = list(zip(map(slice, ends - counts, ends), pairs_of_class(len(counts)), strict=True))
        self.coefficients = np.ascontiguousarray(coefficients.T)

    @cached_property
    def _pieces(self) -> list[Points]:
        return (
            [self.support.take(span) for span, _ in self.groups] if len(self.groups) > 1 else [self.support]
        )

    def scores(self, queries: Points) -> Array:
        scores = np.tile(self.intercept, (len(queries), 1))
        few = len(self.groups) > 1 and len(queries) * len(self.support) <= _ONE_TILE
        gram = queries.gram(self.support) if few else None
        for k, (span, outputs) in enumerate(self.groups):
            own = self.coefficients[span]
            if len(own):
                scores[:, outputs] += (
                    queries.times(self._pieces[k], own) if gram is None else gram[:, span] @ own
                )
        return scores

    @cached_property
    def float32(self) -> "Expansion":
        """The same functions, with their kernel values in float32."""
        return Expansion(self.support.float32(), self.coefficients.T, self.intercept, self.counts)

    @cached_property
    def _sizes(self) -> Array:
        lengths, sizes = np.sqrt(np.abs(self.support.diagonal())), np.zeros(len(self.intercept))
        for span, outputs in self.groups:
            sizes[outputs] += lengths[span] @ np.abs(self.coefficients[span])
        return sizes

    def errors(self, queries: Points) -> Array:
        """A bound on the rounding in `scores`."""
        return np.outer(queries.errors() * np.sqrt(np.abs(queries.diagonal())), self._sizes)
