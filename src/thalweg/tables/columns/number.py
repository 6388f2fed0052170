"""Columns of numbers."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.base import Block, Column, Feature, Unusable, one_hot
from thalweg.tables.messages import Remark, TableError, quote
from thalweg.tables.names import words

_IDENTIFIER_WORDS = {"id", "uid", "rowid", "index", "idx", "row", "rownames", "key", "unnamed:"}
_FEW_LEVELS = 10  # up to here, `0, 1, 2, 3+` is better read as symbols
_FEW_STRAYS = 0.05  # a share of words this small is slips, whatever the numbers are like
_ROUNDING = 4 * np.finfo(float).eps


@dataclass
class Number(Column):
    """Standardised. A missing value becomes the mean, with an indicator if training had any."""

    mean: float
    scale: float  # 0 if the values that are present are all equal
    missing_share: float

    noun: ClassVar[str] = "a number"
    parse = staticmethod(cells.numbers)

    @classmethod
    def recognises(cls, values: pl.Series) -> bool:
        if values.dtype != pl.String:
            return values.dtype.is_numeric() or values.dtype in (pl.Duration, pl.Time)
        parsed = cls.parse(values)
        strays = cells.strays(values, parsed)
        if len(strays) <= _FEW_STRAYS * parsed.count():
            return True
        varied = parsed.drop_nulls().n_unique() > _FEW_LEVELS
        return len(strays) < parsed.count() and (varied or values.gather(strays).is_unique().all())

    @classmethod
    def learn(cls, values: pl.Series, min_rows: int, max_levels: int) -> Self:
        parsed = cls._read(values, [], missing_share=1.0)
        present = parsed[~np.isnan(parsed)]
        if len(present) == 0:
            raise Unusable("empty")
        if _is_identifier(values.name, parsed):
            raise Unusable("an identifier")
        mean, scale = mean_and_scale(present)
        if scale == 0 and len(present) == len(parsed):
            raise Unusable("constant")
        return cls(values.name, mean, scale, 1 - len(present) / len(parsed))

    def step(self) -> str:
        return f"+{float(f'{self.scale:.3g}'):,.10g}"

    def features(self) -> list[Feature]:
        features = [Feature(self.name, step=self.step())] if self.scale else []
        if self.missing_share:
            features.append(Feature.indicator(f"{self.name}=(missing)", self.missing_share))
        return features

    def encode(self, values: pl.Series, remarks: list[Remark]) -> list[Block]:
        return self._blocks(self._read(values, remarks, self.missing_share))

    def _blocks(self, parsed: np.ndarray) -> list[Block]:
        missing = np.isnan(parsed)
        blocks: list[Block] = []
        if self.scale:
            blocks.append(np.where(missing, 0.0, (parsed - self.mean) / self.scale))
        if self.missing_share:
            blocks.append(one_hot(np.where(missing, 0, -1), 1))
        return blocks

    @classmethod
    def _read(cls, values: pl.Series, remarks: list[Remark], missing_share: float) -> np.ndarray:
        """The parsed values, NaN where missing or unreadable."""
        parsed = cls.parse(values)
        numbers = parsed.to_numpy()
        for row in np.flatnonzero(np.isinf(numbers))[:1].tolist():
            text = f"{quote(values[row])} is infinite. Give a finite number or leave the cell empty."
            raise TableError(Remark(values.name, row, text))
        rows = cells.strays(values, parsed)
        if len(rows):
            text = f"{quote(values[rows[0]])} is not {cls.noun}"
            text += f" (the first of {len(rows):,} such cells)" if len(rows) > 1 else ""
            if len(rows) > max(2, len(values) * (1 + missing_share) / 2):  # another column altogether
                raise TableError(Remark(values.name, rows[0], f"{text}, as this column was in training."))
            remarks.append(Remark(values.name, rows[0], f"{text} and counts as missing."))
        return numbers


def mean_and_scale(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Mean and standard deviation, without overflow. Variation that is only rounding counts as 0."""
    size = float(np.ldexp(0.5, np.frexp(np.abs(values).max())[1]))  # a power of two divides exactly
    small = values / size
    if np.ptp(small) <= _ROUNDING:
        return float(values[0]), 0.0
    mean = np.average(small, weights=weights)
    return float(mean) * size, float(np.sqrt(np.average((small - mean) ** 2, weights=weights))) * size


def _is_identifier(name: str, values: np.ndarray) -> bool:
    """Distinct whole numbers may well be measurements, so the name has to agree."""
    parts = words(name)
    named = not parts or parts[-1] in _IDENTIFIER_WORDS or parts[0] in ("id", "unnamed:")
    return named and bool(np.all(values == np.round(values))) and len(np.unique(values)) == len(values)
