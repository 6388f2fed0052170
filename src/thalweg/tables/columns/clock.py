"""Columns of times of day."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from thalweg.tables import cells, dates
from thalweg.tables.columns.base import EncoderOptions
from thalweg.tables.columns.number import Number
from thalweg.tables.messages import quote
from thalweg.tables.quantities import Notation, Quantities

_FEW_TIMES = 12  # up to here, shifts and ratios such as `16:10` are better read as symbols
_MOSTLY = 0.95  # of the cells must be times


@dataclass
class Clock(Number):
    """Hours since midnight, from a time type or text like `17:30` or `5:30 pm`."""

    noun: ClassVar[str] = "a time of day"

    @classmethod
    def plan(cls, values: pl.Series, preview: pl.Series, options: EncoderOptions) -> Self | None:
        if values.dtype != pl.String:
            return cls(values.name, Notation(units=["h"])) if values.dtype == pl.Time else None
        if not any(":" in cell for cell in preview.head(3)) or preview.n_unique() <= _FEW_TIMES:
            return None
        hours = dates.hours(preview)
        rows = np.flatnonzero(~np.isnan(hours)).tolist()
        if len(rows) < _MOSTLY * len(preview):
            return None
        note = f"cells like {quote(preview[rows[0]].strip())} are read as {hours[rows[0]]:.4g} hours"
        return cls(values.name, Notation(units=["h"], note=note))

    def _parse(self, values: pl.Series) -> Quantities:
        if values.dtype == pl.Time:
            return Quantities(cells.floats(values))
        text, index = cells.distinct(cells.as_text(values))
        return Quantities(dates.hours(text)[index])
