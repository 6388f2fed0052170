"""Parsing the files, once, into parts that are quick to load."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import polars as pl

from thalweg.tables import Table
from thalweg.tables.reading import joined
from thalweg.workflow.intake.census import Census
from thalweg.workflow.intake.reader import Intake, Overflow
from thalweg.workflow.large.site import Hands, Made
from thalweg.workflow.memory import working_bytes

_RUN_BYTES = 2e7  # smaller files are read in runs of this size, so that they do not give tiny parts


@dataclass(frozen=True)
class Packed:
    """A table as Parquet, which takes a twentieth of the room and loads faster than a plain copy."""

    shell: Table
    names: list[str]
    data: bytes

    @classmethod
    def of(cls, table: Table) -> "Packed":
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
class Run:
    """Files for one task. The first task may take over the reading that found them too large."""

    intake: Intake
    numbers: range
    begun: Iterator[Table] | None = None

    def batches(self) -> Iterator[Table]:
        return self.begun or chain.from_iterable(map(self.intake.read, self.numbers))

    def __str__(self) -> str:
        return self.intake.files.paths[self.numbers[-1]]


def runs_of(intake: Intake, overflow: Overflow | None) -> list[Run]:
    start = overflow.files if overflow else 0
    runs = [Run(intake, range(start), overflow.batches)] if overflow else []
    paths, size = intake.files.paths, 0
    for stop in range(start + 1, len(paths) + 1):
        size += Path(paths[stop - 1]).stat().st_size
        if size >= _RUN_BYTES or stop == len(paths):
            runs.append(Run(intake, range(start, stop)))
            start, size = stop, 0
    return runs


def parse(hands: Hands, run: Run, part_size: float) -> Made:
    """Keep the rows as `Packed` parts, and give their `Census` and the reader's notes."""
    kept, census, notes = [], Census(), []
    for part in _in_parts(run.batches(), part_size):
        census += Census.of(part, run.intake.options)
        notes += part.notes
        if part.frame.height:
            kept.append(hands.keep(Packed.of(part)))
            files_done = max(part.files, default=0) - run.numbers.start
            hands.advance((files_done + part.share_read) / len(run.numbers))
    return Made(kept, (census, notes))


def _in_parts(batches: Iterable[Table], size: float) -> Iterator[Table]:
    """Join small batches and cut large ones, to about this working size."""
    waiting, filled = list[Table](), 0.0
    for batch in batches:
        height, needed = batch.frame.height, working_bytes(batch.frame)
        step = max(1, math.ceil(height / max(1, math.ceil(needed / size))))
        for start in range(0, max(height, 1), step):
            frame, positions = batch.frame.slice(start, step), batch.positions[start : start + step]
            share = needed * frame.height / max(height, 1)
            if waiting and filled + share > size:
                yield joined(waiting)
                waiting, filled = [], 0.0
            waiting.append(
                replace(batch, frame=frame, positions=positions, notes=[] if start else batch.notes)
            )
            filled += share
    if waiting:
        yield joined(waiting)
