"""What all string kernels share: the check of their input, and strings as arrays of small numbers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.threads import each, spans
from thalweg.kernels.points import Points

NO_OUTPUT = np.empty((0, 0))  # for a strategy that is only priced, and never run
BETWEEN_CHECKPOINTS = 1e8  # nanoseconds
MOST_BYTES = 2**28  # of one temporary, so that a few of them fit in a gigabyte
_MOST_NANOSECONDS = 3.6e12  # for the longest string against itself
_PASSES = 200  # over explicit features, in a typical fit
_TABLE_NANOSECONDS = 10.0  # per entry, to hold a Gram matrix and solve on it
_MOST_TABULATED = 11_000  # strings whose Gram matrix fits in a gigabyte
_BLOCK_ROWS = 256  # enough for BLAS to run at full speed


def as_strings(objects: Any) -> Array:
    """A sequence, series or one-column table of `str`, as an array of objects."""
    if isinstance(objects, str | bytes):
        raise TypeError(f"A string kernel takes a list of strings, not one {type(objects).__name__}.")
    strings = np.array(objects.to_numpy() if hasattr(objects, "to_numpy") else objects, dtype=object)
    if strings.ndim == 0:
        raise TypeError(f"A string kernel takes a list of strings, not {type(objects).__name__}.")
    if strings.shape[1:] not in ((), (1,)):
        raise ValueError(f"A string kernel takes one column of strings, not data of shape {strings.shape}.")
    strings = strings.reshape(-1)
    for row, value in enumerate(strings):
        if not isinstance(value, str):
            raise TypeError(
                f"A string kernel takes only str, but row {row} is {value!r:.40} ({type(value).__name__}). "
                "Decode bytes, and replace a missing value by the empty string."
            )
    return strings


def code_points(strings: Any) -> Array:
    return np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), np.uint32)


class EncodedStrings(NamedTuple):
    """Strings end to end. Letters are numbered from the most frequent, and foreign characters come last."""

    codes: Array
    ends: Array  # string i is codes[ends[i]:ends[i + 1]]
    counts: Array  # of each letter

    @property
    def n_letters(self) -> int:
        return len(self.counts)

    @classmethod
    def of(cls, strings: Array, alphabet: str | None = None) -> "EncodedStrings":
        points = code_points(strings)
        counts = np.bincount(points)
        letters = np.flatnonzero(counts)
        if alphabet is not None:
            letters = np.intersect1d(letters, code_points(alphabet))
        letters = letters[np.argsort(-counts[letters], kind="stable")]
        numbers = np.full(len(counts), len(letters), np.uint8 if len(letters) < 256 else np.uint32)
        numbers[letters] = np.arange(len(letters))
        return cls(numbers[points], np.cumsum([0, *map(len, strings)]), counts[letters])


class Strategy(NamedTuple):
    """One way to compute a result, with an estimate of its time."""

    nanoseconds: float
    run: Callable[[], Any]


def in_turn(strategies: list[Strategy]) -> Strategy:
    return Strategy(
        sum(strategy.nanoseconds for strategy in strategies),
        lambda: [strategy.run() for strategy in strategies],
    )


def cheapest(strategies: dict[str, Strategy]) -> Strategy:
    return min(strategies.values(), key=lambda strategy: strategy.nanoseconds)


def add_dense_products(left: Array, right: Array, out: Array, lower: bool) -> None:
    """out += left rightᵀ, or at least its lower triangle."""

    def add(rows: slice) -> None:
        columns = slice(rows.stop if lower else None)
        out[rows, columns] += left[rows] @ right[columns].T

    each(add, spans(len(left), -(-len(left) // _BLOCK_ROWS))[::-1])


class StringPoints(Points):
    """Strings, kept as they are. Each product encodes its two sets together and takes its cheapest route."""

    slow_start = True

    def __init__(self, strings: Array, definition: Any) -> None:
        self.strings, self.definition = strings, definition

    def __len__(self) -> int:
        return len(self.strings)

    def take(self, which: slice | Array) -> Self:
        return type(self)(self.strings[which], self.definition)

    def alike(self, objects: Any) -> Self:
        return type(self)(as_strings(objects), self.definition).checked()

    def checked(self) -> Self:
        """Refuse at once what would run for hours."""
        if len(self):
            row = int(np.argmax([len(string) for string in self.strings]))
            if self.take(slice(row, row + 1))._gram_nanoseconds() > _MOST_NANOSECONDS:
                raise ValueError(
                    f"Row {row} has {len(self.strings[row]):,} characters, so one value of this kernel would "
                    "take more than the limit of about an hour. Cut it, or choose shorter patterns."
                )
        return self

    @abstractmethod
    def _gram_strategy(self, other: Self, out: Array) -> Strategy:
        """Adds the Gram matrix to `out`. If `other is self`, only its lower triangle need be right."""

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        """Within a tile, which has fewer entries than the whole matrix to share the work on each string."""
        sample = self.take(slice(None, None, 1 + len(self) // _BLOCK_ROWS))
        return _TABLE_NANOSECONDS + 2 * sample._gram_nanoseconds() / max(len(sample), 1) ** 2

    def _gram_nanoseconds(self) -> float:
        return self._gram_strategy(self, NO_OUTPUT).nanoseconds

    def _features_pay(self, product_nanoseconds: float) -> bool:
        tabulating = self._gram_nanoseconds() + len(self) ** 2 * _TABLE_NANOSECONDS
        return len(self) > _MOST_TABULATED or _PASSES * product_nanoseconds < tabulating

    def gram(self, other: Any) -> Array:
        gram = np.zeros((len(self), len(other)))
        if gram.size:
            self._gram_strategy(other, gram).run()
            if other is self:
                from thalweg.kernels.strings.loops import mirror

                mirror(gram)
        return gram

    def tile(self, other: Any) -> Array:
        return self.gram(other)

    def _times_by_bands(self, other: Self, coefficients: Array) -> Array:
        """Bands of the Gram matrix are as large as memory allows, since each prepares both sets anew."""
        bands = spans(len(self), 1 + 8 * len(self) * len(other) // MOST_BYTES)
        return np.concatenate([self.take(band).gram(other) @ coefficients for band in bands])
