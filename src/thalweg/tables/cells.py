"""What the cells of a column say: their text, the number they hold, or that they are missing."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from thalweg.tables.messages import TableError, quote

# What people and programs write for "no value", as `keys` spells it.
MISSING_MARKERS = (
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "missing", "\\n"),
    *("?", "-", "--", "\u2014", ".", "0000-00-00", "0000-00-00 00:00:00"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
# One cell that holds a list. `implode` would start Polars' threads on import, and so spoil later forks.
_USUAL_GAPS = pl.Series([["", "NaN", *MISSING_MARKERS, *map(str.upper, MISSING_MARKERS)]])
_TYPOGRAPHY = {"\u2018": "'", "\u2019": "'", "\u2013": "-", "\u2212": "-", "\u200b": ""}
_FEW_ROWS = 1000  # looking for repeats among fewer costs more than it saves
_LONGEST_GAP = 100  # characters, with padding; spares tidying whole pages of text
PREVIEW_CELLS = 2000  # cells; enough to tell a column's kind


def _unpadded(cell: pl.Expr) -> pl.Expr:
    return cell.cast(pl.String).str.replace_all(r"\s+", " ").str.strip_chars().replace("", None)


def tidy(cell: pl.Expr) -> pl.Expr:
    """Text without padding, and with plain spaces, digits, dashes and apostrophes."""
    return (
        _unpadded(cell).str.normalize("NFKC").str.replace_many(list(_TYPOGRAPHY), list(_TYPOGRAPHY.values()))
    )


# Expressions, because each call on a Series is a query of its own, which dominates on small or wide tables.
_SPELLING = _unpadded(pl.first())
KEY = tidy(pl.first()).str.to_lowercase().str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
_FILLED = pl.first().filter(
    ~pl.first().str.head(_LONGEST_GAP).str.strip_chars().str.to_lowercase().is_in(_USUAL_GAPS)
)


def are_plain(values: pl.Series) -> bool:
    """Whether the cells are single readable values, as the other functions here require."""
    return not values.dtype.is_nested() and values.dtype not in (pl.Binary, pl.Object)


def check_plain(values: pl.Series) -> None:
    if not are_plain(values):
        raise TableError(
            f"column {quote(values.name)} holds {values.dtype.base_type()} values, not numbers or text."
        )


def per_value(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert(values)`, computed once for each distinct value where that is cheaper."""
    if len(values) < _FEW_ROWS or 2 * len(distinct := values.unique()) > len(values):
        return convert(values)
    converted = convert(distinct)
    return values.replace_strict(distinct, converted, return_dtype=converted.dtype)


def distinct(values: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Text cells to work on in place of all `values`, and the place of each row among them."""
    if len(values) < _FEW_ROWS:
        return values, np.arange(len(values))
    return factorise(values)


def factorise(values: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct values of a text column, and the place of each row among them."""
    found = values.drop_nulls().unique()
    index = values.cast(pl.Enum(found)).to_physical()
    if values.has_nulls():
        index, found = index.cast(pl.UInt32).fill_null(len(found)), found.extend_constant(None, 1)
    return found, index.to_numpy()


def may_be_filled(text: pl.Series) -> np.ndarray:
    """False for most missing cells and for no other, at a fraction of the cost of `is_missing`."""
    return ~text.is_in(_USUAL_GAPS).fill_null(True).to_numpy()


def preview(values: pl.Series) -> pl.Series:
    """Up to `PREVIEW_CELLS` cells of a text column that are not missing, from all over it."""
    if values.dtype != pl.String:
        return values
    seen = _filled(_drawn(values, 2 * PREVIEW_CELLS))
    if len(seen) < PREVIEW_CELLS and len(values) > 2 * PREVIEW_CELLS:
        seen = _filled(values)
    return _drawn(seen, PREVIEW_CELLS)


def _drawn(text: pl.Series, count: int) -> pl.Series:
    if len(text) <= count:
        return text
    return text.gather(np.random.default_rng(0).choice(len(text), count, replace=False))


def _filled(text: pl.Series) -> pl.Series:
    if text.cast(pl.Float64, strict=False).null_count() == 0:
        return text
    return text.to_frame().select(_FILLED).to_series()


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Duration:  # has no cast to text
        values = numbers(values)
    elif values.dtype.is_float():
        values = values.fill_nan(None)
    return values if values.dtype == pl.String else values.cast(pl.String)


def spellings(values: pl.Series) -> pl.Series:
    """The values as text without padding; null where blank."""
    return _evaluate(_SPELLING, values)


def keys(values: pl.Series) -> pl.Series:
    """Text under which spellings of one value are equal: ` Red` and `RED`, or `1` and `1.0`."""
    return _evaluate(KEY, values)


def _evaluate(expression: pl.Expr, values: pl.Series) -> pl.Series:
    return as_text(values).to_frame().select(expression).to_series()


def is_missing(values: pl.Series) -> pl.Series:
    """Where a cell is blank or holds a marker such as `NA`."""
    return per_value(values, partial(_evaluate, KEY.is_in(MISSING_MARKERS).fill_null(True)))


def numbers(values: pl.Series) -> pl.Series:
    """The values as floats; null where there is no number. Durations are seconds, times of day hours."""
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if values.dtype == pl.Time:
        return values.to_physical() / 3.6e12
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).fill_nan(None)
    parsed = values.cast(pl.String).cast(pl.Float64, strict=False)
    if parsed.null_count() > values.null_count():
        parsed = per_value(values, partial(_evaluate, KEY.cast(pl.Float64, strict=False)))
    return parsed.fill_nan(None)


def floats(values: pl.Series) -> np.ndarray:
    """`numbers` as an array, with NaN for null."""
    if values.dtype.is_float() or (values.dtype.is_integer() and values.dtype != pl.Int128):
        return (
            (values.cast(pl.Float64) if values.has_nulls() else values).to_numpy().astype(float, copy=False)
        )
    return numbers(values).to_numpy()


def unread(values: pl.Series, failed: np.ndarray) -> np.ndarray:
    """The rows in which a parser `failed`, although the cell is not missing."""
    rows = np.flatnonzero(failed & may_be_filled(values) if values.dtype == pl.String else failed)
    return rows[~is_missing(values.gather(rows)).to_numpy()] if len(rows) else rows


def levels(values: pl.Series) -> pl.DataFrame:
    """One row for each distinct `key`, with its commonest `spelling` and its `rows`; commonest first."""
    return fold_levels(*values.rename("raw").value_counts())


def fold_levels(raw: pl.Series, rows: pl.Series, key: pl.Expr = KEY) -> pl.DataFrame:
    """`levels`, from values and their counts."""
    return (
        pl.LazyFrame({"raw": as_text(raw), "rows": rows.cast(pl.Int64)})
        .group_by("raw")
        .sum()
        .select(key.alias("key"), _SPELLING.alias("spelling"), "rows")
        .sort(["rows", "spelling"], descending=[True, False])
        .group_by("key")
        .agg(pl.col("spelling").first(), pl.col("rows").sum())
        .sort(["rows", "key"], descending=[True, False])
        .collect(engine="in-memory")
    )


def positions(values: pl.Series, known: pl.Series) -> pl.Series:
    """Where each value stands in `known`, however it is spelt; null if it is not there."""
    places = pl.DataFrame({"key": keys(known)}).with_row_index().unique("key", keep="first")
    return per_value(
        values,
        lambda cells: keys(cells).replace_strict(
            places["key"], places["index"], default=None, return_dtype=pl.Int32
        ),
    )
