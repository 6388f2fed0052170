"""Columns of true and false."""

from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.number import Number

_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_SPELLINGS = {**_WORDS, "1": 1.0, "0": 0.0}


@dataclass
class Flag(Number):
    """The numbers 1 and 0, written as booleans, `true` and `false`, or `yes` and `no`."""

    noun: ClassVar[str] = "true or false"

    @staticmethod
    def parse(values: pl.Series) -> pl.Series:
        return cells.per_value(
            values,
            lambda text: cells.keys(text).replace_strict(_SPELLINGS, default=None, return_dtype=pl.Float64),
        )

    @classmethod
    def recognises(cls, values: pl.Series) -> bool:
        if values.dtype != pl.String:
            return values.dtype == pl.Boolean
        distinct = values.unique()
        if len(distinct) > 10 * len(_WORDS) or distinct.cast(pl.Float64, strict=False).count():
            return False  # a quick way out for most columns
        known = cells.keys(distinct).is_in(list(_WORDS)).fill_null(False)
        return known.any() and (known | cells.is_missing(distinct)).all()
