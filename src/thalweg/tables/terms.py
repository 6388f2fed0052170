"""Counting the words and pairs of neighbouring words in texts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from thalweg._runtime.threads import each
from thalweg.tables import cells

# Chinese and Japanese have no spaces, so each of their characters stands for a word.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_WORD = rf"{UNSPACED}|[\w--{UNSPACED}]+"
# Texts are counted in runs, whose work arrays stay in the cache. These sizes also keep two words and a row
# within 63 bits, unless a single text has eight million different words.
_RUN = 2_000_000  # bytes
_OVERHEAD = 32  # bytes for each text


class TermCounts(NamedTuple):
    names: pl.Series  # `word` or `word word`
    counts: sparse.csc_array  # of shape (texts, terms)


def count_terms(texts: pl.Series) -> list[TermCounts]:
    """The terms of successive runs of texts, each run with a vocabulary of its own."""
    ends = np.cumsum(texts.str.len_bytes().fill_null(0).to_numpy() + np.int64(_OVERHEAD))
    edges = _run_edges(ends // _RUN).tolist() if len(texts) else [0, 0]
    return each(_count, [texts[start:stop] for start, stop in pairwise(edges)])


def _count(texts: pl.Series) -> TermCounts:
    words, sequence, rows = _words(texts)
    size = len(words) + 1
    # A term is a number of two digits in base `size`. A single word has the second digit `size - 1`.
    adjacent = np.flatnonzero(rows[1:] == rows[:-1])
    terms = np.concatenate([sequence * size + (size - 1), sequence[adjacent] * size + sequence[adjacent + 1]])
    terms, counts = _tally(terms, np.concatenate([rows, rows[adjacent]]), len(texts))
    first, second = np.divmod(terms, size)
    parts = {"first": words.gather(first), "second": words.extend_constant(None, 1).gather(second)}
    names = pl.DataFrame(parts).select(pl.concat_str(*parts, separator=" ", ignore_nulls=True))
    return TermCounts(names.to_series(), counts)


def _words(texts: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The distinct words, the place among them of each word of the texts in turn, and its text.

    Cutting at spaces is ten times as fast as a pattern, which then needs to see only the distinct pieces.
    """
    pieces = texts.fill_null("").str.split(" ")
    distinct, index = cells.factorise(pieces.explode())
    inside = distinct.str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
    lengths = inside.list.len().to_numpy().astype(np.int64)
    words, places = cells.factorise(inside.filter(lengths > 0).explode().drop_nulls())
    starts = np.concatenate([[0], np.cumsum(lengths)])
    # Row selection of a sparse array expands each piece into its words in one compiled pass.
    table = sparse.csr_array(
        (np.ones(len(places), bool), places, starts), shape=(len(distinct), len(words) + 1)
    )
    expanded = table[index]
    ends = expanded.indptr[np.cumsum(pieces.list.len().to_numpy(), dtype=np.int64)]
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(ends, prepend=0))
    return words, expanded.indices.astype(np.int64), rows


def _tally(terms: np.ndarray, rows: np.ndarray, n_rows: int) -> tuple[np.ndarray, sparse.csc_array]:
    """The distinct terms and their counts in each row, by one sort of (term, row) packed in an integer."""
    bits = n_rows.bit_length()
    terms <<= bits
    terms |= rows
    terms.sort()
    runs = _run_edges(terms)
    entries = terms[runs[:-1]]
    rows = (entries & (2**bits - 1)).astype(np.int32)
    entries >>= bits
    pointers = _run_edges(entries).astype(sparse.get_index_dtype(maxval=len(entries)))
    counts = sparse.csc_array((np.diff(runs).astype(np.int32), rows, pointers), (n_rows, len(pointers) - 1))
    return entries[pointers[:-1]], counts


def _run_edges(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and the end."""
    changes = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    return np.flatnonzero(changes)
