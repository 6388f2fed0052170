"""Rewriting numbers as people and spreadsheets format them (`12,5`, `£8,000`, `(3)`) in plain form."""

from collections.abc import Iterable

import polars as pl

from thalweg.tables import cells
from thalweg.tables.messages import Remark, TableError, listing, quote
from thalweg.tables.reading.table import Table

_LONGEST = 60  # bytes; anything longer is not a number
_MOST_NOTES = 4
_CURRENCY = r" ?\p{Sc} ?"
# For each decimal mark, the characters that may group the digits.
_GROUPING = {".": "[, ']", ",": "[. ']"}


def respell_numbers(table: Table, separator: str) -> None:
    """Rewrite the columns that are mostly numbers, and note it.

    `1,234` and `1.234` can be read two ways. The rest of the column decides, then the rest of the file.
    """
    if separator != ";" and not _has_formatting(table.frame):
        return
    columns = {column.name: found for column in table.frame if (found := _readings(column)) is not None}
    marks = _evident_marks(columns.values())
    if not marks and separator == ",":
        marks = {"."}
    changes = []
    for name, readings in columns.items():
        own = _evident_marks([readings])
        if change := _respell(table, name, readings, own if len(own) == 1 else marks, separator):
            changes.append(change)
    for change in changes[:_MOST_NOTES]:
        table.note(change)
    if rest := [change.column for change in changes[_MOST_NOTES:]]:
        table.note(f"numbers are likewise rewritten in {listing(rest)}.")


def _has_formatting(frame: pl.DataFrame) -> bool:
    unread = pl.all().filter(pl.all().cast(pl.Float64, strict=False).is_null())
    return any(frame.select(unread.str.contains(r"^\PL*\d\PL*([eE][+-]?\d+)?$").any()).row(0))


def _readings(column: pl.Series) -> pl.DataFrame | None:
    """Each distinct number's plain text under either decimal mark, or None if most cells are not numbers."""
    raw, rows = column.drop_nulls().rename("raw").value_counts()
    short = raw.str.len_bytes() <= _LONGEST
    text = cells.spellings(raw.filter(short)).str.normalize("NFKC").str.replace("\u2212", "-")
    if text.str.extract(r"(\p{Sc})").drop_nulls().n_unique() == 1:
        text = text.str.replace(_CURRENCY, "")
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    readings = pl.DataFrame({"raw": raw.filter(short), "rows": rows.filter(short), "text": text})
    readings = readings.with_columns(**{mark: _plain(mark) for mark in _GROUPING}).filter(
        pl.coalesce(*_GROUPING).is_not_null()
    )
    return readings if 2 * readings["rows"].sum() > (~cells.is_missing(column)).sum() else None


def _plain(mark: str) -> pl.Expr:
    group = _GROUPING[mark]
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    pattern = rf"^[+-]?(({whole})([{mark}][0-9]+)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"
    text = pl.col("text")
    return pl.when(text.str.contains(pattern)).then(text.str.replace_all(group, "").str.replace(",", "."))


def _evident_marks(columns: Iterable[pl.DataFrame]) -> set[str]:
    """The decimal marks that some number needs in order to be read at all."""
    pairs = ((".", ","), (",", "."))
    return {mark for readings in columns for mark, other in pairs if readings[other].has_nulls()}


def _respell(
    table: Table, name: str, readings: pl.DataFrame, marks: set[str], separator: str
) -> Remark | None:
    column = table.frame[name]
    if len(marks) != 1:
        doubtful = readings.filter(pl.col(".") != pl.col(","))
        if separator != ";":  # only a file with semicolons gives cause to doubt `1.234`
            doubtful = doubtful.filter(pl.col("raw") != pl.col("."))
        if len(doubtful):
            row, found = _first(column, doubtful)
            text = f"{quote(found['raw'])} could be {found['.']} or {found[',']}, and nothing tells which."
            raise TableError(
                Remark(name, row, f"{text} Write it without grouping, or with one more decimal.")
            )
    order = (",", ".") if marks == {","} else (".", ",")
    changed = readings.with_columns(plain=pl.coalesce(*order)).filter(pl.col("raw") != pl.col("plain"))
    if changed.is_empty():
        return None
    plain = column.replace(changed["raw"], changed["plain"])
    table.frame.replace_column(table.frame.get_column_index(name), plain)
    row, found = _first(column, changed)
    return Remark(name, row, f"numbers like {quote(found['raw'])} are read as {found['plain']}.")


def _first(column: pl.Series, readings: pl.DataFrame) -> tuple[int, dict[str, str]]:
    row = column.is_in(readings["raw"].implode()).arg_true()[0]
    return row, readings.row(by_predicate=pl.col("raw") == column[row], named=True)
