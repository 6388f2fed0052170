"""The kinds of column. A new kind is one subclass of `Column`, added to `KINDS`."""

import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.base import Block, Column, Feature, Unusable
from thalweg.tables.columns.date import Date
from thalweg.tables.columns.flag import Flag
from thalweg.tables.columns.number import Number
from thalweg.tables.columns.symbol import Symbol

__all__ = ["KINDS", "Block", "Column", "Feature", "Unusable", "learn_column"]

# The first kind that recognises a column gets it. Class names and fields are part of the file format.
KINDS: tuple[type[Column], ...] = (Flag, Number, Date, Symbol)

_PROSE = 100  # bytes a cell, on average


def learn_column(values: pl.Series, min_rows: int, max_levels: int) -> Column:
    """Learn how to encode a column, or raise `Unusable` with the reason to leave it out."""
    if not cells.are_plain(values):
        raise Unusable("not numbers, dates or text")
    if values.null_count() == len(values):
        raise Unusable("empty")
    if _is_prose(values):
        raise Unusable("identifiers or free text")
    kind = next(kind for kind in KINDS if kind.recognises(values))
    return kind.learn(values, min_rows, max_levels)


def _is_prose(values: pl.Series) -> bool:
    """Spares the kinds from parsing megabytes of text that none of them can use."""
    if values.dtype != pl.String or values.str.len_bytes().sum() < _PROSE * values.count():
        return False
    return values.is_unique().sum() > 0.9 * values.count()
