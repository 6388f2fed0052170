"""From records to pieces of a table, with a note on each record that is not data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from thalweg.tables.messages import EmptyFile, TableError, counted, skipped
from thalweg.tables.quantities import readings
from thalweg.tables.reading.header import Header, find_header
from thalweg.tables.reading.numerals import Numerals
from thalweg.tables.reading.records import Records
from thalweg.tables.reading.request import ReadRequest
from thalweg.tables.reading.table import Style, Table

_TOTAL = r"(?i)^((grand )?totals?|sum):?$"
# Filling in short rows must not make a small file a huge table.
_MOST_FILLING, _ALWAYS_FILLED = 10, 10_000_000  # cells for each one written; cells
_SHORT, _UNNAMED = "short", "unnamed"


def lay_out(blocks: Iterable[tuple[Records, bool]], style: Style, request: ReadRequest) -> Iterator[Table]:
    """One piece for each block of records. The first block with values decides the columns."""
    layout = None
    for records, last in blocks:
        if layout is None:
            if not records.extents.any():
                continue
            header, records = find_header(records, request)
            layout = _Layout(header, style, request)
        yield layout.piece(records, last)
    if layout is None:
        raise EmptyFile(f"{request.source}: the file is empty.")
    layout.report()


class _Layout:
    def __init__(self, header: Header, style: Style, request: ReadRequest) -> None:
        self.header, self.request = header, request
        self.style = replace(style, columns=tuple(header.names), header=header.cells is not None)
        self.wanted = request.wanted(header.names)
        self.numerals = Numerals(self.style, self.wanted, request.like)
        self.rows = 0
        self.tally: dict[str, tuple[int, int]] = {}  # what is odd: how many rows, and the first line

    def piece(self, records: Records, last: bool) -> Table:
        records = self._data(records, last)
        self._check_widths(records)
        table = self.request.table(records.lines, self.style)
        cells, n_rows = records.columns(self.header.places), len(records)
        with table.locating_errors():
            self.numerals.respell(cells, records.commas, table)
        total = last and n_rows >= 3 and self._ends_in_total(cells, n_rows)
        if total:
            self._count("of totals", records.lines[-1:])
        self.rows += n_rows
        table.positions = records.lines[: n_rows - total]
        columns = np.flatnonzero(self.wanted).tolist()
        table.frame = pl.DataFrame(
            [cells.slice(place * n_rows, n_rows - total).alias(self.header.names[place]) for place in columns]
        )
        table.style = replace(self.style, decimal=self.numerals.decimal())
        return table

    def report(self) -> None:
        self.numerals.report(self.request)
        for what, (count, line) in self.tally.items():
            rows, place = counted(count, "row"), f"{self.request.unit} {line}"
            if what == _SHORT:
                self.request.note(
                    f"found {rows} with fewer values than the header, first on {place}. The last columns "
                    "count as missing there."
                )
            elif what == _UNNAMED:
                self.request.note(f"ignored values in a column without a name in {rows}, first on {place}.")
            else:
                self.request.note(skipped(count, what, place))

    def _count(self, what: str, lines: np.ndarray) -> None:
        if len(lines):
            count, first = self.tally.get(what, (0, int(lines[0])))
            self.tally[what] = count + len(lines), first

    def _without(self, records: Records, unwanted: np.ndarray, why: str) -> Records:
        self._count(why, records.lines[unwanted])
        return records[~unwanted]

    def _data(self, records: Records, last: bool) -> Records:
        header = self.header
        if last and len(header.names) >= 3 and (self.rows or (records.extents > 1).any()):
            records = self._without(records, self._footer(records), "of text below the table")
        if header.width > 1:  # in a single column, a blank line is a missing value
            empty = records.extents == 0
            if self.request.columns is not None:  # a row to predict from keeps its place, unless none follows
                empty &= (records.widths == 1) | (last and np.logical_and.accumulate(empty[::-1])[::-1])
            records = self._without(records, empty, "with no values")
        if len(records) * header.width > max(_ALWAYS_FILLED, _MOST_FILLING * records.widths.sum()):
            raise TableError(f"most rows have far fewer values than the {header.width:,} columns.")
        if header.cells:
            names = pl.Series(header.cells, dtype=pl.String)
            final = records.columns(header.places[-1:])
            again = final.eq_missing(header.cells[-1]).to_numpy(writable=True)
            if again.any():
                suspects = records[again]
                expected = names.gather(np.arange(len(names)).repeat(len(suspects)))
                # Joined files each bring their byte-order mark.
                same = suspects.columns(header.places).str.strip_prefix("\ufeff").eq_missing(expected)
                again[again] = same.to_numpy().reshape(len(names), -1).all(axis=0)
                records = self._without(records, again, "with the header again")
        return records

    def _footer(self, records: Records) -> np.ndarray:
        """Closing lines of one cell, such as a source, after an empty row or with no separator at all."""
        closing = np.logical_and.accumulate(records.extents[::-1] <= self.header.places[0] + 1)[::-1]
        apart = closing & ((records.extents == 0) | (records.widths == 1))
        return np.logical_or.accumulate(apart) & (records.extents > 0)

    def _check_widths(self, records: Records) -> None:
        header, unit = self.header, self.request.unit
        for row in np.flatnonzero(records.extents > header.width)[:1]:
            first = "the header on" if header.cells else "the table that starts on"
            raise TableError(
                f"{unit} {records.lines[row]} has {records.extents[row]} values, but {first} {unit} "
                f"{header.line} has {counted(header.width, 'column')}. Name every column, and put quotes "
                "around a value that holds the separator."
            )
        self._count(_SHORT, records.lines[records.widths < header.extent])
        if len(unnamed := np.setdiff1d(np.arange(header.width), header.places)):
            filled = records.columns(unnamed).is_not_null().to_numpy().reshape(len(unnamed), -1)
            self._count(_UNNAMED, records.lines[filled.any(axis=0)])

    def _ends_in_total(self, cells: pl.Series, n_rows: int) -> bool:
        """Whether the last row is called a total, and is one."""
        if not cells[n_rows - 1 :: n_rows].str.contains(_TOTAL).any():
            return False
        numbers = readings(cells)["."].cast(pl.Float64, strict=False)
        values = numbers.fill_null(0).to_numpy().reshape(-1, n_rows)
        with np.errstate(all="ignore"):
            sums, stated = values[:, :-1].sum(axis=1), values[:, -1]
            # Earlier blocks are gone. After so many rows, only a total is as large as the sum of this one.
            adds_up = np.abs(stated) >= np.abs(sums) if self.rows else np.isclose(sums, stated, rtol=1e-3)
        return bool((adds_up & (sums != 0)).any())
