"""What the cells of a column say: their text, the number they hold, or that they are missing."""

from collections.abc import Callable
from functools import partial

import polars as pl

from thalweg.tables.messages import TableError, quote

# What people and programs write for "no value", as `keys` spells it.
MISSING_MARKERS = (
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "missing", "\\n"),
    *("?", "-", "--", "\u2014", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
_TYPOGRAPHY = {"\u2018": "'", "\u2019": "'", "\u2013": "-", "\u2212": "-", "\u200b": ""}


# Expressions, because each call on a Series is a query of its own, which dominates on small or wide tables.
_SPELLING = pl.first().cast(pl.String).str.replace_all(r"\s+", " ").str.strip_chars().replace("", None)
_KEY = (
    _SPELLING.str.normalize("NFKC")
    .str.to_lowercase()
    .str.replace_many(list(_TYPOGRAPHY), list(_TYPOGRAPHY.values()))
    .str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
)
_FEW_ROWS = 1000  # looking for repeats among fewer costs more than it saves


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


def spellings(values: pl.Series) -> pl.Series:
    """The values as text without padding; null where blank."""
    return _evaluate(_SPELLING, values)


def keys(values: pl.Series) -> pl.Series:
    """Text under which spellings of one value are equal: ` Red` and `RED`, or `1` and `1.0`."""
    return _evaluate(_KEY, values)


def _evaluate(expression: pl.Expr, values: pl.Series) -> pl.Series:
    if values.dtype == pl.Duration:  # has no cast to text
        values = numbers(values)
    elif values.dtype.is_float():
        values = values.fill_nan(None)
    return values.to_frame().select(expression).to_series()


def is_missing(values: pl.Series) -> pl.Series:
    """Where a cell is blank or holds a marker such as `NA`."""
    return per_value(values, partial(_evaluate, _KEY.is_in(MISSING_MARKERS).fill_null(True)))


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
        parsed = per_value(values, partial(_evaluate, _KEY.cast(pl.Float64, strict=False)))
    return parsed.fill_nan(None)


def strays(values: pl.Series, parsed: pl.Series) -> pl.Series:
    """The rows in which a parser found nothing, although the cell is not missing."""
    if parsed.null_count() == values.null_count():
        return pl.Series(dtype=pl.UInt32)
    rows = (parsed.is_null() & values.is_not_null()).arg_true()
    return rows.filter(~is_missing(values.gather(rows)))


def levels(values: pl.Series) -> pl.DataFrame:
    """One row for each distinct `key`, with its commonest `spelling` and its `rows`; commonest first."""
    raw, rows = values.rename("raw").value_counts()
    return (
        pl.DataFrame({"key": keys(raw), "spelling": spellings(raw), "rows": rows.cast(pl.Int64)})
        .sort(["rows", "spelling"], descending=[True, False])
        .group_by("key")
        .agg(pl.col("spelling").first(), pl.col("rows").sum())
        .sort(["rows", "key"], descending=[True, False])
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
