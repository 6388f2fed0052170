"""Columns of true and false."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.base import EncoderOptions, Examples, Variable, missing_part, percent
from thalweg.tables.columns.number import Number
from thalweg.tables.quantities import Quantities

WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0}
_SPELLINGS = {**WORDS, "1": 1.0, "0": 0.0, "t": 1.0, "f": 0.0}


@dataclass
class Flag(Number):
    """The numbers 1 and 0, written as booleans, `true` and `false`, `yes` and `no`, or `Y` and `N`."""

    kind: ClassVar[str] = "flag"
    noun: ClassVar[str] = "true or false"

    @classmethod
    def plan(cls, values: pl.Series, preview: pl.Series, options: EncoderOptions) -> Self | None:
        return cls(values.name) if cls.recognises(values, preview) else None

    @staticmethod
    def recognises(values: pl.Series, preview: pl.Series) -> bool:
        if values.dtype != pl.String:
            return values.dtype == pl.Boolean
        if not any(cell.strip().lower() in WORDS for cell in preview.head(1)):
            return False  # a quick way out for most columns
        distinct = values.unique()
        return (cells.keys(distinct).is_in(list(WORDS)).fill_null(False) | cells.is_missing(distinct)).all()

    def _parse(self, values: pl.Series) -> Quantities:
        if values.dtype == pl.Boolean:
            return Quantities(cells.floats(values))
        distinct, index = cells.distinct(cells.as_text(values))
        return Quantities(np.array([_SPELLINGS.get(key, np.nan) for key in cells.keys(distinct)])[index])

    def variables(self) -> list[Variable]:
        return [Variable(self.name, self.name, "ordered", ["false", "true"])]

    def describe(self) -> str:
        return f"true or false, {percent(self.distributions[0].mean)} true{missing_part(self.missing_share)}"

    def examples(self) -> list[Examples]:
        given, true = self.distributions[0].share, self.distributions[0].mean
        cases = {"false": (0.0, given * (1 - true)), "true": (1.0, given * true)}
        return [self._cases(self.name, cases | {"(missing)": (np.nan, self.missing_share)})]
