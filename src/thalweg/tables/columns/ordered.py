"""Columns whose levels have an order: sizes, grades, stages."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse

from thalweg.tables import cells
from thalweg.tables.blocks import FeatureBlock, stack_dense
from thalweg.tables.columns.base import (
    EncoderOptions,
    Examples,
    Feature,
    Statistics,
    Unusable,
    Variable,
    first_of,
    missing_part,
)
from thalweg.tables.columns.symbol import GAP, UNKNOWN, Levels, Symbol
from thalweg.tables.messages import Remark, TableError, listing, quote


@dataclass
class Ordered(Symbol):
    """An indicator of reaching each level but the first, so that the penalty keeps neighbours alike.

    `levels` run from lowest to highest. A missing value counts as the median; `pooled_share` is their share.
    """

    kind: ClassVar[str] = "ordered"

    @classmethod
    def of(cls, name: str, levels: pl.Series) -> Self:
        keys = cells.keys(levels)
        if len(keys) < 2 or keys.has_nulls() or keys.is_duplicated().any():
            raise TableError(f"the order of {quote(name)} needs two or more different levels, and no blank.")
        return cls(name, cells.spellings(levels).to_list())

    def _gap(self, codes: dict[str | None, int]) -> int:
        return GAP  # a level `None`, below `Low`, is not what a blank cell means

    def _complaint(self, parsed: Levels, codes: np.ndarray) -> list[Remark]:
        rows = np.flatnonzero(codes == UNKNOWN)
        complaint = f"is not among the ordered levels {listing(self.levels, most=12)}"
        return [
            Remark(self.name, row, first_of(parsed.text[int(parsed.places[row])], complaint, len(rows)))
            for row in rows[:1].tolist()
        ]

    def summarise(self, parsed: Levels) -> Statistics:
        codes = self._match(parsed.text)[parsed.places]
        for remark in self._complaint(parsed, codes):
            raise TableError(replace(remark, text=f"{remark.text}. Add it to the order."))
        return {"levels": np.bincount(codes[codes >= 0], minlength=len(self.levels))}

    def finish(self, statistics: Statistics, rows: int, options: EncoderOptions) -> Self:
        counts = statistics["levels"]
        if counts.max() in (0, rows):
            raise Unusable("constant" if counts.any() else "empty")
        return replace(self, shares=(counts / rows).tolist(), pooled_share=float(1 - counts.sum() / rows))

    def encode(self, parsed: Levels, remarks: list[Remark]) -> list[FeatureBlock]:
        return self._steps(self._codes(parsed, remarks))

    def variables(self) -> list[Variable]:
        return [Variable(self.name, self.name, "ordered", [str(level) for level in self.levels])]

    def variable_values(self, parsed: Levels, remarks: list[Remark]) -> list[FeatureBlock]:
        codes = self._codes(parsed, remarks)
        return [np.where(codes < 0, np.nan, codes)]

    def _codes(self, parsed: Levels, remarks: list[Remark]) -> np.ndarray:
        codes = self._match(parsed.text)[parsed.places]
        for remark in self._complaint(parsed, codes):
            remarks.append(replace(remark, text=f"{remark.text} and counts as missing."))
        return codes

    def _steps(self, codes: np.ndarray) -> list[FeatureBlock]:
        median = np.searchsorted(np.cumsum(self.shares), (1 - self.pooled_share) / 2)
        filled = np.where(codes < 0, median, codes)
        steps: list[FeatureBlock] = [filled >= level for level in range(1, len(self.levels))]
        return [*steps, codes < 0] if self.pooled_share else steps

    def features(self) -> list[Feature]:
        names = [f"{self.name}>={level}" for level in self.levels[1:]] + [f"{self.name}=(missing)"]
        shares = [*np.cumsum(self.shares[:0:-1])[::-1].tolist(), self.pooled_share]
        return list(map(Feature.indicator, names, shares))[: self.n_features]

    @property
    def n_features(self) -> int:
        return super().n_features - 1

    @property
    def entries(self) -> float:
        return float(np.arange(len(self.shares)) @ self.shares)

    def describe(self) -> str:
        return f"ordered, {' < '.join(map(str, self.levels))}{missing_part(self.pooled_share)}"

    def examples(self) -> list[Examples]:
        count = self.n_features + 1
        codes = np.append(np.arange(len(self.levels)), -1)[:count]
        features = sparse.csr_array(stack_dense(self._steps(codes), count))
        shares = np.append(self.shares, self.pooled_share)[:count]
        return [Examples(self.name, [*self.levels, "(missing)"][:count], features, shares)]
