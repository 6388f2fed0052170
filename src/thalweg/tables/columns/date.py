"""Columns of dates and times."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from thalweg.tables import cells, dates
from thalweg.tables.blocks import FeatureBlock, OneHot
from thalweg.tables.columns.base import (
    EncoderOptions,
    Examples,
    Feature,
    Statistics,
    Unusable,
    Variable,
    bars,
    missing_part,
)
from thalweg.tables.columns.number import Number
from thalweg.tables.dates import DAY
from thalweg.tables.messages import Remark, TableError, quote
from thalweg.tables.quantities import Notation, Quantities

_MOSTLY = 0.8  # of the cells must be dates: fewer are versions or codes that pass for dates by chance
_FEW_SLIPS = 0.05  # dates in the other order, as a share of those that show the order
_YEAR_9999 = 253_370_764_800  # seconds
ADVICE = "write them like 2024-12-31"


class _Cycle(NamedTuple):
    days: float
    labels: list[str]
    position: Callable[[np.ndarray], np.ndarray]  # from whole hours since 1970


def _month(hours: np.ndarray) -> np.ndarray:
    return (hours // 24).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12


_CYCLES = {
    "month": _Cycle(365, [month[:3].title() for month in dates.MONTHS], _month),
    "weekday": _Cycle(7, ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], lambda h: (h // 24 + 3) % 7),
    "hour": _Cycle(1, [f"{hour:02}" for hour in range(24)], lambda hours: hours % 24),
}


@dataclass
class Date(Number):
    """A trend in time, plus indicators for each cycle that training saw twice over. Zones become UTC."""

    day_first: bool | None = None  # None if no date in training left room for doubt
    cycles: dict[str, list[float]] = field(default_factory=dict)  # the share of rows at each position

    kind: ClassVar[str] = "date"
    noun: ClassVar[str] = "a date"

    @classmethod
    def plan(cls, values: pl.Series, preview: pl.Series, options: EncoderOptions) -> Self | None:
        if dates.are_numbered(values.name, preview):
            text = cells.as_text(preview.drop_nulls().head(1))
            return cls(values.name)._noting(text[0], dates.from_numbers(text)[0])
        if not are_dates(values, preview):
            return None
        if values.dtype != pl.String:
            return cls(values.name, gap_code=_open_end(cls(values.name)._parse(values).numbers))
        text = preview
        found = dates.readings(text)
        if len(found.either()) and not len(found.only(True)) + len(found.only(False)):
            found = dates.readings(text := values.unique(maintain_order=True))
        if _may_start_with_year(text):
            raise Unusable(f"dates like {quote(text[0])} may start or end with the year: {ADVICE}")
        column = cls(values.name, day_first=_order(text, found))
        seconds = found.month_first if column.day_first is False else found.day_first
        row = int(np.concatenate([found.either(), np.flatnonzero(~np.isnan(seconds))])[0])
        return replace(column, gap_code=_open_end(seconds))._noting(text[row].strip(), seconds[row])

    def _noting(self, cell: str, seconds: float) -> Self:
        note = f"cells like {quote(cell)} are read as the date {self._show(seconds)}"
        return replace(self, notation=Notation(note=note))

    def _parse(self, values: pl.Series) -> Quantities:
        if values.dtype in (pl.Date, pl.Datetime):
            return Quantities(cells.floats(values.dt.epoch("ms")) / 1000)
        text, index = cells.distinct(cells.as_text(values))
        found, day_first = dates.readings(text), self.day_first
        if day_first is None:
            try:
                day_first = _order(text, found) is not False
            except Unusable as reason:
                raise TableError(f"column {quote(self.name)}: {reason}.") from None
        elif len(contrary := found.only(not day_first)) > len(found.only(day_first)):
            row, part = int(np.argmax(index == contrary[0])), "day" if day_first else "month"
            complaint = f"{quote(values[row])} does not have the {part} first, as dates had in training."
            raise TableError(Remark(self.name, row, complaint))
        seconds = found.day_first if day_first else found.month_first
        return Quantities(np.where(np.isnan(seconds), dates.from_numbers(text), seconds)[index])

    def summarise(self, parsed: Quantities) -> Statistics:
        hours = _hours(parsed.numbers[~np.isnan(parsed.numbers)])
        return super().summarise(parsed) | {
            name: np.bincount(cycle.position(hours), minlength=len(cycle.labels))
            for name, cycle in _CYCLES.items()
        }

    def finish(self, statistics: Statistics, rows: int, options: EncoderOptions) -> Self:
        column = super().finish(statistics, rows, options)
        span = column.distributions[0].high - column.distributions[0].low
        column.cycles = {
            name: (statistics[name] / rows).tolist()
            for name, cycle in _CYCLES.items()
            if span >= 2 * cycle.days * DAY and np.count_nonzero(statistics[name]) > 1
        }
        return column

    def encode(self, parsed: Quantities, remarks: list[Remark]) -> list[FeatureBlock]:
        missing = np.isnan(parsed.numbers)
        hours = _hours(np.where(missing, 0, parsed.numbers))
        return super().encode(parsed, remarks) + [
            OneHot(np.where(missing, -1, _CYCLES[name].position(hours)), len(_CYCLES[name].labels))
            for name in self.cycles
        ]

    def variables(self) -> list[Variable]:
        cycles = [
            Variable(f"{self.name}: {name}", self.name, "ordered", _CYCLES[name].labels)
            for name in self.cycles
        ]
        return super().variables() + cycles

    def variable_values(self, parsed: Quantities, remarks: list[Remark]) -> list[FeatureBlock]:
        missing = np.isnan(parsed.numbers)
        hours = _hours(np.where(missing, 0, parsed.numbers))
        positions = [np.where(missing, np.nan, _CYCLES[name].position(hours)) for name in self.cycles]
        return [*super().variable_values(parsed, remarks), *positions]

    def features(self) -> list[Feature]:
        return super().features() + [
            Feature.indicator(f"{self.name} {name}={label}", share)
            for name, shares in self.cycles.items()
            for label, share in zip(_CYCLES[name].labels, shares, strict=True)
        ]

    @property
    def n_features(self) -> int:
        return super().n_features + sum(map(len, self.cycles.values()))

    @property
    def entries(self) -> float:
        return 1.0 + len(self.cycles)

    def describe(self) -> str:
        order = {True: " (day first)", False: " (month first)", None: ""}[self.day_first]
        cycles = f", with its {', '.join(self.cycles)}" if self.cycles else ""
        return f"date{order}, {self._range(self.distributions[0])}{cycles}{missing_part(self.missing_share)}"

    def examples(self) -> list[Examples]:
        examples = [
            case
            if isinstance(case.values, list)
            else case._replace(values=case.values.astype("datetime64[s]"))
            for case in super().examples()
        ]
        start = super().n_features
        for name, shares in self.cycles.items():
            examples.append(
                bars(f"{self.name}: {name}", _CYCLES[name].labels, shares, start, self.n_features)
            )
            start += len(shares)
        return examples


def are_dates(values: pl.Series, preview: pl.Series) -> bool:
    if values.dtype != pl.String:
        return values.dtype in (pl.Date, pl.Datetime)
    preview = preview.head(200)
    if preview.str.contains(r"^[^0-9]{0,25}[0-9].*[0-9].{0,8}$").sum() <= _MOSTLY * len(preview):
        return False
    return bool(np.mean(~np.isnan(np.fmax(*dates.readings(preview)))) > _MOSTLY)


def _open_end(seconds: np.ndarray) -> float | None:
    """A date in the year 9999, which databases write for "not yet"."""
    last = float(np.fmax.reduce(seconds, initial=0))
    return last if last >= _YEAR_9999 else None


def _hours(seconds: np.ndarray) -> np.ndarray:
    return np.floor(seconds / 3600).astype(np.int64)


def _order(text: pl.Series, found: dates.Readings) -> bool | None:
    """Whether the day comes first; None if it makes no difference."""
    days, months = found.only(True), found.only(False)
    if min(len(days), len(months)) > _FEW_SLIPS * max(len(days), len(months)):
        both = f"{quote(text[int(days[0])])} has the day first and {quote(text[int(months[0])])} the month"
        raise Unusable(f"{both}: {ADVICE}")
    if len(days) or len(months):
        return len(days) > len(months)
    rows = found.either()
    for day_first, seconds in zip((True, False), found, strict=True):
        times = seconds[rows].astype("datetime64[s]")
        if len(rows) and (times == times.astype("M8[M]")).all() and np.ptp(seconds[rows]) > 365 * DAY:
            return day_first  # the first of each month, rather than early January of each year
    doubtful = text.gather(rows)
    if not doubtful.str.contains(r"^\s*[0-9]+\.").all():  # no country puts the month first between full stops
        raise Unusable(f"dates like {quote(doubtful[0])} may have the day or the month first: {ADVICE}")
    return True if len(doubtful) else None


def _may_start_with_year(text: pl.Series) -> bool:
    """Whether dates like `24-12-31` end in what looks more like days than years."""
    parts = text.str.extract_groups(r"^\s*([0-9]{2})[-/.][0-9]{2}[-/.]([0-9]{2})\b").struct.unnest()
    first, last = (part.drop_nulls().cast(pl.Int8).unique() for part in parts)
    return len(last) > max(12, 2 * len(first)) and last.is_between(1, 31).all()
