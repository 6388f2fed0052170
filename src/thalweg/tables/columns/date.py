"""Columns of dates and times."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.base import Block, Feature, Unusable, one_hot
from thalweg.tables.columns.number import Number

_DAY = 86_400  # seconds
_YEAR_FIRST = r"^\s*[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
_YEAR_LAST = r"^\s*[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}\b"
_MONTH_NAME = r"^\s*([0-9]{1,2}[ -][A-Za-z]{3,9}|[A-Za-z]{3,9} [0-9]{1,2},)[ -][0-9]{4}\s*$"
_FORMATS = [
    *("%Y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y"),
    *(f"%Y-%m-%d {time}{offset}" for time in ("%H:%M:%S%.f", "%H:%M") for offset in ("", "%#z")),
]


class _Cycle(NamedTuple):
    days: float
    labels: list[str]
    position: pl.Expr


_CYCLES = {
    "month": _Cycle(
        365,
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
        pl.first().dt.month() - 1,
    ),
    "weekday": _Cycle(7, ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], pl.first().dt.weekday() - 1),
    "hour": _Cycle(1, [f"{hour:02}" for hour in range(24)], pl.first().dt.hour()),
}


@dataclass
class Date(Number):
    """A trend in time, plus indicators for each cycle that training saw twice over. Zones become UTC."""

    cycles: dict[str, list[float]] = field(default_factory=dict)  # the share of rows at each position

    noun: ClassVar[str] = "a date like 2024-12-31"

    @staticmethod
    def parse(values: pl.Series) -> pl.Series:
        """Seconds since 1970."""
        if values.dtype not in (pl.Date, pl.Datetime):
            values = cells.per_value(values, _parse_text)
        return values.dt.epoch("ms") / 1000

    @classmethod
    def recognises(cls, values: pl.Series) -> bool:
        if values.dtype != pl.String:
            return values.dtype in (pl.Date, pl.Datetime)
        distinct = values.drop_nulls().unique()
        return 2 * distinct.str.contains(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAME}").sum() > len(distinct)

    @classmethod
    def learn(cls, values: pl.Series, min_rows: int, max_levels: int) -> Self:
        seconds = cls.parse(values).drop_nulls().to_numpy()
        if len(seconds) <= (~cells.is_missing(values)).sum() / 2:
            raise Unusable("dates that are not written like 2024-12-31")
        column = super().learn(values, min_rows, max_levels)
        for name, cycle in _CYCLES.items():
            rows = np.bincount(_positions(seconds, cycle), minlength=len(cycle.labels))
            if np.ptp(seconds) >= 2 * cycle.days * _DAY and np.count_nonzero(rows) > 1:
                column.cycles[name] = (rows / len(values)).tolist()
        return column

    def step(self) -> str:
        return f"+{self.scale / _DAY:,.1f} days"

    def features(self) -> list[Feature]:
        return super().features() + [
            Feature.indicator(f"{self.name} {name}={label}", share)
            for name, shares in self.cycles.items()
            for label, share in zip(_CYCLES[name].labels, shares, strict=True)
        ]

    def _blocks(self, parsed: np.ndarray) -> list[Block]:
        cycles = [one_hot(_positions(parsed, _CYCLES[name]), len(rows)) for name, rows in self.cycles.items()]
        return super()._blocks(parsed) + cycles


def _parse_text(values: pl.Series) -> pl.Series:
    text = (
        cells.keys(values)
        .str.to_titlecase()
        .str.replace_all("/", "-", literal=True)
        .str.replace(r"([0-9])[tT]([0-9])", "${1} ${2}")
        .str.replace(r"(?i) ?(z|utc)$", "")
        .str.replace(r" ([+-])", "${1}")
    )
    attempts = [pl.first().str.to_datetime(form, strict=False, time_zone="UTC") for form in _FORMATS]
    return text.to_frame().select(pl.coalesce(attempts)).to_series()


def _positions(seconds: np.ndarray, cycle: _Cycle) -> np.ndarray:
    """Each time's position in the cycle, or -1 where it is missing."""
    times = pl.Series(seconds * 1000, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    return times.to_frame().select(cycle.position.fill_null(-1)).to_series().to_numpy()
