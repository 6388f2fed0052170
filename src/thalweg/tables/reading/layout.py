"""Finding the header and the data among a file's records."""

from collections import Counter
from statistics import median_high

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.messages import TableError, counted, quote
from thalweg.tables.names import literal
from thalweg.tables.reading.table import Table

_SAMPLE = 100  # records that show what a row of the table looks like
_TOTALS = ("total", "totals", "grand total", "sum")


def find_table(records: pl.DataFrame, table: Table) -> None:
    """Fill `table` from the records, with a note on each one that is not data."""
    fields = pl.col("fields")
    records = records.with_columns(
        width=fields.list.len(),
        # The number of fields up to the last that holds something.
        extent=fields.list.len() - fields.list.join("\0").str.extract("(\0*)$").str.len_bytes(),
        blank=fields.list.join("") == "",
    )
    filled = records.with_row_index().filter(~pl.col("blank"))
    if filled.is_empty():
        raise TableError("the file is empty.")
    above = _find_header(filled.head(_SAMPLE))
    if above:
        table.note(f"took line {filled['line'][above]} as the header and skipped the text above it.")
    header = filled.row(above, named=True)
    body = records[header["index"] + 1 :]

    table.frame, table.positions = body, body["line"].to_numpy()
    if header["width"] > 1:  # in a single column, a blank line is a missing value
        table.skip(body["blank"].to_numpy(), "with no values")
    names = header["fields"][: _count_columns(table, header)]
    _skip_footer(table, header["extent"])
    short = (table.frame["width"] < header["extent"]).arg_true()
    if len(short):
        table.note(
            f"found {counted(len(short), 'row')} with fewer values than the header, first on "
            f"{table.place(short[0])}. The last columns count as missing there."
        )
    table.frame = _name_columns(table.frame["fields"], names)
    repeats = table.frame.select(pl.all_horizontal(c.eq_missing(c.name) for c in table.frame)).to_series()
    table.skip(repeats.to_numpy(), "with the header again")
    _skip_total(table)


def _find_header(sample: pl.DataFrame) -> int:
    """The first record that is as wide as the data. Titles, comments and group names are narrower."""
    rows, extents = sample["fields"].to_list(), sample["extent"].to_list()
    counts = [sum(map(bool, row)) for row in rows]
    extent, count = (median_high(sizes[len(rows) // 2 :]) for sizes in (extents, counts))
    wide = [i for i in range(len(rows)) if extents[i] >= extent and 2 * counts[i] >= count]
    first = wide[0] if wide else 0
    # A header that lacks a name or two must not be taken for a title, and a row of data for the header.
    if first and 2 * counts[first - 1] >= count and cells.numbers(pl.Series(rows[first])).count():
        return first - 1
    return first


def _count_columns(table: Table, header: dict) -> int:
    extents = table.frame["extent"].to_numpy()
    usual = int(np.median(extents)) if len(extents) else 0
    columns = min(header["width"], max(header["extent"], usual))
    for row in np.flatnonzero(extents > columns)[:1]:
        raise TableError(
            f"{table.place(row)} has {extents[row]} values, but the header on line {header['line']} names "
            f"{counted(columns, 'column')}. Name every column, and put quotes around a value that holds the "
            "separator."
        )
    return columns


def _skip_footer(table: Table, columns: int) -> None:
    """Closing lines with no separator at all, such as a source or a row count."""
    lone = table.frame["width"].to_numpy() == 1
    if columns < 3 or lone.all():
        return
    table.skip(np.logical_and.accumulate(lone[::-1])[::-1], "of text below the table")


def _name_columns(fields: pl.Series, names: list[str]) -> pl.DataFrame:
    for name, uses in Counter(filter(None, names)).items():
        if uses > 1:
            places = " and ".join(str(i + 1) for i, other in enumerate(names) if other == name)
            raise TableError(f"columns {places} share the name {quote(name)}. Give each its own name.")
    columns = {}
    for place, name in enumerate(names):
        values = fields.list.get(place, null_on_oob=True).replace("", None)
        if name or values.count():
            columns[literal(name) or f"Unnamed: {place}"] = values  # pandas' name, so that its frames match
    return pl.DataFrame(columns)


def _skip_total(table: Table) -> None:
    """A last row that is called a total, and is one."""
    frame = table.frame
    if frame.height < 3 or not any((cell or "").lower().rstrip(":") in _TOTALS for cell in frame.row(-1)):
        return
    parsed = [cells.numbers(column).fill_null(0).to_numpy() for column in frame]
    if not any(values[-1] and np.isclose(values[:-1].sum(), values[-1], rtol=1e-3) for values in parsed):
        return
    table.skip(np.arange(frame.height) == frame.height - 1, "of totals")
