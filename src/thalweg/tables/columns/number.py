"""Columns of numbers."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse

from thalweg.tables import cells, dates
from thalweg.tables.blocks import FeatureBlock, stack_dense
from thalweg.tables.codes import find_gap_code, look_like_codes, names_row_label
from thalweg.tables.columns.base import (
    Column,
    EncoderOptions,
    Examples,
    Feature,
    Statistics,
    Unusable,
    Variable,
    first_of,
    missing_part,
)
from thalweg.tables.columns.distribution import Distribution
from thalweg.tables.columns.statistics import Sketch
from thalweg.tables.messages import Remark, TableError, quote
from thalweg.tables.quantities import Notation, Quantities


@dataclass
class Number(Column):
    """A standardised feature for each unit. A missing value becomes the mean, flagged if training had any."""

    notation: Notation = field(default_factory=Notation)
    log: bool = False
    distributions: list[Distribution] = field(default_factory=list)  # one for each unit of the notation
    missing_share: float = 1.0
    zero_share: float = 0.0  # of the rows that have no logarithm
    extrapolation: float | None = None
    gap_code: float | None = None  # a number that stands for no value
    trusted: bool = False  # whether its wild training values are known to be real
    trend_margin: float = (
        0.0  # in lengths of the training range; this far outside it, a number is not clipped
    )

    kind: ClassVar[str] = "number"
    noun: ClassVar[str] = "a number"

    @classmethod
    def plan(cls, values: pl.Series, preview: pl.Series, options: EncoderOptions) -> Self | None:
        notation = Notation.find(values, preview)
        if notation is None or dates.are_numbered(values.name, preview):
            return None
        codes = look_like_codes(preview)
        if codes or names_row_label(values.name):
            numbers = notation.numbers(values).drop_nulls()
            if len(numbers) and (numbers == numbers.round()).all():
                if numbers.n_unique() == len(numbers):
                    raise Unusable("identifiers")
                if codes:
                    return None
        return cls(values.name, notation, gap_code=find_gap_code(values) if notation == Notation() else None)

    def _parse(self, values: pl.Series) -> Quantities:
        return self.notation.read(values)

    def read(self, values: pl.Series, remarks: list[Remark]) -> Quantities:
        parsed = self._checked(values, remarks)
        if self.gap_code is None:
            return parsed
        return parsed._replace(numbers=np.where(parsed.numbers == self.gap_code, np.nan, parsed.numbers))

    def _checked(self, values: pl.Series, remarks: list[Remark]) -> Quantities:
        parsed = self._match_percentages(values, self._parse(values))
        if np.count_nonzero(np.isfinite(parsed.numbers)) == values.count():
            return parsed
        for row in np.flatnonzero(np.isinf(parsed.numbers))[:1].tolist():
            text = f"{quote(values[row])} is infinite. Give a finite number or leave the cell empty."
            raise TableError(Remark(self.name, row, text))
        if values.dtype.is_float() and self.kind == "number":
            return parsed
        rows = cells.unread(values, np.isnan(parsed.numbers))
        if len(rows):
            row, units = int(rows[0]), self.notation.units
            wanted = f" in {' or '.join(unit or 'no unit' for unit in units)}" if any(units) else ""
            text = first_of(values[row], f"is not {self.noun}{wanted}", len(rows))
            if len(rows) > max(2, len(values) * (1 + self.missing_share) / 2):  # another column altogether
                raise TableError(Remark(self.name, row, f"{text}, as this column was in training."))
            remarks.append(Remark(self.name, row, f"{text} and counts as missing."))
        return parsed._replace(strays=len(rows))

    def _match_percentages(self, values: pl.Series, parsed: Quantities) -> Quantities:
        """Read percentages as in training. A spreadsheet shows `12%`, stores 0.12, and may export either."""
        if not self.distributions or self.kind != "number":
            return parsed
        numbers, fractions = parsed.numbers, abs(self._restore(self.distributions[0].mean)) <= 1
        if fractions and self.notation.units == [""] and values.dtype == pl.String:
            if (unread := np.isnan(numbers)).sum() > values.null_count():
                shares = replace(self.notation, units=["%"]).read(values).numbers / 100
                return parsed._replace(numbers=np.where(unread, shares, numbers))
        elif not fractions and self.notation.units == ["%"]:
            sizes = np.nan_to_num(np.abs(numbers))
            if 0 < sizes.max(initial=0) < 1 and not cells.as_text(values).str.contains("%").any():
                row = int(sizes.argmax())
                text = f"{quote(values[row])} could be {numbers[row]:g}% or {100 * numbers[row]:g}%."
                raise TableError(Remark(self.name, row, f"{text} Write it with %, as in training."))
        return parsed

    def summarise(self, parsed: Quantities) -> Statistics:
        numbers, units, strays = parsed
        statistics: Statistics = {"zeros": 0, "strays": strays}
        if self.log:
            for row in np.flatnonzero(numbers < 0)[:1].tolist():
                raise TableError(
                    Remark(self.name, row, f"{numbers[row]:g} is negative and has no logarithm.")
                )
            statistics["zeros"] = np.count_nonzero(numbers == 0)
            numbers = np.log(np.where(numbers == 0, np.nan, numbers))
        for place in range(len(self.notation.units)):
            statistics[f"unit {place}"] = Sketch.of(numbers if units is None else numbers[units == place])
        return statistics

    def finish(self, statistics: Statistics, rows: int, options: EncoderOptions) -> Self:
        sketches: list[Sketch] = [statistics[f"unit {place}"] for place in range(len(self.notation.units))]
        zeros = statistics["zeros"]
        distributions = [
            Distribution.of(unit, sketch, rows, options.extrapolation, self.trusted)
            for unit, sketch in zip(self.notation.units, sketches, strict=True)
        ]
        missing = rows - zeros - sum(map(len, sketches))
        if statistics["strays"] > rows - missing:
            raise Unusable(f"most cells are not {self.noun}, unlike those that were sampled")
        if missing == rows:
            raise Unusable("empty")
        pairs = zip(sketches, distributions, strict=True)
        if zeros == rows or any(len(sketch) == rows and not one.std for sketch, one in pairs):
            raise Unusable("constant")
        shares: dict[str, Any] = {"missing_share": missing / rows, "zero_share": zeros / rows}
        return replace(self, distributions=distributions, extrapolation=options.extrapolation, **shares)

    def encode(self, parsed: Quantities, remarks: list[Remark]) -> list[FeatureBlock]:
        numbers, units, _ = parsed
        missing = np.isnan(numbers)
        blocks: list[FeatureBlock] = []
        for place, distribution in enumerate(self.distributions):
            absent = missing if units is None else missing | (units != place)
            if distribution.std:
                own = numbers if units is None else np.where(absent, np.nan, numbers)
                standard = self._transformed(own, distribution, remarks) - distribution.mean
                standard /= distribution.std
                standard[absent] = 0
                blocks.append(standard)
            if place and distribution.share:
                blocks.append(~absent)
        blocks += [numbers <= 0] if self.zero_share else []
        return [*blocks, missing] if self.missing_share else blocks

    def _transformed(
        self, numbers: np.ndarray, distribution: Distribution, remarks: list[Remark]
    ) -> np.ndarray:
        """The numbers or their logarithms, within the limits."""
        values = numbers
        if self.log:
            values = np.log(numbers, out=np.full(len(numbers), distribution.low), where=~(numbers <= 0))
            rows = np.flatnonzero(numbers < 0 if self.zero_share else numbers <= 0)
            for row in rows[:1].tolist():
                text = first_of(self._show(numbers[row]), "has no logarithm", len(rows))
                remarks.append(Remark(self.name, row, f"{text} and counts as the lowest value in training."))
        if self.extrapolation is None:
            return values
        low, high = distribution.limits(self.extrapolation)
        if not (outside := (values < low) | (values > high)).any():
            return values
        followed = outside & distribution.within(values, self.trend_margin)
        values = np.where(followed, values, np.clip(values, low, high))
        for rows in map(np.flatnonzero, (followed, outside & ~followed)):
            for row in rows[:1].tolist():
                text = first_of(
                    self._show(numbers[row]), f"is far outside {self._range(distribution)}", len(rows)
                )
                held = f" and counts as {self._show(self._restore(values[row]))}."
                text += ". The prediction continues the trend." if followed[row] else held
                remarks.append(Remark(self.name, row, text))
        return values

    def _restore(self, values: Any) -> Any:
        return np.exp(values) if self.log else values

    def _show(self, number: float) -> str:
        return Variable(self.name, self.name, self.kind).show(number)

    def _range(self, distribution: Distribution) -> str:
        return (
            f"{self._show(self._restore(distribution.low))} to {self._show(self._restore(distribution.high))}"
        )

    def _title(self, distribution: Distribution) -> str:
        return f"{self.name} ({distribution.unit or 'no unit'})" if len(self.distributions) > 1 else self.name

    def variables(self) -> list[Variable]:
        return [Variable(self._title(one), self.name, self.kind, log=self.log) for one in self.distributions]

    def variable_values(self, parsed: Quantities, remarks: list[Remark]) -> list[FeatureBlock]:
        """One for each unit. Under a logarithm, 0 counts as missing, and so gets an effect of its own."""
        numbers, units, _ = parsed
        values = np.log(np.where(numbers > 0, numbers, np.nan)) if self.log else numbers
        places = range(len(self.distributions))
        return [values if units is None else np.where(units == place, values, np.nan) for place in places]

    def features(self) -> list[Feature]:
        features = []
        for place, distribution in enumerate(self.distributions):
            if distribution.std:
                name = f"log({self._title(distribution)})" if self.log else self._title(distribution)
                features.append(Feature(name, distribution.share**0.5, distribution.share))
            if place and distribution.share:
                features.append(
                    Feature.indicator(f"{self.name}=({distribution.unit or 'no unit'})", distribution.share)
                )
        flags = {"0": self.zero_share, "(missing)": self.missing_share}
        return features + [Feature.indicator(f"{self.name}={flag}", p) for flag, p in flags.items() if p]

    @property
    def n_features(self) -> int:
        varying = sum(distribution.std > 0 for distribution in self.distributions)
        other_units = sum(distribution.share > 0 for distribution in self.distributions[1:])
        return varying + other_units + (self.zero_share > 0) + (self.missing_share > 0)

    @property
    def note(self) -> str:
        if self.gap_code is None:
            return self.notation.note
        code = self._show(self.gap_code)
        gap = f"{code} lies far from the other {self.kind}s, and is read as a code for a missing value"
        return "; ".join(filter(None, [self.notation.note, gap]))

    def describe(self) -> str:
        used = [one for one in self.distributions if one.share]
        ranges = " or ".join(f"{self._range(one)} {one.unit}".strip() for one in used)
        log = ", as its logarithm" if self.log else ""
        return f"{self.kind}, {ranges or 0}{log}{missing_part(self.missing_share)}"

    def _examples_of(self, title: str, numbers: np.ndarray, shares: np.ndarray, unit: int = 0) -> Examples:
        """The features that `Number` itself gives these values, with zeros for any others."""
        blocks = Number.encode(self, Quantities(numbers, np.full(len(numbers), unit)), [])
        features = sparse.csr_array(stack_dense(blocks, len(numbers)))
        features.resize(len(numbers), self.n_features)
        return Examples(title, numbers, features, shares)

    def _curves(self) -> list[Examples]:
        curves = []
        for place, distribution in enumerate(self.distributions):
            if distribution.std:
                points, counts = np.unique(
                    np.clip(distribution.quantiles, distribution.low, distribution.high), return_counts=True
                )
                if len(points) == 1:  # the other values are rare
                    ends = np.unique([distribution.low, points[0], distribution.high])
                    points, counts = ends, np.where(ends == points[0], counts[0], 0.5)
                shares = distribution.share * counts / counts.sum()
                title = f"{self.name} ({distribution.unit})" if distribution.unit else self.name
                curves.append(self._examples_of(title, self._restore(points), shares, place))
        return curves

    def examples(self) -> list[Examples]:
        if not (self.missing_share or self.zero_share):
            return self._curves()
        cases = {
            "given": (self._restore(self.distributions[0].mean), 1 - self.zero_share - self.missing_share),
            "0": (0.0, self.zero_share),
            "(missing)": (np.nan, self.missing_share),
        }
        return [*self._curves(), self._cases(f"{self.name}: given or not", cases)]

    def _cases(self, title: str, cases: dict[str, tuple[float, float]]) -> Examples:
        """Bars for labelled pairs of a number and its share of the rows."""
        cases = {label: case for label, case in cases.items() if case[1] > 1e-12}
        numbers, shares = np.array(list(cases.values())).T
        return self._examples_of(title, numbers, shares)._replace(values=list(cases))
