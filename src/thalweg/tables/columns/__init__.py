"""The kinds of column. A new kind is one subclass of `Column`, added to `KINDS`."""

import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.base import Column, Examples, Feature, Settings, Statistics, Unusable
from thalweg.tables.columns.clock import Clock
from thalweg.tables.columns.date import Date
from thalweg.tables.columns.flag import Flag
from thalweg.tables.columns.number import Number
from thalweg.tables.columns.ordered import Ordered
from thalweg.tables.columns.scale import Scale
from thalweg.tables.columns.symbol import Symbol
from thalweg.tables.columns.text import Text

__all__ = [
    "Clock",
    "Column",
    "Date",
    "Examples",
    "Feature",
    "Flag",
    "Number",
    "Ordered",
    "Scale",
    "Settings",
    "Statistics",
    "Symbol",
    "Text",
    "Unusable",
    "plan_column",
]

# The first kind that takes a column gets it. Only the user can say that a column is `Ordered`.
KINDS: tuple[type[Column], ...] = (Number, Flag, Date, Clock, Text, Symbol)


def plan_column(values: pl.Series, settings: Settings) -> Column:
    """How to read a column like this sample, or `Unusable` with the reason to leave it out."""
    if not cells.are_plain(values):
        raise Unusable("not numbers, dates or text")
    glance = cells.glance(values)
    return next(column for kind in KINDS if (column := kind.plan(values, glance, settings)) is not None)
