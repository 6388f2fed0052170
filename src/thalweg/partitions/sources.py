"""Dask arrays and data frames as partitions of whole rows, with targets and weights cut to match."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import dask.array
import numpy as np
import scipy.sparse
from dask.optimization import cull
from dask.task_spec import DataNode, List, Task, TaskRef

from thalweg._runtime.arrays import Array, on_dask
from thalweg.partitions.plans import BadPartition, Derived, PerPartition
from thalweg.partitions.workers import Workers

Result = TypeVar("Result")


def _joined(*chunks: Any) -> Any:
    """Chunks of the same rows, side by side."""
    if any(map(scipy.sparse.issparse, chunks)):
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, chunks)), format="csr")
    return np.ma.hstack(chunks) if any(map(np.ma.isMaskedArray, chunks)) else np.hstack(chunks)


def _stacked(chunks: list[Any], cuts: list[slice]) -> Array | None:
    """The cuts of the chunks, one below the other; None for a partition without rows."""
    parts = [np.asanyarray(chunk)[cut] for chunk, cut in zip(chunks, cuts, strict=True)]
    stack: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return stack(parts) if parts else None


def _n_rows(chunk: Any) -> int:
    return chunk.shape[0]


class Source:
    """A collection's `partitions`, and their `row_counts`, which are NaN where Dask does not know them."""

    def __init__(self, collection: Any, name: str) -> None:
        is_frame = hasattr(type(collection), "divisions")
        if not (is_frame or isinstance(collection, dask.array.Array)):
            raise ValueError(f"{name} must be a Dask array or data frame, not a {type(collection).__name__}.")
        if collection.ndim not in (1, 2):
            raise ValueError(f"{name} has {collection.ndim} dimensions, but must have one or two.")
        # Optimised apart, X and y would each read the same files, and might each shuffle them its own way.
        chunks = collection.to_delayed(optimize_graph=False)
        keys = (
            [[chunk.key] for chunk in chunks]
            if collection.ndim == 1 or is_frame
            else collection.__dask_keys__()
        )
        graph = dict((chunks[0] if is_frame else chunks.flat[0]).dask)
        nodes = [
            TaskRef(row[0]) if len(row) == 1 else Task(None, _joined, *map(TaskRef, row)) for row in keys
        ]
        self.collection, self.name, self._keys = collection, name, keys
        self.partitions = PerPartition(nodes, cull(graph, keys)[0])
        self.row_counts = np.full(len(keys), np.nan) if is_frame else np.array(collection.chunks[0])

    @property
    def is_all_to_all(self) -> bool:
        """Whether each partition depends on all others, as after a shuffle or less a mean.

        Computing those again is slow, and a shuffle would give its rows in another order.
        """
        first, last = (cull(self.partitions.graph, self._keys[k])[0].keys() for k in (0, -1))
        return len(first & last) >= len(self._keys) > 1

    @property
    def shuffles(self) -> set[str]:
        """The names of its shuffles on local disk, each of which orders the rows by chance."""
        names = {str(key[0]) for key in self.partitions.graph if isinstance(key, tuple)}
        return {name for name in names if name.startswith("diskshuffle-")}

    def workers(self, threads: int | None = None) -> Workers:
        return Workers(self.collection, len(self.row_counts), threads)

    def count_rows(self, threads: int | None) -> Array:
        """The number of rows in each partition, for which the partitions may have to be read."""
        if np.isnan(self.row_counts).any():
            self.row_counts = np.array(self.workers(threads).collect(Derived(_n_rows, self.partitions)))
        return self.row_counts


def _cut_like(X: Source, column: Any, name: str, threads: int | None) -> PerPartition:
    """The column, cut into partitions with the same rows as those of X."""
    edges = np.cumsum([0, *X.count_rows(threads)])
    own = np.cumsum([0, *(column.count_rows(threads) if isinstance(column, Source) else [len(column)])])
    if own[-1] != edges[-1]:
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {edges[-1]} and {own[-1]}.")
    if not isinstance(column, Source):
        return PerPartition([DataNode(None, part) for part in np.split(column, edges[1:-1])])
    nodes = []
    for start, stop in pairwise(edges):
        near = range(own.searchsorted(start, "right") - 1, own.searchsorted(stop))
        overlaps = [k for k in near if own[k] < own[k + 1]]
        cuts = [slice(max(start - own[k], 0), stop - own[k]) for k in overlaps]
        nodes.append(Task(None, _stacked, List(*(column.partitions.nodes[k] for k in overlaps)), cuts))
    return PerPartition(nodes, column.partitions.graph)


def with_aligned_columns(
    X: Source, given: dict[str, Any], threads: int | None, use: Callable[..., Result]
) -> Result:
    """Call `use(*given.values())` with each cut into the partitions of X.

    `use` must raise `BadPartition` if a partition's numbers of rows differ. It is then tried again, with the
    rows counted.
    """
    columns = {
        name: Source(values, name) if on_dask(values) else np.asanyarray(values)
        for name, values in given.items()
        if on_dask(values) or np.ndim(values)
    }

    for name, column in columns.items():
        if X.shuffles != (column.shuffles if isinstance(column, Source) else set()):
            raise ValueError(
                f"X and {name} do not come from the same shuffle, so their rows would not match. Pass "
                "columns of one Dask data frame, not arrays made of them, or call persist() on it first."
            )

    def seems_aligned(column: Any) -> bool:
        if not isinstance(column, Source) or len(column.row_counts) != len(X.row_counts):
            return False
        return not (np.abs(column.row_counts - X.row_counts) > 0).any()

    def attempt() -> Result:
        cut = {
            name: column.partitions if seems_aligned(column) else _cut_like(X, column, name, threads)
            for name, column in columns.items()
        }
        return use(*(given | cut).values())

    if not all(map(seems_aligned, columns.values())):
        X.count_rows(threads)
    trusted = list(filter(seems_aligned, columns.values()))
    try:
        return attempt()
    except BadPartition:
        # Columns of one frame line up, and counting their rows first would be one more reading.
        if all(np.array_equal(column.count_rows(threads), X.count_rows(threads)) for column in trusted):
            raise
    return attempt()
