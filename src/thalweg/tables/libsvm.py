"""The features of a file in LIBSVM format, which need no encoding but a fixed set of columns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse

from thalweg._runtime.polars_pool import require_polars
from thalweg.tables.columns import Feature
from thalweg.tables.messages import Remark, TableError, counted
from thalweg.tables.reading.libsvm import FEATURES

_ALWAYS_FEW = 100_000  # indices; beyond so many, and beyond the values in the file, most cannot be in use


@dataclass(frozen=True)
class Usage:
    """What some rows hold under each index. Those of two partitions are merged with `+`."""

    rows: int
    size: float  # the unit of the values, which keeps their squares finite
    indices: np.ndarray
    sums: np.ndarray  # for each index: its entries, those that are not 0, their values and their squares

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Usage":
        _, indices, values = _entries(table)
        size = np.abs(values).max(initial=0.0) or 1.0
        terms = None, values != 0, values / size, (values / size) ** 2
        return cls(table.height, size, *_by_index(indices, terms, len(indices)))

    def __add__(self, other: "Usage") -> "Usage":
        size = max(self.size, other.size)
        sums = np.hstack([own.sums * (own.size / size) ** np.c_[[0, 0, 1, 2]] for own in (self, other)])
        indices, used = np.concatenate([self.indices, other.indices]), sums[0] > 0
        return Usage(self.rows + other.rows, size, *_by_index(indices[used], sums[:, used], sums[0].sum()))


def _by_index(indices: np.ndarray, terms: Any, entries: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices that get a column, and the sums of each kind of term for them."""
    base, top = int(indices.min(initial=1) > 0), int(indices.max(initial=0))
    if top <= max(_ALWAYS_FEW, entries):
        known, places = np.arange(base, top + 1, dtype=np.int32), indices - base
    else:
        known, places = np.unique(indices, return_inverse=True)
    return known, np.array([np.bincount(places, term, len(known)) for term in terms])


@dataclass(eq=False)
class LibsvmEncoder:
    """Stands in for a `TableEncoder`, and hands on the values sparse and unscaled.

    The columns run from index 0 or 1, whichever training starts at, to its largest. If most of those
    cannot be in use, as with hashed features, only the indices that occur get a column.
    """

    indices: np.ndarray  # in the file, of each column
    spreads: np.ndarray
    densities: np.ndarray
    column: ClassVar[str] = FEATURES

    @classmethod
    def fit(cls, table: pl.DataFrame) -> Self:
        return cls.finish(Usage.of(table))

    @classmethod
    def finish(cls, usage: Usage) -> Self:
        """Fit to the sum of `Usage.of(partition)` over the partitions of a file."""
        if len(usage.indices) == 0:
            raise TableError("no line has a feature.")
        _, share, mean, square = usage.sums / usage.rows
        return cls(usage.indices, usage.size * np.sqrt(np.maximum(square - mean**2, 0)), share)

    @property
    def n_features(self) -> int:
        return len(self.indices)

    @property
    def left_out_(self) -> dict[str, str]:
        return {}

    def transform(self, X: Any) -> sparse.csr_array:
        return self.encode(X)[0]

    def encode(self, X: Any) -> tuple[sparse.csr_array, list[Remark]]:
        """The features, and a remark on indices that have no column."""
        starts, indices, values = _entries(X)
        base, top = self.indices[[0, -1]]
        places = indices - base if top - base < self.n_features else np.searchsorted(self.indices, indices)
        unknown = np.flatnonzero(self.indices.take(places, mode="clip") != indices)
        remarks = []
        if len(unknown):
            row = int(np.searchsorted(starts, unknown[0], side="right")) - 1
            text = f"training had no index {indices[unknown[0]]}, so it is ignored"
            more = f" (the first of {counted(len(unknown), 'such value')})" if len(unknown) > 1 else ""
            hint = " Training counted from 1; this file may count from 0." * bool(base and indices.min() == 0)
            remarks.append(Remark(FEATURES, row, f"{text}{more}.{hint}", routine=not hint))
            places, values = np.delete(places, unknown), np.delete(values, unknown)
            starts = starts - np.searchsorted(unknown, starts)
        kind = np.int32 if len(values) < 2**31 else np.int64
        parts = values, places.astype(kind, copy=False), starts.astype(kind)
        return sparse.csr_array(parts, shape=(len(starts) - 1, self.n_features)), remarks

    def features(self) -> list[Feature]:
        columns = zip(
            self.get_feature_names_out(), self.spreads.tolist(), self.densities.tolist(), strict=True
        )
        return [Feature(name, spread, density) for name, spread, density in columns]

    def get_feature_names_out(self) -> np.ndarray:
        return np.array([f"feature {index}" for index in self.indices.tolist()], dtype=object)


def _entries(table: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row starts, and all the indices and values."""
    require_polars()
    if not isinstance(table, pl.DataFrame) or table.schema.get(FEATURES) != pl.List:
        raise TableError("the model was trained on LIBSVM format, and this is a table with named columns.")
    rows = table[FEATURES]
    sizes = rows.list.len().to_numpy()
    indices, values = rows.filter(sizes > 0).explode().struct.unnest()
    return np.append(0, np.cumsum(sizes, dtype=np.int64)), indices.to_numpy(), values.to_numpy(writable=True)
