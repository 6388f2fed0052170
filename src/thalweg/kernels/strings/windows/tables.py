"""The route that tabulates a string's value against every possible window. It suits small alphabets.

A window is cut into a head and a tail. For one head at a time, the windows of a few strings (one in each
lane of a vector register) are entered at their tails, in one layer for each number of wildcards that is
still to be placed. Each place of the tail then passes its sums down a layer. That leaves the values in
the lowest layer, where the other strings' windows with this head look them up.
"""

import math
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint, each, spans
from thalweg.kernels.strings.points import BETWEEN_CHECKPOINTS, MOST_BYTES, Strategy
from thalweg.kernels.strings.windows.comparison import Comparison, Windows, compiled_loops
from thalweg.kernels.strings.windows.profiles import masks_covering

_VECTOR_BYTES = 32
_CACHED_BYTES = 2**20  # of all layers for one head
_MOST_HEADS = 4096  # their distances are tabulated
_STEP_NANOSECONDS = 0.7  # for one entry of one layer at one place
_WINDOW_NANOSECONDS = 1.5  # to enter a window or look it up
_SORT_NANOSECONDS = 30.0  # to number a window and sort it by its head
_NEVER = Strategy(math.inf, lambda: None)


class _SortedWindows(NamedTuple):
    """Windows in the order of their heads, and then of their owners."""

    ends: Array
    tails: Array
    owners: Array


class _LookupTables:
    def __init__(self, comparison: Comparison, entry_bytes: int, most_bytes: int) -> None:
        self.comparison, self.size, self.layers = (
            comparison,
            comparison.text.n_letters,
            comparison.profile.max_distance + 1,
        )
        length = self.tail = comparison.profile.length
        while self.tail and self.size**self.tail * self.layers * entry_bytes > most_bytes:
            self.tail -= 1
        self.head = length - self.tail
        self.heads, self.tails = self.size**self.head, self.size**self.tail
        self.fits = self.size > 1 and self.heads <= _MOST_HEADS

    def nanoseconds(self, entered: float, looked_up: float) -> float:
        steps = self.layers + sum(min(left + 1, self.layers - 1) for left in range(self.tail))
        for_head = steps * self.tails * _STEP_NANOSECONDS + (2 * entered + self.heads) * _WINDOW_NANOSECONDS
        return self.heads * for_head + looked_up * _WINDOW_NANOSECONDS + 1e5

    def sorted(self, windows: Windows) -> _SortedWindows:
        out = _SortedWindows(np.zeros(self.heads + 1, np.int64), *np.empty((2, len(windows)), np.uint32))
        codes, rules = self.comparison.text.codes, (self.size, self.head, self.tail)
        compiled_loops().sort_windows(codes, windows.places, windows.owners, *rules, *out)
        return out

    def prepare(self, dtype: type) -> None:
        """The distances between heads, and what a window at each distance brings to each layer."""
        digits = np.arange(self.heads)[:, None] // self.size ** np.arange(self.head) % self.size
        self.distances = np.zeros((self.heads, self.heads), np.uint8)
        for digit in digits.T:
            self.distances += digit[:, None] != digit
        weights = np.zeros((self.head + 1, self.layers), object)
        for d, left in np.ndindex(weights.shape):
            terms = self.comparison.profile.coefficients.items()
            weights[d, left] = sum(c * masks_covering(self.head, d, gaps - left) for gaps, c in terms)
        # Unsigned sums wrap around, so negative terms are harmless as long as the result fits.
        wrapped = weights if dtype is np.float64 else weights % (np.iinfo(dtype).max + 1)
        self.weights: Array = wrapped.astype(dtype)

    def add(
        self, entered: _SortedWindows, lanes: Array, amounts: Array, asking: _SortedWindows, out: Array
    ) -> None:
        """Each entered window adds its owner's amount in its owner's lane. Row i of `out` is for owner i."""
        layers = _aligned((self.layers, self.tails, out.shape[1]), self.weights.dtype)
        zero_entry = tuple(layers[0, 0])
        rules = self.size, self.tail, self.distances, self.weights
        pieces = self.nanoseconds(len(entered.tails), len(asking.tails)) / BETWEEN_CHECKPOINTS
        for cut in spans(self.heads, 1 + int(pieces)):
            checkpoint()
            compiled_loops().add_by_tables(
                *rules, cut.start, cut.stop, *entered, lanes, amounts, *asking, zero_entry, layers, out
            )


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Zeros in which no vector straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def gram(comparison: Comparison, out: Array) -> Strategy:
    rows, columns = comparison.rows, comparison.columns
    entry = comparison.profile.values[0] * int(rows.counts.max())
    value = entry * int(columns.counts.max())
    narrow, wide = (np.uint16, np.uint32) if entry < 2**16 and value < 2**32 else (np.uint32, np.uint64)
    tables = _LookupTables(comparison, _VECTOR_BYTES, _CACHED_BYTES)
    if entry >= 2**32 or value >= 2**64 or not tables.fits:
        return _NEVER
    lanes = _VECTOR_BYTES // np.dtype(narrow).itemsize
    batches = spans(rows.n_strings, -(-rows.n_strings // lanes))[::-1]

    def run() -> None:
        tables.prepare(narrow)
        asking = tables.sorted(columns)

        def add(batch: slice) -> None:
            own = rows.take(slice(rows.ends[batch.start], rows.ends[batch.stop]))
            entered = tables.sorted(Windows(own.places, own.owners - np.uint32(batch.start), lanes))
            sums = _aligned((batch.stop if comparison.same else columns.n_strings, lanes), np.dtype(wide))
            tables.add(entered, np.arange(lanes, dtype=np.uint32), np.ones(lanes, narrow), asking, sums)
            out[batch, : len(sums)] += sums.T[: batch.stop - batch.start]

        each(add, batches)

    for_batch = tables.nanoseconds(len(rows) / len(batches), len(columns) * comparison.share)
    return Strategy(len(batches) * for_batch + (len(rows) + len(columns)) * _SORT_NANOSECONDS, run)


def times(comparison: Comparison, coefficients: Array, out: Array) -> Strategy:
    rows, columns = comparison.rows, comparison.columns
    tables = _LookupTables(comparison, 8, MOST_BYTES // 4)
    if not tables.fits:
        return _NEVER

    def run() -> None:
        tables.prepare(np.float64)
        entered, asking = each(tables.sorted, [columns, rows])

        def add(outputs: range) -> None:
            for output in outputs:
                sums, lanes = np.zeros((rows.n_strings, 1)), np.zeros(columns.n_strings, np.uint32)
                tables.add(entered, lanes, np.array(coefficients[:, output], np.float64), asking, sums)
                out[:, output] += sums[:, 0]

        each(add, [range(cut.start, cut.stop) for cut in spans(out.shape[1], 4)])  # four tables at a time

    for_output = 2 * tables.nanoseconds(len(columns), len(rows))  # these tables are not in cache
    return Strategy(coefficients.shape[1] * for_output + (len(rows) + len(columns)) * _SORT_NANOSECONDS, run)
