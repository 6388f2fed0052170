"""Excel workbooks, as the records that a CSV export of the unformatted cells would have."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import polars as pl

from thalweg.tables.messages import TableError, listing, quote, suggestion
from thalweg.tables.reading.layout import lay_out
from thalweg.tables.reading.numerals import MAYBE_GROUPED
from thalweg.tables.reading.records import Records
from thalweg.tables.reading.request import ReadRequest
from thalweg.tables.reading.streams import BLOCK, Stream, check_expansion
from thalweg.tables.reading.table import Style, Table

# Cells up to a sheet's last row and column in use take memory even if empty. A filled one is some 30 bytes.
_ALWAYS_CELLS, _MOST_CELLS = 5_000_000, 100_000_000  # between these, one for each byte of the sheet
_MINOR = 10  # a sheet with so many times fewer cells than another is a cover or holds notes
_STATED_RANGE = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')


def read_workbook(stream: Stream, request: ReadRequest) -> Iterator[Table]:
    import fastexcel

    request.unit = "row"
    with stream.seekable() as file:
        data = file.read()
    try:
        _check_size(data)
        book = fastexcel.read_excel(data)
        name = _choose_sheet(book, request)
        records = _records(book, name)
    except (
        *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error),
        *(EOFError, RuntimeError, UnicodeError),  # from zipfile too
    ):
        raise TableError("this is a damaged workbook, or an archive that must be unpacked first.") from None
    return lay_out([(records, True)], Style("xlsx"), request)


def _load(book: Any, name: str, kind: str) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)


def _choose_sheet(book: Any, request: ReadRequest) -> str:
    names = book.sheet_names
    if request.sheet is not None:
        if request.sheet not in names:
            hint = suggestion(request.sheet, names) or f" The sheets are {listing(names, most=12)}."
            raise TableError(f"there is no sheet {quote(request.sheet)}.{hint}")
        return request.sheet
    if len(names) == 1:
        return names[0]
    sheets = (_load(book, name, "string") for name in names)
    sizes = {one.name: one.height * one.width for one in sheets if one.height and one.visible == "visible"}
    if not sizes:
        raise TableError("every visible sheet is empty.")
    chosen = next(name for name, size in sizes.items() if _MINOR * size > max(sizes.values()))
    if others := [name for name in sizes if name != chosen]:
        request.note(f"read sheet {quote(chosen)}, and not {listing(others)}. Choose another with --sheet.")
    return chosen


def _records(book: Any, name: str) -> Records:
    """fastexcel gives a column one type, so the sheet is loaded once for each type that is needed."""

    def load(kind: str) -> pl.Series:
        return pl.concat(_load(book, name, kind).to_polars().get_columns())

    text = _load(book, name, "string").to_polars()
    n_rows, n_columns = text.shape
    if text.is_empty():
        raise TableError(f"sheet {quote(name)} is empty.")
    cells = pl.DataFrame({"text": pl.concat(text.get_columns()), "number": load("float")})
    doubtful = cells["text"].str.contains(MAYBE_GROUPED)
    if doubtful.any() and cells["text"].str.contains(r"\d,\d").any():
        # A true number has no grouping, and one more decimal shows that. Text does not load as boolean.
        true = doubtful & load("boolean").is_not_null()
        cells = cells.with_columns(text=pl.when(true).then(pl.col("text") + "0").otherwise("text"))
    cell, number = pl.col("text"), pl.col("number")
    rounded = cell.cast(pl.Float64, strict=False) != number  # fastexcel's text has nine decimals
    # A date is a number of days, so a time of day alone falls on day 0.
    undated = cell.str.replace(r"^1899-12-31 (\d\d:\d\d:\d\d)|^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}${2}")
    timed = cell.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d") & (undated == cell)
    keeps_time = timed.any().over(pl.int_range(pl.len()) // n_rows)
    exact = pl.when(rounded).then(number.cast(pl.String)).when(keeps_time).then(cell).otherwise(undated)
    by_rows = np.arange(n_rows * n_columns).reshape(n_columns, n_rows).T.ravel()
    fields = cells.select(exact).to_series().gather(by_rows)
    spare = pl.Series([""])
    return Records.of(spare.append(fields), np.full(n_rows, n_columns), np.arange(1, n_rows + 1))


def _check_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_expansion(len(data), sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if re.search(r"worksheets/[^/]+$", member.filename):
                with archive.open(member) as sheet:
                    _check_range(sheet, min(_MOST_CELLS, max(_ALWAYS_CELLS, member.file_size)))


def _check_range(sheet: IO[bytes], most: int) -> None:
    """The stated range may be missing, or count cells that are only formatted, so then the cells decide."""
    block = sheet.read(BLOCK)
    stated = _STATED_RANGE.search(block)
    if stated and _column_number(stated[1]) * int(stated[2]) <= most:
        return
    rows = columns = 0
    while block:
        if cells := _FILLED_CELL.findall(block):
            rows = max(rows, int(cells[-1][1]))
            columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
        if rows * columns > most:
            raise TableError(
                f"a sheet has values as far as row {rows:,} and column {columns:,}, and the limit for its "
                f"size is {most:,} cells. Delete stray cells, or save it as CSV."
            )
        block = block[-100:] + more if (more := sheet.read(BLOCK)) else b""


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
