"""Numbers as people write them: `12,5`, `£8,000`, `(7)`, `23.4 kmpl`."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.messages import quote

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|INR|JPY|CNY|CAD|AUD|NZD|SEK|NOK|DKK|PLN|ZAR|(?:Rs|kr)\.?"
_UNIT = r"[\pL\p{Sc}%°][\pL\p{Sc}.]*(?: \pL+\.?)?[23]?(?:/(?:100 ?)?\pL+[23]?)?"
_QUANTITY = (
    rf"^(?<sign>[+-]?) ?(?<prefix>{_CURRENCY}|) ?(?<inner>[+-]?)"
    rf"(?<digits>[0-9., ']*[0-9](?:[eE][+-]?[0-9]+)?) ?(?<suffix>{_UNIT}|)$"
)
# As accountants write them: `12,-` is 12, `$ -` is 0, and `(7)`, `$(7)` and `7-` are below it.
_NO_CENTS, _NIL = r"([0-9][.,])--?( ?\p{Sc})?$", r"^(\p{Sc}) ?-$|^- ?(\p{Sc})$"
_NEGATIVE = rf"^({_CURRENCY}|) ?\((.+)\)( ?\p{{Sc}})?$|^(.+)-$"
_GROUPING = {".": "[, ']", ",": "[. ']"}  # for each decimal mark, the characters that may group the digits
_ORDINALS = ("st", "nd", "rd", "th")
_LONGEST = 60  # bytes; anything longer is not a number
_MOST_UNITS = 4  # more endings than this make codes, such as the seats `12A` to `12F`
_FEW_LEVELS = 10  # up to here, `0, 1, 2, 3+` is better read as symbols
_FEW_STRAYS = 0.05  # a share of words this small is slips, whatever the numbers are like
_FEW_BARE = 20  # cells; fewer say too little about their spread


def readings(text: pl.Series) -> pl.DataFrame:
    """For each cell, its plain numeral under the decimal marks "." and ",", and its `prefix` and `suffix`."""
    short = pl.when(pl.first().str.len_bytes() <= _LONGEST).then(pl.first())
    cell = cells.tidy(short).str.replace(_NO_CENTS, "${1}00${2}").str.replace(_NIL, "${1}0${2}")
    cell = cell.str.replace(_NEGATIVE, "-${1}${2}${3}${4}")
    parts = text.to_frame().select(cell.str.extract_groups(_QUANTITY).alias("parts")).unnest("parts")
    return parts.select("prefix", "suffix", **{mark: _plain(mark) for mark in _GROUPING})


def _plain(mark: str) -> pl.Expr:
    group = _GROUPING[mark]
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    pattern = rf"^[+-]?(({whole})([{mark}][0-9]+)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"
    text = pl.concat_str("sign", "inner", "digits")
    return pl.when(text.str.contains(pattern)).then(text.str.replace_all(group, "").str.replace(",", "."))


class Quantities(NamedTuple):
    numbers: np.ndarray  # NaN where there is none
    units: np.ndarray | None = None  # each row's place among the units, if there are several
    strays: int = 0  # cells that are neither read nor missing, once they have been counted


@dataclass
class Notation:
    """How the numbers of one column are written."""

    decimal: str = "."
    units: list[str] = field(default_factory=lambda: [""])  # commonest first; "" is a bare number
    note: str = ""  # how the cells are read, unless they are plain

    @classmethod
    def find(cls, values: pl.Series, preview: pl.Series | None = None) -> Self | None:
        """The notation of a column, or None if it does not hold numbers."""
        if values.dtype != pl.String:
            return cls() if values.dtype.is_numeric() or values.dtype == pl.Duration else None
        preview = cells.preview(values) if preview is None else preview
        if not _as_plain(preview).has_nulls():
            return cls()
        if 2 * preview.str.contains(r"^[^0-9]{0,8}[0-9].{0,60}$").sum() <= len(preview):
            return None
        if len(preview) > _FEW_BARE and 3 * readings(preview.head(200))["suffix"].count() < min(
            len(preview), 200
        ):
            return None
        raw, rows = values.rename("raw").value_counts()
        found = readings(raw).with_columns(raw, rows=rows.cast(pl.Int64)).filter(~cells.is_missing(raw))
        return cls._fitting(found.sort("rows", "raw", descending=[True, False]))

    @classmethod
    def _fitting(cls, found: pl.DataFrame) -> Self | None:
        readable = {mark: found["rows"].filter(found[mark].is_not_null()).sum() for mark in _GROUPING}
        tied = readable[","] == readable["."]
        decimal = "," if readable[","] > readable["."] or (tied and _are_grouped_euros(found)) else "."
        found = found.with_columns(_measured(decimal))
        units = _common_units(found)
        if not units:
            return None
        notation = cls(decimal, units)
        known = found["number"].is_not_null().to_numpy() & (notation._places(found["unit"]) >= 0)
        good, strays = found.filter(known), found["rows"].filter(~known)
        varied = good["number"].n_unique() > _FEW_LEVELS
        if strays.sum() > _FEW_STRAYS * int(good["rows"].sum()):
            slips = units == [""] and strays.max() == 1
            if strays.sum() >= good["rows"].sum() or not (varied or slips):
                return None
        if len(units) > 1 and not varied:
            return None
        changed = good.filter(_as_plain(good["raw"]).ne_missing(good["number"]))
        if len(changed):
            first = changed.row(0, named=True)
            notation.note = f"cells like {quote(first['raw'].strip())} are read as {first['number']:.12g}"
        if len(units) > 1:
            names = " and ".join(f"in {unit}" if unit else "without a unit" for unit in units)
            notation.note += f"; numbers {names} are kept apart"
        return notation

    def read(self, values: pl.Series) -> Quantities:
        """The number in each cell. A bare one is in the first unit, unless bare ones are a unit apart."""
        units = None
        if len(self.units) > 1:
            units = np.full(len(values), self.units.index("") if "" in self.units else 0)
        if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return Quantities(cells.floats(values), units)
        text = values if values.dtype == pl.String else values.cast(pl.String)
        numbers = np.full(len(text), np.nan)
        if self.decimal == ".":
            plain = _as_plain(text)
            numbers = plain.to_numpy(writable=True)
            if plain.null_count() == text.null_count() and units is None:
                return Quantities(numbers)
        rows = np.flatnonzero(np.isnan(numbers) & cells.may_be_filled(text))
        if len(rows):
            distinct, index = cells.distinct(text.gather(rows))
            found = readings(distinct).select(_measured(self.decimal))
            places = self._places(found["unit"])
            numbers[rows] = np.where(places >= 0, found["number"].to_numpy(), np.nan)[index]
            if units is not None:
                units[rows] = places[index]
        return Quantities(numbers, units)

    def numbers(self, values: pl.Series) -> pl.Series:
        """The values as floats; null where there is no number in the first unit."""
        numbers, units, _ = self.read(values)
        numbers = numbers if units is None else np.where(units == 0, numbers, np.nan)
        return pl.Series(values.name, numbers, nan_to_null=True)

    def _places(self, units: pl.Series) -> np.ndarray:
        """Where each unit stands in `units`, or -1."""
        known = {"": 0} | {_unit_key(unit): place for place, unit in enumerate(self.units)}
        distinct, index = cells.distinct(units.fill_null(""))
        places = np.array([known.get(_unit_key(unit), -1) for unit in distinct])
        if self.units == [""]:  # a currency sign, unlike `k` or `kg`, does not change what a number means
            places[distinct.str.contains(f"^({_CURRENCY})$").to_numpy()] = 0
        return places[index]


def _as_plain(text: pl.Series) -> pl.Series:
    """The cells that need no notation, as floats."""
    numbers = text.cast(pl.Float64, strict=False)
    if 2 * numbers.count() < text.count():
        return text.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers


def _are_grouped_euros(found: pl.DataFrame) -> bool:
    """Whether points group thousands, as in `12.500 €`. Only prices below 10 have three decimals."""
    euros = (pl.col("prefix") + pl.col("suffix")).is_in(["€", "EUR"]) & pl.col("raw").str.contains(
        r"\d\d\.\d"
    )
    return found.select(euros.any()).item()


def _measured(decimal: str) -> list[pl.Expr]:
    """`number` and `unit`, from the columns of `readings`."""
    number = pl.coalesce(decimal, *_GROUPING).cast(pl.Float64, strict=False)
    unit = pl.concat_str("prefix", "suffix", separator=" ").str.strip_chars()
    return [number.alias("number"), unit.alias("unit")]


def _unit_key(unit: str) -> str:
    """The same for `CC` and `cc`, or `year` and `years`, but not for `MW` and `mW`."""
    key = re.sub(r"(?<=[a-z]{2})s$", "", unit.lower().removesuffix("."))
    return f"M{key[1:]}" if unit.startswith("M") and len(key) <= 2 else key


def _common_units(found: pl.DataFrame) -> list[str]:
    """The units that the numbers come in, commonest first."""
    found = found.drop_nulls("number").filter(~pl.col("unit").str.to_lowercase().is_in(_ORDINALS))
    spelt = found.group_by("unit").agg(pl.col("rows").sum()).sort("rows", "unit", descending=[True, False])
    spellings: dict[str, str] = {}
    rows: dict[str, int] = {}
    for unit, count in spelt.iter_rows():
        spelling = spellings.setdefault(_unit_key(unit), unit)
        rows[spelling] = rows.get(spelling, 0) + count
    ranked = sorted(rows, key=lambda unit: -rows[unit])
    units = ranked[:1] + [unit for unit in ranked[1:_MOST_UNITS] if rows[unit] > 1]
    if sum(rows[unit] for unit in ranked[_MOST_UNITS:]) > _FEW_STRAYS * sum(rows.values()):
        return []
    if "" in units and len(units) > 1:
        named = next(unit for unit in units if unit)
        if rows[""] < _FEW_BARE or _alike(*(found.filter(unit=unit) for unit in ("", named))):
            units.remove("")
    return units


def _alike(*groups: pl.DataFrame) -> bool:
    """Whether the middle halves overlap, as they do where a unit is merely left off now and then."""
    quartiles = [np.quantile(np.repeat(group["number"], group["rows"]), [0.25, 0.75]) for group in groups]
    return bool(max(low for low, _ in quartiles) <= min(high for _, high in quartiles))
