"""Learning from a table in partitions: a plan from a sample, then summaries that add up."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from thalweg._runtime import threads
from thalweg.tables.cells import check_plain
from thalweg.tables.columns import Column, Statistics
from thalweg.tables.columns.number import Number
from thalweg.tables.frames import FrameView
from thalweg.tables.messages import TableError

Result = TypeVar("Result")

_ROWS_FOR_THREADS = 4000  # in shorter columns the time goes to Python, which threads cannot share


@dataclass(frozen=True)
class Summary:
    """What some rows say about each column of a `EncodingPlan`. Summaries are merged with `+`."""

    rows: int
    columns: list[Statistics]

    def __add__(self, other: "Summary") -> "Summary":
        pairs = zip(self.columns, other.columns, strict=True)
        return Summary(self.rows + other.rows, [{key: a[key] + b[key] for key in a} for a, b in pairs])


@dataclass(frozen=True)
class EncodingPlan:
    """The kind of each column and how its cells are written, without any statistics."""

    names: list[str]  # of all columns of the table
    columns: list[Column]
    left_out: dict[str, str]

    def summarise(self, X: Any) -> Summary:
        """The statistics of one partition. This changes nothing, so it may run anywhere, or twice."""
        frame = FrameView(X)
        with threads_for(frame):
            found = each_column(
                lambda column, values: column.summarise(column.read(values, [])), self.columns, frame
            )
        return Summary(frame.n_rows, found)

    def trusting(self, names: set[str]) -> "EncodingPlan":
        """The same plan, in which only these columns of numbers keep their wild values."""
        columns = [replace(c, trusted=c.name in names) if isinstance(c, Number) else c for c in self.columns]
        return replace(self, columns=columns)


def threads_for(frame: FrameView) -> AbstractContextManager:
    return threads.using(None) if frame.n_rows >= _ROWS_FOR_THREADS else nullcontext()


def each_column(
    work: Callable[[Column, pl.Series], Result], columns: Sequence[Column], frame: FrameView
) -> list[Result]:
    """`work` on each column and its values. Of several errors, the first column's is raised."""

    def attempt(pair: tuple[Column, pl.Series]) -> Result | TableError:
        try:
            check_plain(pair[1])
            return work(*pair)
        except TableError as error:
            return error

    pairs = list(zip(columns, frame.columns([column.name for column in columns]), strict=True))
    results = []
    for result in threads.each(attempt, pairs):
        if isinstance(result, TableError):
            raise result
        results.append(result)
    return results
