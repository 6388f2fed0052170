"""Additive models on partitions. A sample is gathered to choose the design; the final fit sees all rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.memory import allowance
from thalweg.additive.choice import SEARCHED_ROWS, WeightSums, extreme_rows
from thalweg.additive.design import Design
from thalweg.estimators.partitioned.data import PartitionedData
from thalweg.estimators.partitioned.tasks import Partition, outline
from thalweg.estimators.training import Targets, Training
from thalweg.matrices.storage import spread_rows
from thalweg.partitions import Derived, Outline, PerPartition

_FEWEST_ROWS = 5000  # to search, however little memory there is
_PROBED_ROWS = 10_000  # whose features show what those of all rows will cost


def bytes_per_row(n_variables: int, n_outputs: int) -> float:
    """About the most that the search or a pass of the final fit takes, with a usual number of pairs."""
    return 100.0 * n_variables + 60.0 * min(n_variables**2, 40) + 100.0 * n_outputs


class _Rows(NamedTuple):
    places: Array  # (rows, 2): each row's partition, and its position there
    X: Array
    y: Array  # numbers, or positions among the labels
    weights: Array
    offset: Array  # (rows, columns); no columns if there is none

    def take(self, which: Array) -> "_Rows":
        return _Rows(*(part[which] for part in self))

    def joined(self, below: "_Rows") -> "_Rows":
        return _Rows(*map(np.concatenate, zip(self, below, strict=True)))

    def extremes(self, labelled: bool) -> "_Rows":
        """Those with the least, the greatest or a missing value of a column, and one of each class."""
        classes = np.unique(self.y, return_index=True)[1] if labelled else np.empty(0, np.intp)
        return self.take(np.union1d(extreme_rows(self.X, self.y[:, None]), classes))


@dataclass(frozen=True)
class _Drawn:
    """What is gathered from some partitions. Those of two are merged with `+`."""

    spread: _Rows
    extremes: _Rows
    labelled: bool
    sums: WeightSums  # of all their rows

    def __add__(self, below: "_Drawn") -> "_Drawn":
        extremes = self.extremes.joined(below.extremes).extremes(self.labelled)
        return _Drawn(self.spread.joined(below.spread), extremes, self.labelled, self.sums + below.sums)


def _variables(partition: Partition) -> Array:
    if scipy.sparse.issparse(partition.X):
        raise ValueError("An additive model needs dense chunks. Convert them, or use a linear estimator.")
    return np.asarray(partition.X, np.float64)


def _draw(partition: Partition, index: int, rate: float) -> _Drawn | None:
    if not len(kept := np.flatnonzero(partition.weights)):
        return None
    n_rows, labelled = len(partition.y), partition.labels is not None
    places = np.column_stack([np.full(n_rows, index), np.arange(n_rows)])
    offset = np.empty((n_rows, 0)) if partition.offset is None else partition.offset
    rows = _Rows(places, _variables(partition), partition.y, partition.weights, offset).take(kept)
    spread = rows.take(spread_rows(len(kept), int(np.ceil(rate * len(kept)))))
    return _Drawn(spread, rows.extremes(labelled), labelled, WeightSums.of(rows.weights))


def gather_sample(data: PartitionedData, summary: Targets) -> tuple[Array, Targets, float]:
    """Rows from all over each partition, with the extremes of all; their targets; and what all rows count as.

    `summary` holds the targets of the few rows that `read_partitions` has made to stand for all.
    """
    affordable = allowance() / bytes_per_row(data.shape[1], summary.y.shape[1])
    rate = min(SEARCHED_ROWS, max(affordable, _FEWEST_ROWS)) / data.n_weighted
    indices = PerPartition(range(data.workers.count))
    drawn = data.workers.total(Derived(_draw, data.weighted(summary.weights), indices, rate))
    rows = drawn.spread.joined(drawn.extremes)
    rows = rows.take(np.unique(rows.places, axis=0, return_index=True)[1])
    y = summary.y[rows.y] if drawn.labelled else rows.y[:, None]
    targets = summary._replace(y=y, weights=rows.weights)
    if rows.offset.size and data.fitted_offset:
        targets = targets.with_offset(data.fitted_offset(rows.offset))
    return np.asfortranarray(rows.X), targets, drawn.sums.effective_rows


def _binned(partition: Partition, design: Design) -> Partition:
    return replace(partition, X=design.matrix(_variables(partition)))


def binned_training(data: PartitionedData, summary: Targets, sample: Array, design: Design) -> Training:
    """The final fit's problem. The features are held if there is room, and else made anew in each round."""
    workers, probe = data.workers, design.matrix(sample[spread_rows(len(sample), _PROBED_ROWS)])
    costs, growth = outline(probe), data.shape[0] / probe.shape[0]
    workers.expect(2 * probe.nbytes * growth)  # a Hessian leaves a transposed copy
    plan: Any = Derived(_binned, data.partitions, workers.share(design))
    whole = Outline(
        (data.shape[0], probe.shape[1]), costs.product * growth, costs.gram * growth, probe.collinear
    )
    partitions = workers.keep(plan) if workers.has_room else plan
    return replace(data, partitions=partitions, outline=whole, columns=None).training(summary, True)
