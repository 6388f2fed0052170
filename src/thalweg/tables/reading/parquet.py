"""Parquet files."""

import re
from collections.abc import Iterator
from itertools import compress

import numpy as np
import polars as pl

from thalweg.tables.messages import TableError
from thalweg.tables.names import literal
from thalweg.tables.reading.request import ReadRequest
from thalweg.tables.reading.streams import Stream
from thalweg.tables.reading.table import Style, Table

_CELLS = 4_000_000  # in a piece
_ROW_LABELS = re.compile(r"__index_level_\d+__")  # from pandas


def read_parquet(stream: Stream, request: ReadRequest) -> Iterator[Table]:
    request.unit = "row"
    with stream.seekable() as file:
        try:
            scan = pl.scan_parquet(file)
            names = scan.collect_schema().names()
            places = [place for place, name in enumerate(names) if not _ROW_LABELS.fullmatch(name)]
            style = Style("parquet", tuple(literal(names[place]) for place in places))
            wanted = request.wanted(style.columns)
            scan = scan.select(pl.nth(list(compress(places, wanted))))
            n_rows, step = scan.select(pl.len()).collect().item(), max(1, _CELLS // max(1, int(wanted.sum())))
            # The streaming engine would read ahead by whole row groups, several for each core.
            for start in range(0, n_rows, step):
                frame = scan.slice(start, step).collect(engine="in-memory")
                frame.columns = list(compress(style.columns, wanted))
                table = request.table(start + 1 + np.arange(frame.height), style, frame)
                table.share_read = (start + frame.height) / n_rows
                yield table
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise TableError("the Parquet file is damaged or cut short.") from None
