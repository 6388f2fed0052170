"""From a path to a table, by what the file holds and not by its name."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from thalweg._runtime.polars_pool import require_polars
from thalweg.tables.messages import EmptyFile, TableError
from thalweg.tables.reading.layout import lay_out
from thalweg.tables.reading.libsvm import is_libsvm, read_libsvm
from thalweg.tables.reading.parquet import read_parquet
from thalweg.tables.reading.records import find_separator, split_records
from thalweg.tables.reading.request import ReadRequest
from thalweg.tables.reading.streams import Stream, open_stream, text_blocks
from thalweg.tables.reading.table import Style, Table, joined
from thalweg.tables.reading.workbook import read_workbook

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password. Save it as xlsx or CSV",
    b"BZh91AY&SY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
    **dict.fromkeys([b'{"', b'[{"', b"[\n  {", b"[\n    {"], "JSON. Convert it to CSV or Parquet"),
}


def read_table(
    source: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    like: Style | None = None,
    sheet: str | None = None,
    target: str | None = None,
) -> Table:
    """Read a whole file. See `read_batches` for the formats and the arguments."""
    return joined(list(read_batches(source, 2**62, columns=columns, like=like, sheet=sheet, target=target)))


def read_batches(
    source: str | os.PathLike[str],
    rows: int = 100_000,
    *,
    columns: Sequence[str] | None = None,
    like: Style | None = None,
    sheet: str | None = None,
    target: str | None = None,
) -> Iterator[Table]:
    """Read CSV, TSV, Parquet, xlsx or LIBSVM format, gzipped or not, as tables of 1 to `rows` rows.

    Text files and workbooks give columns of text. Each batch has only the notes that are new.

    Parameters
    ----------
    source : path
        A file or a pipe; "-" is standard input.
    columns : names
        Read only these. If one is absent, all columns are read.
    like : Style
        The `style` of the training file. It names the columns where there is no header, and decides
        what `1.234` means where nothing else does.
    sheet : str
        The sheet of a workbook.
    target : str
        A column's name. A first row that holds it is the header, even if it looks like data.
    """
    require_polars()
    if rows < 1:
        raise ValueError(f"rows must be at least 1, not {rows}.")
    name = os.fspath(source)
    request = ReadRequest("standard input" if name == "-" else name, columns, like, sheet, target)
    held = None  # the last batch takes the closing notes, so each waits for the next
    with Table(request.source).locating_errors(), open_stream(source) as stream:
        for piece in _pieces(stream, request):
            for start in range(0, len(piece.positions), rows):
                if held is not None:
                    yield held
                frame, positions = piece.frame.slice(start, rows), piece.positions[start : start + rows]
                held = replace(piece, frame=frame, positions=positions, notes=request.notes.copy())
                held.share_read = piece.share_read or stream.share_read()
                request.notes.clear()
        if held is None:
            raise EmptyFile(f"{request.source}: the file has column names but no rows.")
    held.notes += request.notes
    yield held


def _pieces(stream: Stream, request: ReadRequest) -> Iterator[Table]:
    for signature, what in _OTHER_FORMATS.items():
        if stream.head.startswith(signature):
            raise TableError(f"this is {what}.")
    if stream.head.startswith(b"PK\x03\x04"):
        return read_workbook(stream, request)
    if request.sheet is not None:
        raise TableError("a sheet was named, but this is not an xlsx workbook.")
    if stream.head.startswith(b"PAR1"):
        return read_parquet(stream, request)

    blocks = text_blocks(stream, request)
    text, last = next(blocks)
    trained_on_libsvm = request.like is not None and request.like.format == "libsvm"
    if text.strip() and is_libsvm(text, trained_on_libsvm):
        if request.like and not trained_on_libsvm:
            raise TableError("this is in LIBSVM format, but training had a table with named columns.")
        return read_libsvm(chain([(text, last)], blocks), request)
    if text.strip() and trained_on_libsvm:
        raise TableError("training was in LIBSVM format, and this is not.")
    separator, text = find_separator(
        text, (request.like and (request.like.separator or "").strip(" ")) or ","
    )
    records = split_records(chain([(text, last)], blocks), separator)
    return lay_out(records, Style("text", separator=separator), request)
