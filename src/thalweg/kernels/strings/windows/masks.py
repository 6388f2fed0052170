"""The route that counts patterns, one mask of wildcards at a time. It is linear in the strings' lengths."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each, fold, spans
from thalweg.kernels.strings.points import BETWEEN_CHECKPOINTS, MOST_BYTES, Strategy, add_dense_products
from thalweg.kernels.strings.windows.comparison import Comparison, compiled_loops
from thalweg.kernels.strings.windows.profiles import HammingProfile
from thalweg.matrices import Sparse
from thalweg.matrices.base import FLOPS_PER_NANOSECOND

_WINDOW_NANOSECONDS = 12.0  # to find one window's pattern in a hash table, apart from reading it
_INDEX_NANOSECONDS = 15.0  # to put one count into an inverted index and look it up
_PRODUCT_NANOSECONDS = 1.2  # for two strings that share a pattern
_MASK_NANOSECONDS = 1e5  # Python's share
_WINDOW_BYTES = 60  # of the counts and the hash table for one mask
_MOST_GROUPED = 8  # masks that share one pass over the Gram matrix

Counts: TypeAlias = scipy.sparse.csr_array


def window_nanoseconds(profile: HammingProfile) -> float:
    return profile.masks * (_WINDOW_NANOSECONDS + profile.length - profile.max_distance)


def setup_nanoseconds(profile: HammingProfile) -> float:
    return (3 + profile.masks) * _MASK_NANOSECONDS


def _windows(comparison: Comparison) -> int:
    return len(comparison.rows) + (0 if comparison.same else len(comparison.columns))


def _counting_nanoseconds(comparison: Comparison) -> float:
    return _windows(comparison) * window_nanoseconds(comparison.profile) + setup_nanoseconds(
        comparison.profile
    )


def _patterns(comparison: Comparison, gaps: int) -> int:
    """At most how many patterns occur under one mask."""
    return min(comparison.text.n_letters ** (comparison.profile.length - gaps), _windows(comparison))


def _groups(comparison: Comparison) -> Iterator[tuple[int, list[partial[Counts]]]]:
    """A coefficient, and for a few of its masks a call that counts: the rows, then any other columns."""
    profile, text, places, ends = (
        comparison.profile,
        comparison.text,
        comparison.rows.places,
        comparison.rows.ends,
    )
    if not comparison.same:
        places, ends = (
            np.append(places, comparison.columns.places),
            np.append(ends, ends[-1] + comparison.columns.ends[1:]),
        )

    def count(kept: tuple[int, ...]) -> Counts:
        most, exact = _patterns(comparison, profile.length - len(kept)), text.n_letters ** len(kept) < 2**64
        counts, columns = np.empty(len(places)), np.empty(len(places), np.int32)
        starts, rules = np.empty(len(ends), np.int32), (np.array(kept, np.int64), text.n_letters, most, exact)
        n_patterns = compiled_loops().count_patterns(
            text.codes, places, ends, *rules, counts, columns, starts
        )
        return Counts(
            (counts[: starts[-1]], columns[: starts[-1]], starts), shape=(len(ends) - 1, n_patterns)
        )

    together = max(1, min(_MOST_GROUPED, MOST_BYTES // (_WINDOW_BYTES * len(places))))
    for gaps, coefficient in profile.coefficients.items():
        masks = itertools.combinations(range(profile.length), profile.length - gaps)
        while group := list(itertools.islice(masks, together)):
            yield coefficient, [partial(count, kept) for kept in group]


def _sides(comparison: Comparison, counts: Counts) -> tuple[Counts, Counts]:
    return (
        (counts, counts)
        if comparison.same
        else (counts[: comparison.rows.n_strings], counts[comparison.rows.n_strings :])
    )


def _dense_nanoseconds(comparison: Comparison, n_patterns: int) -> float:
    n_rows, n_columns = comparison.rows.n_strings, comparison.columns.n_strings
    if 16 * (n_rows + n_columns) * n_patterns > MOST_BYTES:
        return math.inf
    return (
        n_rows * n_columns * (1 + 2 * n_patterns / FLOPS_PER_NANOSECOND)
        + 2.0 * (n_rows + n_columns) * n_patterns
    )


def _add_products(comparison: Comparison, coefficient: int, group: list[partial[Counts]], out: Array) -> None:
    def indexed(count: partial[Counts]) -> tuple[Counts, Counts, float]:
        rows, columns = _sides(comparison, count())
        index = columns.T.tocsr()
        return rows, index, _PRODUCT_NANOSECONDS * float(np.diff(index.indptr)[rows.indices].sum())

    sparse, nanoseconds = [], 0.0
    for rows, index, cost in each(indexed, group):
        if _dense_nanoseconds(comparison, rows.shape[1]) < cost:
            add_dense_products(rows.toarray() * float(coefficient), index.toarray().T, out, comparison.same)
        else:
            sparse.append([array for m in (rows, index) for array in (m.data, m.indices, m.indptr)])
            nanoseconds += cost

    def add(cut: slice) -> None:
        for arrays in sparse:
            compiled_loops().add_shared(
                *arrays, float(coefficient), cut.start, cut.stop, comparison.same, out
            )

    # Bands of a few megabytes stay in cache from one mask to the next.
    each(add, spans(len(out), 1 + int(max(nanoseconds / BETWEEN_CHECKPOINTS, out.nbytes / 2**22)))[::-1])


def gram(comparison: Comparison, out: Array) -> Strategy:
    profile, rows, columns = comparison.profile, comparison.rows, comparison.columns
    nanoseconds = (
        _counting_nanoseconds(comparison) + profile.masks * _windows(comparison) * _INDEX_NANOSECONDS
    )
    for gaps in profile.coefficients:
        patterns = _patterns(comparison, gaps)
        shared = len(rows) * len(columns) * comparison.agreement ** (profile.length - gaps)
        shared = min(shared, rows.n_strings * columns.n_strings * patterns)
        products = min(shared * _PRODUCT_NANOSECONDS, _dense_nanoseconds(comparison, patterns))
        nanoseconds += math.comb(profile.length, gaps) * products * comparison.share
    largest = profile.magnitude * int(rows.counts.max()) * int(columns.counts.max())
    if min(profile.coefficients.values(), default=0) < 0 and largest > 2**53:
        nanoseconds *= 10  # terms that cancel would round: worth avoiding, but not at any price

    def run() -> None:
        for group in _groups(comparison):
            _add_products(comparison, *group, out)

    return Strategy(nanoseconds, run)


def times(comparison: Comparison, coefficients: Array, out: Array) -> Strategy:
    def product(coefficient: int, count: partial[Counts]) -> Array:
        rows, columns = _sides(comparison, count())
        total = np.empty_like(out)
        for cut in spans(out.shape[1], 1 + 64 * rows.shape[1] * out.shape[1] // MOST_BYTES):
            total[:, cut] = rows @ (columns.T @ coefficients[:, cut])
        return float(coefficient) * total

    def add(term: Array) -> None:
        np.add(out, term, out=out)

    def run() -> None:
        for coefficient, group in _groups(comparison):
            fold(partial(product, coefficient), group, add)

    products = comparison.profile.masks * _windows(comparison) * (3.0 + coefficients.shape[1])
    return Strategy(_counting_nanoseconds(comparison) + products, run)


def features(comparison: Comparison) -> Strategy | None:
    """All counts side by side, if they are real and fit. The cost is that of one product with them."""
    profile = comparison.profile
    entries = sum(
        math.comb(profile.length, gaps)
        * int(np.minimum(comparison.rows.counts, _patterns(comparison, gaps)).sum())
        for gaps in profile.coefficients
    )
    room = 12 * entries + profile.masks * (1000 + 4 * comparison.rows.n_strings)
    if not entries or room > MOST_BYTES or min(profile.coefficients.values()) < 0:
        return None

    def scaled(coefficient: int, count: partial[Counts]) -> Counts:
        return count() * math.sqrt(coefficient)

    def run() -> Sparse:
        parts = [part for c, group in _groups(comparison) for part in each(partial(scaled, c), group)]
        return Sparse.from_scipy(scipy.sparse.hstack(parts, format="csr"))

    return Strategy(_PRODUCT_NANOSECONDS * entries, run)
