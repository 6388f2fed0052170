"""Passes over the partitions of Dask collections. It imports Dask, so it is imported only for such input."""

from thalweg.partitions.plans import BadPartition, Derived, Spread
from thalweg.partitions.rows import Outline, PartitionedRows
from thalweg.partitions.sources import Source, side_by_side
from thalweg.partitions.workers import Workers

__all__ = [
    "BadPartition",
    "Derived",
    "Outline",
    "PartitionedRows",
    "Source",
    "Spread",
    "Workers",
    "side_by_side",
]
