"""Splitting text into records of fields."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from thalweg.tables.messages import TableError
from thalweg.tables.reading.streams import BLOCK, LONGEST_LINE, check_length

MOST_COLUMNS = 1_000_000
_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE = 8_000  # characters from which the separator is detected, rounded up to a line of at most as many
_QUOTE, _NEWLINE = b'"\n'


@dataclass
class Records:
    """Rows of any width. All their fields are in one series, so that many columns cost no more than few."""

    fields: pl.Series  # without padding, and null if empty. The first is null and belongs to no record
    starts: np.ndarray  # of each record in `fields`
    widths: np.ndarray
    extents: np.ndarray  # the number of fields up to the last that holds something
    lines: np.ndarray
    commas: bool  # False if no field holds one

    @classmethod
    def of(cls, fields: pl.Series, widths: np.ndarray, lines: np.ndarray, commas: bool = True) -> Self:
        """`fields` has one spare, and then those of each record in turn."""
        stripped = pl.first().str.strip_chars()
        fields = fields.to_frame().select(stripped).select(pl.when(pl.first() != "").then(pl.first()))[:, 0]
        ends = np.cumsum(widths) + 1
        starts, extents = ends - widths, widths
        filled = fields.is_not_null().to_numpy()
        if not filled[ends - 1].all():
            places = np.append(0, np.flatnonzero(filled))
            extents = np.maximum(places[np.searchsorted(places, ends) - 1] + 1 - starts, 0)
        return cls(fields.rechunk(), starts, widths, extents, lines, commas)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> "Records":
        parts = self.starts[rows], self.widths[rows], self.extents[rows], self.lines[rows]
        return Records(self.fields, *parts, self.commas)

    def row(self, number: int) -> list[str | None]:
        return self.fields.slice(self.starts[number], self.widths[number]).to_list()

    def columns(self, places: np.ndarray) -> pl.Series:
        """The columns at these places, one after the other."""
        across = places.astype(np.uint32)[:, None]
        index = across + self.starts.astype(np.uint32)
        if self.widths.min(initial=MOST_COLUMNS) <= places.max(initial=0):
            index *= across < self.widths
        return self.fields.gather(index.ravel())


def find_separator(text: str, usual: str) -> tuple[str, str]:
    """The separator, and the text with a line that declares it left blank."""
    if declared := re.match(r'"?sep=([\t -~])"?[,;\t]*\n', text, re.IGNORECASE):  # a hint for Excel
        return declared[1], text[declared.end() - 1 :]
    sample = text[: text.find("\n", _SAMPLE, 2 * _SAMPLE) + 1 or 2 * _SAMPLE]
    present = [separator for separator in _SEPARATORS if separator in sample]
    if not present:
        return " " if _is_spaced(sample) else usual, text
    if len(present) == 1:
        return present[0], text
    from clevercsv import Detector  # slow to import, and most files have one candidate

    dialect = Detector().detect(sample, delimiters=present)
    if dialect is None:
        raise TableError("cannot tell which character separates the columns. Add a first line such as sep=;")
    return dialect.delimiter or usual, text


def _is_spaced(sample: str) -> bool:
    """Whether the lines have equally many words, and are not one column of names, dates or quantities."""
    rows = [line.split() for line in sample.split("\n")[:-1] if line.strip()]
    counts = {len(row) for row in rows}
    numeric = [row for row in rows if any(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", word) for word in row)]
    return len(counts) == 1 and min(counts) > 1 and 2 * len(numeric) >= len(rows)


def split_records(blocks: Iterable[tuple[str, bool]], separator: str) -> Iterator[tuple[Records, bool]]:
    """The records of each block of text, and whether it is the last."""
    rest, line = "", 1
    for text, last in blocks:
        text = rest + text
        fields, widths, spans, rest = _split_regular(text, separator) or _split_loose(text, separator, line)
        lines = line + np.cumsum(spans) - spans
        line += int(spans.sum())
        if rest and last:
            raise _open_quote(line)
        check_length(len(rest), line)
        if len(widths):
            commas = "," in text and (separator != "," or '"' in text)
            yield Records.of(fields, widths, lines, commas), last


# The fields after one spare, the fields and the lines in each record, and the start of an unfinished one.
_Split = tuple[pl.Series, np.ndarray, np.ndarray, str]


def _split_regular(text: str, separator: str) -> _Split | None:
    """Split by Polars; None unless quotes enclose whole fields. Widths and lines are counted here."""
    if separator == " ":
        return None
    data = np.frombuffer(bytearray(f'""\n{text}'.encode()), dtype=np.uint8)
    bounds = data == _NEWLINE
    newlines = np.flatnonzero(bounds)
    bounds |= data == ord(separator)
    if '"' in text:
        marks = data == _QUOTE
        quotes = np.flatnonzero(marks)
        outer = np.concatenate([quotes[2::2] - 1, quotes[1::2] + 1])
        if not (bounds[outer] | marks[outer]).all():
            return None
        bounds &= ~np.logical_xor.accumulate(marks)
    closing = np.flatnonzero(bounds[newlines])
    ends = newlines[closing] + 1
    rest = data[ends[-1] :].tobytes().decode()
    data, bounds = data[: ends[-1]], bounds[: ends[-1]]
    widths = np.add.reduceat(bounds, ends[:-1], dtype=np.int32).astype(int)
    _check_width(widths.max(initial=0))
    data *= ~bounds  # each field becomes a row of its own
    frame = pl.read_csv(
        data.tobytes(), has_header=False, infer_schema=False, separator=separator, eol_char="\0"
    )
    return frame[:, 0], widths, np.diff(closing), rest


def _split_loose(text: str, separator: str, line: int) -> _Split:
    """Split by Python's csv module, which unlike Polars accepts inch marks and padded quotes."""
    padding = r'" +(?=\n)' if separator == " " else rf'" +(?={re.escape(separator)}|\n)'
    lines = io.StringIO(re.sub(padding, '"', text))
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE + 2 * BLOCK))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    fields, widths, ends, rest = [""], [], [0], ""
    try:
        for record in reader:
            _check_width(len(record))
            fields += record or [""]
            widths.append(len(record) or 1)
            ends.append(reader.line_num)
    except csv.Error as error:
        if "end of data" not in str(error):
            raise _open_quote(line + ends[-1]) from None
        rest = text.split("\n", ends[-1])[-1]
    return pl.Series(fields), np.array(widths, dtype=int), np.diff(ends), rest


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise TableError(f"a line has {width:,} values, and the limit is {MOST_COLUMNS:,} columns.")


def _open_quote(line: int) -> TableError:
    return TableError(
        f"line {line} opens a quote that does not close at the end of its value. "
        'Inside quotes, write " as "".'
    )
