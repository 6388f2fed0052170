"""What the readers of all formats are asked for, and where they leave their notes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from thalweg.tables.names import words
from thalweg.tables.reading.table import Style, Table


@dataclass
class ReadRequest:
    source: str
    columns: Sequence[str] | None = None
    like: Style | None = None
    sheet: str | None = None
    target: str | None = None
    unit: str = "line"
    notes: list[str] = field(default_factory=list)  # that no batch has carried yet

    def note(self, message: str) -> None:
        self.notes.append(f"{self.source}: {message}")

    def table(self, positions: np.ndarray, style: Style, frame: pl.DataFrame | None = None) -> Table:
        """A piece of the file, whose notes join the job's."""
        frame = pl.DataFrame() if frame is None else frame
        return Table(self.source, frame, positions, self.unit, self.notes, style)

    def wanted(self, names: Sequence[str]) -> np.ndarray:
        """Which of `names` to read. If one is absent, all are, so that the error can offer the nearest."""
        if self.columns:
            asked, found = set(map(folded, self.columns)), list(map(folded, names))
            optional = {folded(self.like.target or "")} if self.like else set()
            if asked - optional <= set(found) and not asked.isdisjoint(found):
                return np.array([name in asked for name in found])
        return np.ones(len(names), dtype=bool)


def folded(name: str) -> str:
    return "".join(words(name))
