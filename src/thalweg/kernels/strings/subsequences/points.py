"""The subsequence kernel: by explicit features where there are few, else by aligning each pair of strings."""

import itertools
import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Self

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import checkpoint, each, spans
from thalweg.kernels.strings.points import (
    BETWEEN_CHECKPOINTS,
    MOST_BYTES,
    NO_OUTPUT,
    EncodedStrings,
    Strategy,
    StringPoints,
    add_dense_products,
    cheapest,
)
from thalweg.matrices import Dense, Matrix
from thalweg.matrices.base import FLOPS_PER_NANOSECOND

_LANES = 32  # pairs of strings that are aligned side by side
_CELL_NANOSECONDS = 0.3  # for two characters and one length of subsequence
_IDLE_LANES = 8  # what the start of a loop over lanes costs
_FEATURE_NANOSECONDS = 0.4  # for one character and one word that it may extend
_MOST_WORDS = 2**40  # explicit features would take hours
_MOST_DIGITS = 75  # of a string's norm, so that the product of two values cannot overflow
_BLOCK_WORDS = 2**14  # their recursion stays in cache


def _loops() -> ModuleType:
    from thalweg.kernels.strings.subsequences import loops

    return loops


class _WordFeatures:
    """The features of all strings in a text, in blocks of words with the same first letters."""

    def __init__(self, text: EncodedStrings, k: int, decay: float, most_width: int = _BLOCK_WORDS) -> None:
        self.text, self.k, self.decay, self.n_strings = text, k, decay, len(text.ends) - 1
        self.size, self.free = max(text.n_letters, 1), k
        while self.free > 1 and self.size**self.free > min(most_width, MOST_BYTES // (8 * self.n_strings)):
            self.free -= 1
        self.width, self.words = self.size**self.free, self.size**k
        self._block_nanoseconds = len(text.codes) * (
            2 * self.width / self.size * _FEATURE_NANOSECONDS + 5 * k
        )
        self._block_nanoseconds += 3.0 * self.n_strings * self.width + 1e5

    def nanoseconds(self, for_word: float) -> float:
        if self.words > _MOST_WORDS or 8 * self.n_strings * self.width > 2 * MOST_BYTES:
            return math.inf
        return self.words / self.width * self._block_nanoseconds + self.words * for_word

    def _block(self, prefix: Array) -> Array:
        block, (codes, ends, _) = np.zeros((self.n_strings, self.width)), self.text
        pieces = 1 + int(10 * self._block_nanoseconds / BETWEEN_CHECKPOINTS)
        step = 10 * len(codes) // pieces + 1

        def fill(rows: slice) -> None:
            shorter = np.zeros(self.k + 2 * self.width)
            for start in range(ends[rows.start], ends[rows.stop], step):
                checkpoint()
                rules = self.size, self.free, prefix, self.decay
                stop = min(start + step, ends[rows.stop])
                _loops().add_subsequences(*rules, codes, ends, start, stop, shorter, block)

        each(fill, spans(self.n_strings, pieces))
        return block

    def __iter__(self) -> Iterator[Array]:
        for prefix in itertools.product(range(self.size), repeat=self.k - self.free):
            yield self._block(np.array(prefix, np.int64))


def _side_by_side(text: EncodedStrings, strings: Array, padding: int) -> Array:
    """One string in each column. The padding matches nothing."""
    lanes = np.full((np.diff(text.ends)[strings].max(), len(strings)), padding, np.int32)
    for lane, string in zip(lanes.T, strings, strict=True):
        codes = text.codes[text.ends[string] : text.ends[string + 1]]
        lane[: len(codes)] = codes
    return lanes


def _batches(lengths: Array, k: int) -> list[Array]:
    """Strings of similar length, longest first. Those shorter than k have no features."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths >= k)]
    batches = []
    while len(order):
        longest = lengths[order[0]]
        batch = order[: max(1, min(_LANES, MOST_BYTES // (64 * k * longest)))]
        batches.append(batch[2 * lengths[batch] >= longest])
        order = order[len(batches[-1]) :]
    return batches


def _aligning_nanoseconds(cells: float, lanes: int, k: int) -> float:
    return cells * k * _CELL_NANOSECONDS * (1 + _IDLE_LANES / max(1, min(lanes, _LANES)))


class SubsequencePoints(StringPoints):
    definition: tuple[int, float]

    def checked(self) -> Self:
        k, decay = self.definition
        longest = max(map(len, self.strings), default=0)
        # The sum of a string's features bounds their norm. So does a geometric series for each step.
        by_count = math.log10(max(1, math.comb(longest, k)))
        by_series = math.log10(max(1, longest)) - (k - 1) * math.log10(max(1 - decay, EPSILON))
        if min(by_count, by_series) + k * math.log10(decay) > _MOST_DIGITS:
            raise ValueError(
                f"With {longest:,} characters, values of this kernel could pass the limit of 1e150. "
                "Choose a smaller k or decay."
            )
        return super().checked()

    def _text(self, other: Self) -> EncodedStrings:
        return EncodedStrings.of(self.strings if other is self else np.append(self.strings, other.strings))

    def _align(self, x: Array, y: Array) -> Array:
        """The kernel between the strings in each lane."""
        k, decay = self.definition
        state, totals = np.zeros((k - 1, *y.shape)), np.zeros(y.shape[1])
        nanoseconds = _aligning_nanoseconds(len(x) * y.size, y.shape[1], k)
        for cut in spans(len(x), 1 + int(nanoseconds / BETWEEN_CHECKPOINTS)):
            checkpoint()
            _loops().align(x[cut], y, decay, state, totals)
        return totals

    def _by_alignment(self, text: EncodedStrings, other: Self, out: Array) -> Strategy:
        k, lengths, first = self.definition[0], np.diff(text.ends), 0 if other is self else len(self)

        def run() -> None:
            batches = _batches(lengths[first:], k)

            def add(number: int) -> None:
                batch = batches[number]
                y = _side_by_side(text, first + batch, -1)
                rows = np.concatenate(batches[number:]) if other is self else range(len(self))
                for row in rows:
                    x = text.codes[text.ends[row] : text.ends[row + 1], None].astype(np.int32)
                    out[row, batch] = self._align(x, y)
                    if other is self:
                        out[batch, row] = out[row, batch]

            each(add, range(len(batches)))

        share = 0.5 + 0.5 * min(1, _LANES / max(len(self), 1)) if other is self else 1.0
        cells = float(lengths[: len(self)].sum()) * float(lengths[first:].sum())
        calls = len(self) * -(-len(other) // _LANES)
        return Strategy(share * (_aligning_nanoseconds(cells, len(other), k) + 1e4 * calls), run)

    def _gram_strategy(self, other: Self, out: Array) -> Strategy:
        if not len(self):
            return Strategy(0.0, lambda: None)
        text, same = self._text(other), other is self
        words = _WordFeatures(text, *self.definition)

        def by_features() -> None:
            for block in words:
                add_dense_products(block[: len(self)], block[-len(other) :], out, same)
                del block  # before the next one is made

        for_word = len(self) * len(other) * (1 if same else 2) / FLOPS_PER_NANOSECOND
        return cheapest(
            {
                "features": Strategy(words.nanoseconds(for_word), by_features),
                "alignment": self._by_alignment(text, other, out),
            }
        )

    def times(self, other: Any, coefficients: Array) -> Array:
        if not (len(self) and len(other)):
            return np.zeros((len(self), coefficients.shape[1]))
        text = self._text(other)
        words = _WordFeatures(text, *self.definition)

        def product(block: Array) -> Array:
            return block[: len(self)] @ (block[-len(other) :].T @ coefficients)

        def by_bands() -> Array:
            if other is self and 8 * len(self) ** 2 <= MOST_BYTES:
                return self.gram(self) @ coefficients
            return self._times_by_bands(other, coefficients)

        for_word = words.n_strings * (1 + 2 * coefficients.shape[1] / FLOPS_PER_NANOSECOND)
        strategies = {
            "features": Strategy(words.nanoseconds(for_word), lambda: sum(map(product, words))),
            "alignment": Strategy(self._by_alignment(text, other, NO_OUTPUT).nanoseconds, by_bands),
        }
        return cheapest(strategies).run()

    def diagonal(self) -> Array:
        diagonal = np.zeros(len(self))
        if not len(self):
            return diagonal
        text, k = self._text(self), self.definition[0]
        words, lengths = _WordFeatures(text, *self.definition), np.diff(text.ends)

        def align(batch: Array) -> None:
            diagonal[batch] = self._align(_side_by_side(text, batch, -2), _side_by_side(text, batch, -1))

        def by_features() -> None:
            diagonal[:] = sum(map(lambda block: np.einsum("ij,ij->i", block, block), words))  # noqa: C417

        aligning = _aligning_nanoseconds(np.square(lengths, dtype=float).sum(), len(self), k)
        strategies = {
            "features": Strategy(words.nanoseconds(len(self)), by_features),
            "alignment": Strategy(aligning, lambda: each(align, _batches(lengths, k))),
        }
        cheapest(strategies).run()
        return diagonal

    def errors(self) -> Array:
        """All terms are positive, so rounding grows only with the length of the recursion."""
        lengths = np.fromiter(map(len, self.strings), float, len(self))
        return 8 * EPSILON * (self.definition[0] + np.sqrt(lengths))

    def features(self) -> Matrix | None:
        if not len(self):
            return None
        words = _WordFeatures(self._text(self), *self.definition, most_width=MOST_BYTES)
        if words.width < words.words or not math.isfinite(words.nanoseconds(0)):
            return None
        return Dense(next(iter(words))) if self._features_pay(0.4 * len(self) * words.words) else None
