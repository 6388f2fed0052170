"""Columns of symbols: colours, makes, countries."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from thalweg._runtime.caching import cached_property
from thalweg.tables import cells
from thalweg.tables.blocks import FeatureBlock, OneHot
from thalweg.tables.columns.base import (
    Column,
    EncoderOptions,
    Examples,
    Feature,
    Statistics,
    Unusable,
    Variable,
    bars,
    first_of,
    missing_part,
    percent,
)
from thalweg.tables.columns.statistics import Counts
from thalweg.tables.messages import Remark, counted

UNKNOWN, GAP = -1, -2  # the codes of cells that match no level
_GAPS = (None, *cells.MISSING_MARKERS)
_LEAST_COVER = 0.1  # a column whose common levels cover less than this is identifiers
_FEW_REPEATS = 4000  # divided by `max_levels`; levels that cover a tenth repeat five times more in a glance
_MUCH_POOLED = 0.3  # of the rows; the column may hold numbers or dates in a spelling that is not known
_SURPRISING_RISE = 0.25  # in the share of pooled rows, from training to new data
# People add a full stop, and a spreadsheet drops the zeros of `01234`.
_KEY = cells.KEY.str.replace(r"^0+([0-9]+)$|(\pL\pL)\.$", "${1}${2}")


def _keys(text: pl.Series) -> list[str | None]:
    return text.to_frame().select(_KEY).to_series().to_list()


class Levels(NamedTuple):
    text: pl.Series
    places: np.ndarray  # of each row in `text`


@dataclass
class Symbol(Column):
    """One indicator for each common level, and one for the rare and unseen levels together."""

    levels: list[str | None] = field(default_factory=list)  # commonest first; None is a blank cell
    shares: list[float] = field(default_factory=list)
    pooled_share: float = 0.0

    kind: ClassVar[str] = "symbol"

    @classmethod
    def plan(cls, values: pl.Series, preview: pl.Series, options: EncoderOptions) -> Self:
        if values.dtype == pl.String and options.min_rows > 1:
            repeats = cells.PREVIEW_CELLS - preview.n_unique()
            if repeats < min(_FEW_REPEATS // options.max_levels, 0.01 * cells.PREVIEW_CELLS):
                raise Unusable("identifiers")
        return cls(values.name)

    def read(self, values: pl.Series, remarks: list[Remark]) -> Levels:
        return Levels(*cells.distinct(cells.as_text(values)))

    def summarise(self, parsed: Levels) -> Statistics:
        return {"levels": Counts.of(parsed.text, np.bincount(parsed.places, minlength=len(parsed.text)))}

    def finish(self, statistics: Statistics, rows: int, options: EncoderOptions) -> Self:
        values, counts = statistics["levels"].frame
        seen = cells.fold_levels(values, counts, _KEY)
        if len(seen) == 1:
            raise Unusable("empty" if seen["key"][0] is None else "constant")
        counts = seen["rows"].to_numpy()
        kept = min(options.max_levels, np.count_nonzero(counts >= options.min_rows))
        blank = np.where(seen["key"].is_null().to_numpy(), counts, 0)
        if (counts - blank)[:kept].sum() < _LEAST_COVER * (rows - blank.sum()):
            raise Unusable("identifiers")
        levels, shares = seen["spelling"][:kept].to_list(), (counts[:kept] / rows).tolist()
        return replace(self, levels=levels, shares=shares, pooled_share=float(1 - counts[:kept].sum() / rows))

    @cached_property
    def _by_spelling(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _by_key(self) -> dict[str | None, int]:
        """The level of each key. `NA` may be a level itself; if not, it matches training's missing cells."""
        codes = {key: code for code, key in enumerate(_keys(pl.Series(self.levels, dtype=pl.String)))}
        return dict.fromkeys(_GAPS, self._gap(codes)) | codes

    def _gap(self, codes: dict[str | None, int]) -> int:
        return min((codes[key] for key in _GAPS if key in codes), default=GAP)

    def _match(self, text: pl.Series) -> np.ndarray:
        """The level of each cell, or else `GAP` or `UNKNOWN`."""
        codes = np.array([self._by_spelling.get(cell, UNKNOWN) for cell in text.to_list()], dtype=np.int32)
        if len(rest := np.flatnonzero(codes < 0)):
            codes[rest] = [self._by_key.get(key, UNKNOWN) for key in _keys(text.gather(rest))]
        return codes

    def encode(self, parsed: Levels, remarks: list[Remark]) -> list[FeatureBlock]:
        return [OneHot(self._codes(parsed, remarks), self.n_features)]

    def _codes(self, parsed: Levels, remarks: list[Remark]) -> np.ndarray:
        """Each row's level, or −1."""
        codes = self._match(parsed.text)
        if (codes == UNKNOWN).any():
            rows = np.flatnonzero((codes == UNKNOWN)[parsed.places])
            expected = self.pooled_share + _SURPRISING_RISE if self.pooled_share else 0
            if len(rows) > expected * len(parsed.places):
                cell = parsed.text[int(parsed.places[rows[0]])]
                text = first_of(cell, "is not a level that the model knows", len(rows))
                text += " and counts as a rare one." if self.pooled_share else " and has no effect."
                remarks.append(Remark(self.name, int(rows[0]), text, routine=True))
        codes[codes < 0] = len(self.levels) if self.pooled_share else -1
        return codes.take(parsed.places)

    def _labelled(self) -> tuple[list[str], list[float]]:
        labels = [level or "(missing)" for level in self.levels]
        return [*labels, "(other)"][: self.n_features], [*self.shares, self.pooled_share][: self.n_features]

    def variables(self) -> list[Variable]:
        return [Variable(self.name, self.name, "levels", self._labelled()[0])]

    def variable_values(self, parsed: Levels, remarks: list[Remark]) -> list[FeatureBlock]:
        return [self._codes(parsed, remarks)]

    def features(self) -> list[Feature]:
        return [
            Feature.indicator(f"{self.name}={label}", p) for label, p in zip(*self._labelled(), strict=True)
        ]

    @property
    def n_features(self) -> int:
        return len(self.levels) + (self.pooled_share > 0)

    @property
    def note(self) -> str:
        numbered = all(level.removesuffix(".0").isdigit() for level in self.levels if level)
        if numbered:
            return "numbers are read as codes, without an order"
        pooled = f"cells are read as symbols, and {percent(self.pooled_share)} are too rare to be used"
        return pooled if self.pooled_share > _MUCH_POOLED else ""

    def describe(self) -> str:
        gap = self._by_key[None]
        pooled = (
            f", and rare ones pooled in {percent(self.pooled_share)} of rows" if self.pooled_share else ""
        )
        missing = missing_part(0 if gap == GAP else self.shares[gap])
        return f"symbol, {counted(len(self.levels), 'level')}{pooled}{missing}"

    def examples(self) -> list[Examples]:
        return [bars(self.name, *self._labelled(), 0, self.n_features)]
