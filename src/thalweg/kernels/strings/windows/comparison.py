"""The windows of two sets of strings, which every route of this package takes."""

from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg.kernels.strings.points import EncodedStrings
from thalweg.kernels.strings.windows.profiles import HammingProfile


def compiled_loops() -> ModuleType:
    """The routes' loops, imported on first use because they load Numba."""
    from thalweg.kernels.strings.windows import loops

    return loops


@dataclass
class Windows:
    """Where windows start in a text, and which of the strings owns each, both in increasing order."""

    places: Array
    owners: Array
    n_strings: int

    @classmethod
    def of(cls, ends: Array, length: int) -> "Windows":
        counts = np.maximum(np.diff(ends) - length + 1, 0)
        places = np.repeat(ends[:-1] - (np.cumsum(counts) - counts), counts)
        places += np.arange(len(places))
        return cls(places, np.repeat(np.arange(len(counts), dtype=np.uint32), counts), len(counts))

    def __len__(self) -> int:
        return len(self.places)

    def take(self, which: slice | Array) -> "Windows":
        return Windows(self.places[which], self.owners[which], self.n_strings)

    @cached_property
    def ends(self) -> Array:
        return np.searchsorted(self.owners, np.arange(self.n_strings + 1, dtype=np.uint32))

    @property
    def counts(self) -> Array:
        return np.diff(self.ends)


class Comparison(NamedTuple):
    """Two sets of windows in one text."""

    profile: HammingProfile
    text: EncodedStrings
    rows: Windows
    columns: Windows
    same: bool  # they stem from the same strings, so the lower triangle of a Gram matrix is enough
    foreign: bool = False  # they may hold characters outside the alphabet

    @property
    def agreement(self) -> float:
        """The chance that two letters are equal."""
        return float(np.square(self.text.counts / max(self.text.counts.sum(), 1)).sum())

    @property
    def share(self) -> float:
        """How much of the Gram matrix is needed."""
        return 0.5 + 0.5 / max(self.rows.n_strings, 1) if self.same else 1.0

    def split(self, size: int, most: int) -> tuple["Comparison", list["Comparison"]]:
        """The windows of the first `size` letters, and all pairs in which one has 1 to `most` others."""
        before = np.concatenate([[0], np.cumsum(self.text.codes >= size)])

        def sides(windows: Windows) -> tuple[Windows, Windows]:
            others = before[windows.places + self.profile.length] - before[windows.places]
            return windows.take(others == 0), windows.take((others > 0) & (others <= most))

        rows, odd_rows = both = sides(self.rows)
        columns, odd_columns = both if self.columns is self.rows else sides(self.columns)
        rest = [(odd_rows, columns), (rows, odd_columns), (odd_rows, odd_columns)]
        plain = self._replace(
            text=self.text._replace(counts=self.text.counts[:size]), rows=rows, columns=columns
        )
        return plain, [self._replace(rows=x, columns=y) for x, y in rest if len(x) and len(y)]
