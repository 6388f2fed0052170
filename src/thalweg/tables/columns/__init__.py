"""The kinds of column. A new kind is one subclass of `Column`, added to `KINDS`."""

import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.base import (
    Column,
    EncoderOptions,
    Examples,
    Feature,
    Statistics,
    Unusable,
    Variable,
)
from thalweg.tables.columns.clock import Clock
from thalweg.tables.columns.date import Date
from thalweg.tables.columns.distribution import Distribution
from thalweg.tables.columns.flag import Flag
from thalweg.tables.columns.number import Number
from thalweg.tables.columns.ordered import Ordered
from thalweg.tables.columns.symbol import Symbol
from thalweg.tables.columns.text import Text

__all__ = [
    "Clock",
    "Column",
    "Date",
    "Distribution",
    "EncoderOptions",
    "Examples",
    "Feature",
    "Flag",
    "Number",
    "Ordered",
    "Statistics",
    "Symbol",
    "Text",
    "Unusable",
    "Variable",
    "plan_column",
]

# The first kind that takes a column gets it. Only the user can say that a column is `Ordered`.
KINDS: tuple[type[Column], ...] = (Number, Flag, Date, Clock, Text, Symbol)


def plan_column(values: pl.Series, options: EncoderOptions) -> Column:
    """How to read a column like this sample, or `Unusable` with the reason to leave it out."""
    if not cells.are_plain(values):
        raise Unusable("not numbers, dates or text")
    preview = cells.preview(values)
    return next(column for kind in KINDS if (column := kind.plan(values, preview, options)) is not None)
