"""Columns of symbols: colours, makes, countries."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.base import Block, Column, Feature, Unusable, one_hot
from thalweg.tables.messages import Remark, quote

_LEAST_COVER = 0.1  # a column whose common levels cover less than this is identifiers or prose
_QUANTITY = r"^-?[0-9.,]+ ?[^0-9]{1,10}$"
_SURPRISING_RISE = 0.25  # in the share of pooled rows, from training to new data


@dataclass
class Symbol(Column):
    """One indicator for each common level, and one for the rare and unseen levels together."""

    levels: list[str | None]  # commonest first; None is a blank cell
    shares: list[float]
    pooled_share: float

    @classmethod
    def recognises(cls, values: pl.Series) -> bool:
        return True

    @classmethod
    def learn(cls, values: pl.Series, min_rows: int, max_levels: int) -> Self:
        seen = cells.levels(values)
        if len(seen) == 1:
            raise Unusable("constant")
        kept = seen.filter(pl.col("rows") >= min_rows).head(max_levels)
        covered, filled = (frame.drop_nulls("key")["rows"].to_numpy().sum() for frame in (kept, seen))
        if covered < _LEAST_COVER * filled:
            has_units = 2 * seen["key"].str.contains(_QUANTITY).sum() > len(seen)
            raise Unusable(
                "numbers with units: write them plain" if has_units else "identifiers or free text"
            )
        rows = kept["rows"].to_numpy()
        pooled_share = float(1 - rows.sum() / len(values))
        return cls(values.name, kept["spelling"].to_list(), (rows / len(values)).tolist(), pooled_share)

    def features(self) -> list[Feature]:
        features = [
            Feature.indicator(f"{self.name}={level or '(missing)'}", share)
            for level, share in zip(self.levels, self.shares, strict=True)
        ]
        if self.pooled_share:
            features.append(Feature.indicator(f"{self.name}=(other)", self.pooled_share))
        return features

    def encode(self, values: pl.Series, remarks: list[Remark]) -> list[Block]:
        levels = pl.Series(self.levels, dtype=pl.String)
        codes = cells.positions(values, levels).fill_null(-1).to_numpy(writable=True)
        unknown = np.flatnonzero(codes < 0)
        if len(unknown):
            other = len(levels) if self.pooled_share else -1
            # `NA` may be a real level, so it keeps its name; but a gap matches training's gaps however spelt.
            gap = next(iter(cells.is_missing(levels).arg_true()), other)
            is_gap = cells.is_missing(values.gather(unknown)).to_numpy()
            codes[unknown] = np.where(is_gap, gap, other)
            self._remark_on_unseen(values, unknown[~is_gap], remarks)
        return [one_hot(codes, len(levels) + bool(self.pooled_share))]

    def _remark_on_unseen(self, values: pl.Series, rows: np.ndarray, remarks: list[Remark]) -> None:
        expected = self.pooled_share + _SURPRISING_RISE if self.pooled_share else 0
        if len(rows) > expected * len(values):
            first = int(rows[0])
            text = f"{quote(values[first])} is not a level that the model knows"
            text += f" (the first of {len(rows):,} such cells)" if len(rows) > 1 else ""
            text += " and counts as a rare one." if self.pooled_share else " and has no effect."
            remarks.append(Remark(self.name, first, text, routine=True))
