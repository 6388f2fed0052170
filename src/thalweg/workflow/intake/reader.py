"""Reading the training files as one table, or stopping without loss where they outgrow the memory."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from thalweg._runtime.progress import progress_bar
from thalweg.tables import Style, Table, TableError
from thalweg.tables.messages import counted, listing, quote
from thalweg.tables.names import match_names
from thalweg.tables.reading import Files, joined
from thalweg.workflow.intake.size import SizeEstimate
from thalweg.workflow.memory import available_for_rows
from thalweg.workflow.notes import without_repeats
from thalweg.workflow.options import Options
from thalweg.workflow.preparation.dataset import with_own_names

_ALL_AT_ONCE = 2**62  # rows; the readers' own pieces are small enough


@dataclass
class FileReader:
    """Reads each file with the columns of the first one that has rows, in that order."""

    files: Files
    options: Options  # with the table's own names, once there is a `first`
    sheet: str | None = None
    first: tuple[str, Style] | None = None  # that file's path and style

    def read(self, number: int) -> Iterator[Table]:
        like = None if self.first is None else self.first[1]
        how = {"like": like, "sheet": self.sheet, "target": self.options.target}
        for table in self.files.read(number, _ALL_AT_ONCE, **how):
            if table.frame.width:
                with table.locating_errors():
                    if self.first is None:
                        self.options = with_own_names(table, self.options)
                        self.first = table.source, table.style
                    table.frame = self._aligned(table.frame, *self.first)
            yield self.files.among_all(number, table)

    def style(self, last: Style) -> Style:
        """The first file's style, with the decimal mark of `last` if only later rows show one."""
        first = self.first[1] if self.first else last
        return replace(first, decimal=first.decimal or last.decimal)

    def _aligned(self, frame: pl.DataFrame, path: str, style: Style) -> pl.DataFrame:
        """The frame with the first file's columns. Dropped ones are blank, so a file may lack them."""
        dropped = set(self.options.drop) - {self.options.target, self.options.weight}
        if not dropped and tuple(frame.columns) == style.columns:
            return frame
        needed = [name for name in style.columns if name not in dropped]
        try:
            own = dict(zip(needed, match_names(needed, frame.columns), strict=True))
        except TableError as error:
            raise TableError(f"{error} Every file needs the columns of {path}.") from None
        used = set(own.values())
        if len(extra := [name for name in frame.columns if name not in used]) > len(dropped):
            named = [name for name in extra if name not in dropped]
            what = f"column {quote(named[0])}" if len(named) == 1 else f"columns {listing(named)}"
            raise TableError(f"it has the {what}, unlike {path}. Every file needs the same columns.")
        blank = pl.repeat(None, frame.height, eager=True)
        return pl.DataFrame(
            [(frame[own[name]] if name in own else blank).alias(name) for name in style.columns]
        )


class PartialRead(NamedTuple):
    """Files that proved too large. `batches` gives all rows of the first `files` of them."""

    files: int
    batches: Iterator[Table]


def read_if_it_fits(file_reader: FileReader) -> Table | PartialRead:
    files, held, estimate = file_reader.files, deque[Table](), SizeEstimate()
    with progress_bar(file_reader.options.verbose, "reading") as show:
        for number in range(len(files.paths)):
            for table in (batches := file_reader.read(number)):
                held.append(table)
                estimate += SizeEstimate.of(table, file_reader.options)
                if estimate.need > available_for_rows(file_reader.options.memory):
                    return PartialRead(number + 1, _handed_over(held, batches))
                show((number + table.share_read) / len(files.paths), counted(estimate.rows, "row"))
    if not estimate.rows:
        raise files.no_rows()
    table = joined(held)
    if not files.folder:
        return table
    return replace(
        table, notes=without_repeats(table.notes, files.source), style=file_reader.style(table.style)
    )


def _handed_over(held: deque[Table], rest: Iterator[Table]) -> Iterator[Table]:
    while held:
        yield held.popleft()
    yield from rest
