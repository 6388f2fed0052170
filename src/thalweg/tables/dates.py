"""Dates as people write them: `2024-12-31`, `31/12/2024`, `31.12.24`, `Dec 31, 2024 5:30 pm`."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.names import words

DAY = 86_400  # seconds
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:letters]: n for n, name in enumerate(MONTHS, 1) for letters in (3, 4, 9)}
_MONTH_NUMBERS |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}  # a quarter counts as its first day
_PIVOT = 45  # `44` is 2044 and `45` is 1945: tables hold more old birthdays than far deadlines
_SERIALS, _SERIAL_OF_1970 = range(10_000, 73_051), 25_569  # 1927 to 2099; smaller numbers may be years
_NUMBERED = re.compile(r"((19|20)[0-9]{6}|(?P<serial>[2-5][0-9]{4}))(\.[0-9]+)?")
_DATE_NAME = re.compile(r"^day$|(?<!to )\b(date|datetime|timestamp|datum|fecha)\b")  # not `cost to date`
_FEW_DATES = 5  # fewer numbers may all be dates by chance

_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?Z?)?$"
_PART = r"[0-9]{1,4}|[a-z]{3,9}|q[1-4]"
_DATE = rf"""(?x)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?
    (?<first>{_PART}) (?:st|nd|rd|th)? [-/.,\ ]+
    (?<second>{_PART}) (?:st|nd|rd|th)? (?:[-/.,\ ]+ (?<third>[0-9]{{1,4}}))? \.?
    (?: (?:t|,?\ (?:at\ )?) (?<hour>[0-9]{{1,2}})
        (?::(?<minute>[0-5][0-9]) (?::(?<seconds>[0-6][0-9](?:\.[0-9]+)?))?)?
        (?:\ ?(?<half>[ap])\.?m\.?)? (?:\ ?(?:z|utc|gmt))?
        (?:\ ?(?<sign>[+-]) (?<zone_hours>[0-9]{{1,2}}) :? (?<zone_minutes>[0-9]{{2}})?)?
    )?$"""


class Readings(NamedTuple):
    """Seconds since 1970 in UTC, or NaN. The two differ only for dates that start with two small numbers."""

    day_first: np.ndarray
    month_first: np.ndarray

    def only(self, day_first: bool) -> np.ndarray:
        """The cells that can be read in this order and not in the other."""
        one, other = self if day_first else reversed(self)
        return np.flatnonzero(~np.isnan(one) & np.isnan(other))

    def either(self) -> np.ndarray:
        """The cells that are two different dates."""
        return np.flatnonzero(np.abs(self.day_first - self.month_first) > 0)


def readings(text: pl.Series) -> Readings:
    seconds = np.full(len(text), np.nan)
    iso = text.str.contains(_ISO).fill_null(False).to_numpy()
    with suppress(ValueError):  # an impossible day, which the general way takes for missing
        times = np.array(text.filter(iso).str.strip_suffix("Z").to_list(), "datetime64[ms]")
        seconds[iso] = times.astype(np.int64) / 1000
    found = Readings(seconds, seconds.copy())
    rest = np.flatnonzero(np.isnan(seconds))
    if len(rest) > text.null_count():
        found.day_first[rest], found.month_first[rest] = _read_any(text.gather(rest))
    return found


def are_numbered(name: str, preview: pl.Series) -> bool:
    """Whether some numbers are dates: ones such as 20241231, or counts of days under a fitting name."""
    form = _NUMBERED.fullmatch(str(preview.drop_nulls().first()))
    if form is None or (form["serial"] and not _DATE_NAME.search(" ".join(words(name)))):
        return False
    text = cells.as_text(preview.unique()).drop_nulls()
    return len(text) >= _FEW_DATES and not np.isnan(from_numbers(text)).any()


def from_numbers(text: pl.Series) -> np.ndarray:
    """Seconds since 1970 or NaN, from a spreadsheet's count of days or a number such as 20241231."""
    number = text.cast(pl.Float64, strict=False).to_numpy()
    serial = np.where((number >= _SERIALS.start) & (number < _SERIALS.stop), number, np.nan)
    packed = np.where((number >= 1900_00_00) & (number < 2100_00_00), number, np.nan)
    midnight = _midnight(packed // 10_000, packed // 100 % 100, packed % 100)
    return np.fmax(np.round((serial - _SERIAL_OF_1970) * DAY), midnight)


def hours(text: pl.Series) -> np.ndarray:
    """Times of day without a date, in hours since midnight, or NaN."""
    times = _parts("2000-01-01 " + text.str.strip_chars())
    return (
        times.select(pl.when(pl.coalesce("minute", "half").is_not_null()).then(_time_of_day() / 3600))
        .to_series()
        .to_numpy()
    )


def _parts(text: pl.Series) -> pl.DataFrame:
    return cells.keys(text).str.replace(r"([0-9])q", "${1} q").str.extract_groups(_DATE).struct.unnest()


def _read_any(text: pl.Series) -> list[np.ndarray]:
    parts = _parts(text)
    date = pl.col("first", "second", "third")
    first, second, third = parts.select(date.cast(pl.Float64, strict=False)).to_numpy().T
    digits = parts.select(date.str.len_bytes().fill_null(0)).to_numpy().T
    named = date.replace_strict(_MONTH_NUMBERS, default=None, return_dtype=pl.Float64)
    name_first, name_second, _ = parts.select(named).to_numpy().T
    short = digits[2] == 0  # a month and a year
    year_first = (digits[0] == 4) & ~np.isnan(first)

    year = np.select(
        [digits[2] == 4, digits[2] == 2], [third, (third - _PIVOT) % 100 + 1900 + _PIVOT], np.nan
    )
    year = np.select([year_first, short & (digits[1] == 4)], [first, second], year)
    settled = [year_first, short, ~np.isnan(name_first), ~np.isnan(name_second)]
    months = [np.fmax(second, name_second), np.fmax(first, name_first), name_first, name_second]
    days = [np.where(short, 1, third), np.ones(len(text)), second, first]
    time = parts.select(_time_of_day()).to_series().to_numpy()
    return [
        _midnight(year, np.select(settled, months, month), np.select(settled, days, day)) + time
        for day, month in ((first, second), (second, first))
    ]


def _time_of_day() -> pl.Expr:
    hour, minute, seconds, zone_hours, zone_minutes = (
        pl.col(name).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "seconds", "zone_hours", "zone_minutes")
    )
    half = pl.col("half")
    clock = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    zone = (60 * zone_hours + zone_minutes) * pl.when(sign="-").then(-1).otherwise(1)
    return pl.when(hour <= 24).then(3600 * clock + 60 * (minute - zone) + seconds)


def _midnight(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    possible = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(possible, 12 * (year - 1970) + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    start, end = (
        edge.astype("datetime64[D]").astype(np.int64) for edge in (months, months + np.timedelta64(1, "M"))
    )
    return np.where(possible & (day <= end - start), (start + day - 1) * DAY, np.nan)
