"""A Dask collection as the data of a fit.

One round sums up the target in a few weighted rows: one for each label, or two with the moments of a numeric
target. An estimator derives its classes, class weights and alpha from these as it would from all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from thalweg._runtime.arrays import Array
from thalweg._runtime.moments import Moments
from thalweg._runtime.threads import Item, Result
from thalweg.estimators import inputs
from thalweg.estimators.base import Classifier, Model, Settings
from thalweg.estimators.partitioned import tasks
from thalweg.estimators.partitioned.moments import two_rows_with
from thalweg.estimators.training import Targets, Training
from thalweg.matrices import Dense
from thalweg.matrices.storage import FAR_FROM_ZERO
from thalweg.objectives import LocalRows, Rows
from thalweg.partitions import (
    Derived,
    Outline,
    PartitionedRows,
    PerPartition,
    Source,
    Workers,
    with_aligned_columns,
)
from thalweg.solvers import Newton
from thalweg.solvers.method import Method


@dataclass(frozen=True)
class PartitionedData:
    """Checked partitions, and the summary of their target."""

    workers: Workers
    partitions: PerPartition | Derived
    outline: Outline
    columns: Moments[Array] | None  # None for features that must not be shifted
    labels: Array | None  # of the summary's rows
    totals: Array  # their sample weights
    n_weighted: int  # rows whose sample weight is not 0
    all_weighted: bool  # whether every row has weight
    fitted_offset: Callable[[Array], Array] | None = None  # if the rows have an offset; see `tasks.as_rows`

    @property
    def shape(self) -> tuple[int, int]:
        return self.outline.shape

    def rows(self, which: Array) -> "PartitionedData":
        """The rows that these rows of the summary stand for."""
        if self.labels is None or len(which) == len(self.labels):
            return self
        return replace(self, labels=self.labels[which], totals=self.totals[which], all_weighted=False)

    def row_selector(self) -> Callable[[Array], "PartitionedData"]:
        """`rows`, as a `Matrix` offers it to the fits of pairs of classes."""
        return self.rows

    def weighted(self, weights: Array) -> Derived:
        """The partitions, with weights scaled to have these totals in the summary."""
        factors = np.divide(weights, self.totals, out=np.zeros(len(weights)), where=self.totals > 0)
        return Derived(tasks.weighted, self.partitions, self.labels, factors)

    def training(
        self, targets: Targets, fit_intercept: bool, names: Any = None, method: Any = None, seed: int = 0
    ) -> Training:
        """Takes what `Training` takes. The columns have been checked, and Newton's method needs no seed."""
        return _PartitionedTraining(self, targets, fit_intercept, method)


class _PartitionedTraining(Training):
    def __init__(
        self, data: PartitionedData, targets: Targets, fit_intercept: bool, method: Method | None
    ) -> None:
        self.method, self.seed, self.raw, self.workers = method, 0, False, data.workers
        self.total_weight = float(targets.weights.sum())
        self.targets = targets._replace(weights=targets.weights / self.total_weight)
        shift = np.zeros(0)
        if fit_intercept and (columns := data.columns):
            shift = np.where(FAR_FROM_ZERO * columns.std < np.abs(columns.mean), columns.mean, 0.0)
        ready: Any = Derived(tasks.trimmed, data.weighted(self.targets.weights), shift)
        if data.workers.has_room and data.columns and (shift.any() or not data.all_weighted):
            ready = data.workers.keep(ready)  # or every round would copy the rows
        y, levels = self.targets.levelled(fit_intercept)

        def rows_for(part: slice, first: Any) -> Rows:
            own = targets.of_part(y, part)
            plan = Derived(tasks.as_rows, ready, own, part, levels[part], targets.loss, data.fitted_offset)
            has_offset = data.fitted_offset is not None and not targets.loss.absorbs_offset
            rows = PartitionedRows(data.workers, plan, data.outline, own.shape[1], has_offset).like(first)
            if data.labels is not None and data.fitted_offset is None:
                rows.summary = LocalRows(Dense(np.zeros((len(own), 1))), own, self.targets.weights[:, None])
            return rows

        self._pose(rows_for, fit_intercept, shift, levels)

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self.workers.each(work, items)


def read_partitions(
    model: Model, X: Any, y: Any, weights: Any, settings: Settings, pack: bool, offset: Any = None
) -> tuple[PartitionedData, Targets]:
    """Check all rows, and sum up the target. With `pack`, the partitions hold a `Matrix`."""
    if not isinstance(settings.method, Newton | None):
        raise inputs.needs_memory(type(settings.method).__name__, 'Use solver="auto"')
    source, reader = Source(X, "X"), tasks.Thalweg()
    for estimator in model, reader:
        inputs.features(estimator, tasks.template(X), reset=True)
    settings.check_regularizer(X.shape[1])
    inputs.require_target(model, y)
    workers, labelled = source.workers(settings.n_threads), isinstance(model, Classifier)
    options = reader, labelled, getattr(model, "_multi_output", False), pack, settings.loss
    may_miss = get_tags(model).input_tags.allow_nan

    def survey(y: Any, weights: Any, offset: Any) -> tuple[Any, tasks.Survey | None]:
        read: Any = Derived(tasks.read, source.partitions, y, weights, offset, *options)
        read = workers.keep(read) if workers.on_cluster or source.is_all_to_all else read
        names = getattr(model, "feature_names_in_", None)
        plan = Derived(tasks.survey, read, PerPartition(range(workers.count)), names, may_miss)
        return read, workers.total(plan, size=16 * X.shape[1])

    given = {"y": y, "sample_weight": weights, "offset": offset}
    read, found = with_aligned_columns(source, given, settings.n_threads, survey)
    if found is None:
        raise ValueError("X has no rows.")
    fingerprints = dict(found.fingerprints)
    read = Derived(
        tasks.unchanged, PerPartition([fingerprints.get(k, ()) for k in range(workers.count)]), read
    )
    inputs.row_weights(found.columns.total, np.zeros(1))  # it refuses a total of 0
    workers.expect(found.n_bytes)
    if workers.has_room and not workers.on_cluster:
        read = workers.keep(read)

    labels, totals, targets = _summarise_target(model, found, settings)
    all_weighted = not found.n_weightless and bool(targets.weights.all())
    fitted_offset = None if offset is None else model._fitted_offset(targets)
    n_weighted = found.outline.shape[0] - found.n_weightless
    data = PartitionedData(
        workers, read, found.outline, found.columns, labels, totals, n_weighted, all_weighted, fitted_offset
    )
    return data, targets


def _summarise_target(
    model: Model, found: tasks.Survey, settings: Settings
) -> tuple[Array | None, Array, Targets]:
    """The labels, total weights and targets of the few rows that stand for all."""
    if found.target is None:
        labels, codes = inputs.labels(model, _all_labels(found.labels), sum(map(len, found.labels)))
        totals = np.bincount(codes, np.concatenate(found.label_weights))
        targets = model._checked_targets(labels, totals, settings)
        targets.loss.check(targets.y)
        return labels, totals, targets
    totals = np.full(2, found.columns.total / 2)
    extremes = np.array([np.min(found.extremes, 0), np.max(found.extremes, 0)])
    targets = model._checked_targets(extremes, totals, settings)
    targets.loss.check(targets.y)
    return None, totals, targets._replace(y=two_rows_with(found.target))


def _all_labels(found: tuple[Array, ...]) -> Array:
    """The partitions' labels in one array; of objects if NumPy would turn numbers beside text into text."""
    mixed = len({labels.dtype.kind in "biuf" for labels in found}) > 1
    return np.concatenate(found, dtype=object if mixed else None)
