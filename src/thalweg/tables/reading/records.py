"""Splitting text into records of fields."""

import csv
import io
import re
from collections.abc import Iterator

import polars as pl

from thalweg.tables.messages import TableError

_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE = 8_000  # characters from which the separator is detected, rounded up to a whole line
_BOUNDARY = "\0"  # between fields, once the quotes are gone


def split_records(text: str) -> tuple[pl.DataFrame, str]:
    """The `line` on which each record starts and its `fields`, stripped of padding; and the separator."""
    text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\n\x1a")
    if not text.strip():
        raise TableError("the file is empty.")
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):  # a hint for Excel
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = _detect_separator(text)

    if '"' in text:
        schema = {"line": pl.UInt32, "fields": pl.String}
        records = pl.DataFrame(list(_unquote(text, separator)), schema=schema, orient="row")
    else:
        lines = text.replace(separator, _BOUNDARY).split("\n")
        records = pl.DataFrame({"fields": lines}).with_row_index("line", offset=1)
    fields = pl.col("fields").str.split(_BOUNDARY).list.eval(pl.element().str.strip_chars())
    return records.with_columns(fields), separator


def _detect_separator(text: str) -> str:
    end = text.find("\n", _SAMPLE)
    sample = text if end < 0 else text[:end]
    present = [separator for separator in _SEPARATORS if separator in sample]
    if len(present) < 2:
        return present[0] if present else ","
    from clevercsv import Detector  # slow to import, and most files have one candidate

    dialect = Detector().detect(sample, delimiters=present)
    if dialect is None:
        raise TableError("cannot tell which character separates the columns. Add a first line such as sep=;")
    return dialect.delimiter or ","


def _unquote(text: str, separator: str) -> Iterator[tuple[int, str]]:
    """Polars' own reader refuses inch marks and padded quotes, and does not say on which line."""
    text = re.sub(rf'" +(?={re.escape(separator)}|\n|\Z)', '"', text)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for fields in reader:
            yield line, _BOUNDARY.join(fields)
            line = reader.line_num + 1
    except csv.Error:
        raise TableError(
            f"line {line} opens a quote that does not close at the end of its value. "
            'Inside quotes, write " as "".'
        ) from None
