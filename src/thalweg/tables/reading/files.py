"""From a path to a table, by what the file holds and not by its name."""

import gzip
import math
import os
import zlib
from pathlib import Path

import charset_normalizer
import numpy as np
import polars as pl

from thalweg.tables.messages import TableError
from thalweg.tables.names import literal
from thalweg.tables.reading.layout import find_table
from thalweg.tables.reading.numerals import respell_numbers
from thalweg.tables.reading.records import split_records
from thalweg.tables.reading.table import Table

_UNICODE = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# What spreadsheets write. Among all known encodings, a file with few accents fits too many.
_LEGACY = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "cp950"]
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a CSV, TSV or Parquet file, gzipped or not. Text files give columns of text."""
    table = Table(os.fspath(path))
    with table.locating_errors():
        data = _unzip(Path(path).read_bytes())
        (_read_parquet if data.startswith(b"PAR1") else _read_text)(data, table)
        if table.frame.is_empty():
            raise TableError("the file has column names but no rows.")
    return table


def _unzip(data: bytes) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise TableError("the gzip file is damaged or cut short.") from None


def _read_parquet(data: bytes, table: Table) -> None:
    try:
        frame = pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise TableError("the Parquet file is damaged or cut short.") from None
    frame.columns = [literal(name) for name in frame.columns]
    table.frame = frame.drop(pl.selectors.matches(r"^__index_level_\d+__$"))  # pandas' row labels
    table.positions, table.unit = np.arange(1, frame.height + 1), "row"


def _read_text(data: bytes, table: Table) -> None:
    if data.startswith(_ARCHIVES):
        raise TableError("this is a workbook or an archive, not a CSV, TSV or Parquet file. Save it as CSV.")
    readings = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=_UNICODE + _LEGACY, preemptive_behaviour=False
    )
    # The ranking is by likeness to prose, which a table lacks. Bytes are not valid UTF-8 by chance.
    decoded = min(readings, key=lambda reading: reading.encoding not in ("ascii", "utf_8"), default=None)
    if decoded is None:
        raise TableError("this is not a Parquet file, nor text in a known encoding. Save it as UTF-8 CSV.")
    if decoded.encoding not in _UNICODE:
        table.note(f"read as {decoded.encoding}. If letters look wrong, save the file as UTF-8.")
    records, separator = split_records(str(decoded))
    find_table(records, table)
    respell_numbers(table, separator)
