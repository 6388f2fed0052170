"""Passes over the partitions of Dask collections. It imports Dask, so it is imported only for such input."""

from thalweg.partitions.plans import BadPartition, Derived, PerPartition
from thalweg.partitions.rows import Outline, PartitionedRows
from thalweg.partitions.sources import Source, with_aligned_columns
from thalweg.partitions.workers import Workers

__all__ = [
    "BadPartition",
    "Derived",
    "Outline",
    "PartitionedRows",
    "PerPartition",
    "Source",
    "Workers",
    "with_aligned_columns",
]
