"""Parsing the files, once, into parts that are quick to load."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import polars as pl

from thalweg.partitions.executors.base import TaskContext, TaskResult
from thalweg.tables import Table
from thalweg.tables.reading import joined
from thalweg.workflow.intake.reader import FileReader, PartialRead
from thalweg.workflow.intake.size import SizeEstimate
from thalweg.workflow.memory import working_bytes

_GROUP_BYTES = 2e7  # smaller files are read in groups of this size, so that they do not give tiny parts


@dataclass(frozen=True)
class PackedTable:
    """A table as Parquet, which takes a twentieth of the room and loads faster than a plain copy."""

    shell: Table
    names: list[str]
    data: bytes

    @classmethod
    def of(cls, table: Table) -> "PackedTable":
        columns = pl.Series(table.positions), *table.frame
        frame, buffer = pl.DataFrame([values.alias(str(k)) for k, values in enumerate(columns)]), io.BytesIO()
        frame.write_parquet(buffer, compression="lz4", statistics=False)
        shell = Table(table.source, unit=table.unit, style=table.style, files=table.files)
        return cls(shell, table.frame.columns, buffer.getvalue())

    def table(self) -> Table:
        frame = pl.read_parquet(self.data)
        positions = frame.drop_in_place("0").to_numpy()
        frame.columns = self.names
        return replace(self.shell, frame=frame, positions=positions, notes=[])

    def __sizeof__(self) -> int:
        return len(self.data)


@dataclass(frozen=True)
class FileGroup:
    """The files that one task parses. `pending` continues a read that began before they proved too large."""

    file_reader: FileReader
    numbers: range
    pending: Iterator[Table] | None = None

    def batches(self) -> Iterator[Table]:
        return self.pending or chain.from_iterable(map(self.file_reader.read, self.numbers))

    def __str__(self) -> str:
        return self.file_reader.files.paths[self.numbers[-1]]


def group_files(file_reader: FileReader, partial_read: PartialRead | None) -> list[FileGroup]:
    start = partial_read.files if partial_read else 0
    groups = [FileGroup(file_reader, range(start), partial_read.batches)] if partial_read else []
    paths, size = file_reader.files.paths, 0
    for stop in range(start + 1, len(paths) + 1):
        size += Path(paths[stop - 1]).stat().st_size
        if size >= _GROUP_BYTES or stop == len(paths):
            groups.append(FileGroup(file_reader, range(start, stop)))
            start, size = stop, 0
    return groups


def parse(context: TaskContext, group: FileGroup, part_size: float) -> TaskResult:
    """Store the rows as `PackedTable` parts, and return their `SizeEstimate` and the reader's notes."""
    handles, estimate, notes = [], SizeEstimate(), []
    for part in _in_parts(group.batches(), part_size):
        estimate += SizeEstimate.of(part, group.file_reader.options)
        notes += part.notes
        if part.frame.height:
            handles.append(context.store(PackedTable.of(part)))
            files_done = max(part.files, default=0) - group.numbers.start
            context.advance((files_done + part.share_read) / len(group.numbers))
    return TaskResult(handles, (estimate, notes))


def _in_parts(batches: Iterable[Table], size: float) -> Iterator[Table]:
    """Join small batches and cut large ones, to about this working size."""
    waiting, filled = list[Table](), 0.0
    for batch in batches:
        n_rows, needed = batch.frame.height, working_bytes(batch.frame)
        step = max(1, math.ceil(n_rows / max(1, math.ceil(needed / size))))
        for start in range(0, max(n_rows, 1), step):
            frame, positions = batch.frame.slice(start, step), batch.positions[start : start + step]
            share = needed * frame.height / max(n_rows, 1)
            if waiting and filled + share > size:
                yield joined(waiting)
                waiting, filled = [], 0.0
            waiting.append(
                replace(batch, frame=frame, positions=positions, notes=[] if start else batch.notes)
            )
            filled += share
    if waiting:
        yield joined(waiting)
