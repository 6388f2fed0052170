"""What two windows add to a kernel, as a function of the number of places where they differ."""

import itertools
from functools import lru_cache
from math import comb

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property


def masks_covering(length: int, distance: int, gaps: int) -> int:
    """The ways to place `gaps` wildcards so that they hide all `distance` differences of two windows."""
    return comb(length - distance, gaps - distance) if distance <= gaps else 0


class HammingProfile:
    """Two windows at Hamming distance d add `values[d]`, and nothing beyond the last."""

    alphabet: str | None = None  # None: any character
    most_foreign = 0  # a window with more characters outside the alphabet has no features

    def __init__(self, length: int, values: list[int]) -> None:
        self.length, self.values, self.max_distance = length, values, len(values) - 1

    @cached_property
    def coefficients(self) -> dict[int, int]:
        """The same kernel as a combination of gapped kernels, by their number of gaps."""
        found: dict[int, int] = {}
        for d in range(self.max_distance, -1, -1):
            found[d] = self.values[d] - sum(c * masks_covering(self.length, d, g) for g, c in found.items())
        return {gaps: c for gaps, c in found.items() if c}

    @cached_property
    def masks(self) -> int:
        return sum(comb(self.length, gaps) for gaps in self.coefficients)

    @cached_property
    def magnitude(self) -> int:
        """`values[0]`, if no coefficient cancelled another."""
        return sum(abs(c) * comb(self.length, gaps) for gaps, c in self.coefficients.items())

    @property
    def foreign_values(self) -> Array:
        """By distance, then by the places where only the first, only the second and both are foreign."""
        return np.array(self.values, float).reshape(-1, 1, 1, 1)


@lru_cache(32)
def gapped(length: int, gaps: int) -> HammingProfile:
    return HammingProfile(length, [masks_covering(length, d, gaps) for d in range(gaps + 1)])


class _MismatchProfile(HammingProfile):
    """Counts the words over the alphabet that are within m places of both windows."""

    def __init__(self, k: int, m: int, alphabet: str) -> None:
        self.length, self.most_foreign, self.alphabet, self._size = k, m, alphabet, len(alphabet)
        super().__init__(k, [self._shared(d, 0, 0, 0) for d in range(min(2 * m, k) + 1)])

    def _shared(self, distance: int, first: int, second: int, both: int) -> int:
        size, m = self._size, self.most_foreign
        equal = self.length - distance - first - second - both
        if equal < 0 or max(first, second) + both > m:
            return 0
        # For each kind of place: how many letters match both windows, the second, the first, and neither.
        choices = (
            [(1, 0, 0, size - 1)] * equal
            + [(0, 1, 1, max(size - 2, 0))] * distance
            + [(0, 1, 0, size - 1)] * first
            + [(0, 0, 1, size - 1)] * second
            + [(0, 0, 0, size)] * both
        )
        words = np.zeros((m + 1, m + 1), object)  # by their distances from the two windows
        words[0, 0] = 1
        for to_both, to_second, to_first, to_neither in choices:
            shorter, words = words, to_both * words
            words[1:] += to_second * shorter[:-1]
            words[:, 1:] += to_first * shorter[:, :-1]
            words[1:, 1:] += to_neither * shorter[:-1, :-1]
        return int(words.sum())

    @cached_property
    def foreign_values(self) -> Array:
        values = np.zeros((self.max_distance + 1, *[self.most_foreign + 1] * 3))
        for d, first, second, both in itertools.product(*map(range, values.shape)):
            if d + first + second + 2 * both <= 2 * self.most_foreign:
                values[d, first, second, both] = self._shared(d, first, second, both)
        return values


@lru_cache(32)
def mismatch(k: int, m: int, alphabet: str) -> HammingProfile:
    return _MismatchProfile(k, m, alphabet)
