"""Additive models on partitions. A sample is gathered to choose the design; the final fit sees all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.memory import allowance
from thalweg.additive.choice import SEARCHED_ROWS, WeightSums, bytes_per_row, extreme_rows
from thalweg.additive.design import Design
from thalweg.additive.pruning import pruned
from thalweg.additive.text import split_texts
from thalweg.estimators.partitioned.data import PartitionedData
from thalweg.estimators.partitioned.tasks import Partition, outline
from thalweg.estimators.training import Targets, Training
from thalweg.matrices.storage import spread_rows
from thalweg.partitions import Derived, Outline, PerPartition
from thalweg.solvers.planning.costs import most_factored
from thalweg.tables.columns import Variable

_FEWEST_ROWS = 5000  # to search, however little memory there is
_SCORE_BYTES = 100  # that the search takes for each row and output
_PROBED_ROWS = 10_000  # whose features show what those of all rows will cost


class _Rows(NamedTuple):
    places: Array  # (rows, 2): each row's partition, and its position there
    X: Any  # sparse if there are texts
    y: Array  # numbers, or positions among the labels
    weights: Array
    offset: Array  # (rows, columns); no columns if there is none

    def take(self, which: Array) -> "_Rows":
        return _Rows(*(part[which] for part in self))

    def joined(self, below: "_Rows") -> "_Rows":
        return _Rows(
            *(
                scipy.sparse.vstack(pair, format="csr")
                if scipy.sparse.issparse(pair[0])
                else np.concatenate(pair)
                for pair in zip(self, below, strict=True)
            )
        )

    def extremes(self, labelled: bool, n_words: Sequence[int]) -> "_Rows":
        """Those with the least, the greatest or a missing value of a column, and one of each class."""
        classes = np.unique(self.y, return_index=True)[1] if labelled else np.empty(0, np.intp)
        return self.take(np.union1d(extreme_rows(split_texts(self.X, n_words)[0], self.y[:, None]), classes))


@dataclass(frozen=True)
class _Drawn:
    """What is gathered from some partitions. Those of two are merged with `+`."""

    spread: _Rows
    extremes: _Rows
    labelled: bool
    n_words: Sequence[int]  # of each text
    sums: WeightSums  # of all their rows

    def __add__(self, below: "_Drawn") -> "_Drawn":
        extremes = self.extremes.joined(below.extremes).extremes(self.labelled, self.n_words)
        return replace(
            self, spread=self.spread.joined(below.spread), extremes=extremes, sums=self.sums + below.sums
        )


def _variables(partition: Partition, has_text: bool) -> Any:
    if has_text:
        return scipy.sparse.csr_array(partition.X, dtype=np.float64)
    if scipy.sparse.issparse(partition.X):
        raise ValueError("An additive model needs dense chunks. Convert them, or use a linear estimator.")
    return np.asarray(partition.X, np.float64)


def _draw(partition: Partition, index: int, rate: float, n_words: Sequence[int]) -> _Drawn | None:
    if not len(kept := np.flatnonzero(partition.weights)):
        return None
    n_rows, labelled = len(partition.y), partition.labels is not None
    places = np.column_stack([np.full(n_rows, index), np.arange(n_rows)])
    offset = np.empty((n_rows, 0)) if partition.offset is None else partition.offset
    rows = _Rows(places, _variables(partition, bool(n_words)), partition.y, partition.weights, offset).take(
        kept
    )
    spread = rows.take(spread_rows(len(kept), int(np.ceil(rate * len(kept)))))
    return _Drawn(spread, rows.extremes(labelled, n_words), labelled, n_words, WeightSums.of(rows.weights))


def gather_sample(
    data: PartitionedData, summary: Targets, variables: Sequence[Variable]
) -> tuple[Any, Targets, float]:
    """Rows from all over each partition, with the extremes of all; their targets; and what all rows count as.

    `summary` holds the targets of the few rows that `read_partitions` has made to stand for all.
    """
    n_words = [variable.width for variable in variables if variable.kind == "text"]
    entries = len(variables) + bool(n_words) * round(data.outline.product / data.shape[0])  # of a row
    affordable = allowance() / (bytes_per_row(entries) + _SCORE_BYTES * summary.y.shape[1])
    rate = min(SEARCHED_ROWS, max(affordable, _FEWEST_ROWS)) / data.n_weighted
    indices = PerPartition(range(data.workers.count))
    drawn = data.workers.total(Derived(_draw, data.weighted(summary.weights), indices, rate, n_words))
    rows = drawn.spread.joined(drawn.extremes)
    rows = rows.take(np.unique(rows.places, axis=0, return_index=True)[1])
    y = summary.y[rows.y] if drawn.labelled else rows.y[:, None]
    targets = summary._replace(y=y, weights=rows.weights)
    if rows.offset.size and data.fitted_offset:
        targets = targets.with_offset(data.fitted_offset(rows.offset))
    return rows.X, targets, drawn.sums.effective_rows


def _binned(partition: Partition, design: Design) -> Partition:
    return replace(partition, X=design.matrix(_variables(partition, bool(design.texts))))


def _curvature(summary: Targets, intercept: Array) -> float:
    """Of the loss on a typical row, roughly."""
    if summary.loss.of_residual:
        return 1.0
    y = summary.of_part(summary.y, slice(None))
    curvature = summary.loss.hessian_diagonal(summary.loss.expand(y, np.zeros(y.shape) + intercept)[2])
    return float(np.average(np.broadcast_to(curvature, y.shape).sum(axis=1), weights=summary.weights))


def binned_training(
    data: PartitionedData, summary: Targets, sample: Array, design: Design
) -> tuple[Design, Training]:
    """The final fit's design and problem.

    With its Hessian a fit takes a few rounds, and else a thousand. So the design is pruned to a size that
    can be factored, and the features are made anew in each round unless there is room to hold them. If it
    cannot be pruned so far, they are kept on disk.
    """
    most_features = most_factored() // (summary.y.shape[1] if summary.loss.coupled else 1) - 1
    design = pruned(design, most_features, _curvature(summary, design.intercept))
    workers, probe = data.workers, design.matrix(sample[spread_rows(sample.shape[0], _PROBED_ROWS)])
    costs, growth = outline(probe), data.shape[0] / probe.shape[0]
    workers.expect(2 * probe.nbytes * growth)  # a Hessian leaves a transposed copy
    plan = Derived(_binned, data.partitions, workers.share(design))
    partitions = workers.keep(plan) if workers.has_room or probe.shape[1] > most_features else plan
    shape = data.shape[0], probe.shape[1]
    whole = Outline(shape, costs.product * growth, costs.gram * growth, probe.collinear)
    return design, replace(data, partitions=partitions, outline=whole, columns=None).training(summary, True)
