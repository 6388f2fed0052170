"""Columns of free text, from product names to reviews."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse

from thalweg._runtime.caching import cached_property
from thalweg._runtime.threads import each
from thalweg.tables import cells
from thalweg.tables.blocks import FeatureBlock
from thalweg.tables.columns.base import (
    Column,
    EncoderOptions,
    Examples,
    Feature,
    Statistics,
    Unusable,
    Variable,
)
from thalweg.tables.columns.statistics import Counts
from thalweg.tables.messages import Remark, counted
from thalweg.tables.terms import UNSPACED, TermCounts, count_terms

_LOST_AS_SYMBOLS = 0.05  # if no more of the cells are rare levels, indicators serve better than words
_FEW_LEVELS = 30  # so they do for this few, unless most are rare
_FEW_TERMS = 20_000  # are looked up one by one, since each cast to an Enum first indexes the whole vocabulary


@dataclass
class Text(Column):
    """Tf-idf of words and pairs of words. Each row has length 1, as a symbol or a standardised number has."""

    vocabulary: str = ""  # a term on each line, commonest first
    frequencies: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the rows that hold each term
    rows: int = 0

    kind: ClassVar[str] = "text"

    @classmethod
    def plan(cls, values: pl.Series, preview: pl.Series, options: EncoderOptions) -> Self | None:
        if values.dtype != pl.String:
            return None
        several = preview.str.contains(rf"\w\W*\s\W*\w|{UNSPACED}{{5}}")
        if 2 * several.sum() <= len(preview):
            return None
        if (
            2 * preview.n_unique() <= cells.PREVIEW_CELLS
        ):  # else the answer is plain, and folding pages is slow
            seen = cells.levels(values.filter(cells.may_be_filled(values)))["rows"].to_numpy()
            lost = 1 - seen[seen >= options.min_rows][: options.max_levels].sum() / seen.sum()
            if (
                lost <= (_LOST_AS_SYMBOLS if len(seen) > _FEW_LEVELS else 0.5)
                and len(seen) <= options.max_levels
            ):
                return None
        return cls(values.name)

    def read(self, values: pl.Series, remarks: list[Remark]) -> list[TermCounts]:
        text = cells.as_text(values)
        return count_terms(text.set(pl.Series(~cells.may_be_filled(text)), None))

    def summarise(self, parsed: list[TermCounts]) -> Statistics:
        return {"terms": Counts.total([Counts.of(run.names, np.diff(run.counts.indptr)) for run in parsed])}

    def finish(self, statistics: Statistics, rows: int, options: EncoderOptions) -> Self:
        terms, frequencies = statistics["terms"].commonest(options.max_terms, options.min_rows)
        if len(terms) == 0:
            raise Unusable("text in which no word repeats")
        return replace(
            self, vocabulary="\n".join(terms.to_list()), frequencies=frequencies.to_numpy(), rows=rows
        )

    @cached_property
    def _terms(self) -> pl.Enum:
        return pl.Enum(self.vocabulary.split("\n"))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.vocabulary.split("\n"))}

    @cached_property
    def _idf(self) -> np.ndarray:
        return 1 + np.log((1 + self.rows) / (1 + self.frequencies))

    def encode(self, parsed: list[TermCounts], remarks: list[Remark]) -> list[FeatureBlock]:
        few = sum(len(run.names) for run in parsed) <= _FEW_TERMS
        weigh = partial(self._weigh, self._places if few else self._terms)
        return [sparse.vstack(each(weigh, parsed), format="csr")]

    def variables(self) -> list[Variable]:
        return [Variable(self.name, self.name, self.kind, vocabulary=self.vocabulary)]

    def variable_values(self, parsed: list[TermCounts], remarks: list[Remark]) -> list[FeatureBlock]:
        return self.encode(parsed, remarks)

    def _weigh(self, terms: pl.Enum | dict[str, int], parsed: TermCounts) -> sparse.csr_array:
        if isinstance(terms, dict):
            places = pl.Series([terms.get(name) for name in parsed.names.to_list()], dtype=pl.UInt32)
        else:
            places = parsed.names.cast(terms, strict=False).to_physical()
        known = places.is_not_null().arg_true().to_numpy()
        features = places.drop_nulls().to_numpy().astype(np.int32)
        order = np.argsort(features)
        counts = parsed.counts[:, known[order]].tocsr()
        indices = features[order].take(counts.indices)
        weights = np.log(counts.data)
        weights += 1
        weights *= self._idf.take(indices)
        sizes = np.diff(counts.indptr)
        lengths = np.sqrt(np.add.reduceat(weights**2, counts.indptr[:-1][sizes > 0]))
        weights /= np.repeat(lengths, sizes[sizes > 0])
        return sparse.csr_array((weights, indices, counts.indptr), shape=(len(sizes), self.n_features))

    def _typical(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The terms, their shares of the rows, and the weight of each in a text of typical length."""
        shares = self.frequencies / self.rows
        return self.vocabulary.split("\n"), shares, np.minimum(1, self._idf / np.sqrt(shares @ self._idf**2))

    def features(self) -> list[Feature]:
        terms, shares, weights = self._typical()
        spreads = (weights * np.sqrt(shares * (1 - shares))).tolist()
        return list(map(Feature, (f"{self.name}: {term}" for term in terms), spreads, shares.tolist()))

    @property
    def n_features(self) -> int:
        return len(self.frequencies)

    @property
    def entries(self) -> float:
        return float(self.frequencies.sum() / self.rows)

    @property
    def note(self) -> str:
        return f"cells are read as {self.describe()}"

    def describe(self) -> str:
        return f"text, {counted(self.n_features, 'term')} of one or two words"

    def examples(self) -> list[Examples]:
        terms, shares, weights = self._typical()
        return [Examples(self.name, terms, sparse.diags_array(weights, format="csr"), shares)]
