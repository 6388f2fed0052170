"""A Dask collection as the data of a fit.

One round sums up the target in a few weighted rows: one for each label, or two with the moments of a numeric
target. An estimator derives its classes, class weights and alpha from these as it would from all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import Item, Result
from thalweg.estimators import inputs
from thalweg.estimators.base import Classifier, Model, Settings
from thalweg.estimators.partitioned import pieces
from thalweg.estimators.partitioned.moments import Moments
from thalweg.estimators.training import Targets, Training
from thalweg.matrices import Dense
from thalweg.matrices.storage import OFFSET
from thalweg.objectives import Rows
from thalweg.partitions import Derived, Outline, PartitionedRows, Source, Spread, Workers, side_by_side
from thalweg.solvers import Newton
from thalweg.solvers.method import Method


@dataclass(frozen=True)
class Table:
    workers: Workers
    pieces: Spread | Derived
    outline: Outline
    columns: Moments | None  # None for features that must not be shifted
    labels: Array | None  # of the summary's rows
    totals: Array  # their sample weights
    all_count: bool  # whether every row has weight
    fitted_offset: Callable[[Array], Array] | None = None  # if the rows have an offset; see `pieces.as_rows`

    @property
    def shape(self) -> tuple[int, int]:
        return self.outline.shape

    def rows(self, which: Array) -> "Table":
        """The rows that these rows of the summary stand for."""
        if self.labels is None or len(which) == len(self.labels):
            return self
        return replace(self, labels=self.labels[which], totals=self.totals[which], all_count=False)

    def weighted(self, weights: Array) -> Derived:
        """The pieces, with weights scaled to have these totals in the summary."""
        factors = np.divide(weights, self.totals, out=np.zeros(len(weights)), where=self.totals > 0)
        return Derived(pieces.weighted, self.pieces, self.labels, factors)

    def training(
        self, targets: Targets, fit_intercept: bool, names: Any = None, method: Any = None, seed: int = 0
    ) -> Training:
        """Takes what `Training` takes. The columns have been checked, and Newton's method needs no seed."""
        return _Training(self, targets, fit_intercept, method)


class _Training(Training):
    def __init__(self, table: Table, targets: Targets, fit_intercept: bool, method: Method | None) -> None:
        self.method, self.seed, self.raw, self.workers = method, 0, False, table.workers
        self.total_weight = float(targets.weights.sum())
        self.targets = targets._replace(weights=targets.weights / self.total_weight)
        shift = np.zeros(0)
        if fit_intercept and (columns := table.columns):
            shift = np.where(OFFSET * np.sqrt(columns.variance) < np.abs(columns.mean), columns.mean, 0.0)
        ready: Any = Derived(pieces.trimmed, table.weighted(self.targets.weights), shift)
        if table.workers.has_room and table.columns and (shift.any() or not table.all_count):
            ready = table.workers.keep(ready)  # or every round would copy the rows
        y, levels = self.targets.levelled(fit_intercept)

        def rows_for(part: slice, first: Any) -> Rows:
            own = targets.of_part(y, part)
            plan = Derived(pieces.as_rows, ready, own, part, levels[part], targets.loss, table.fitted_offset)
            has_offset = table.fitted_offset is not None and not targets.loss.absorbs_offset
            rows = PartitionedRows(table.workers, plan, table.outline, own.shape[1], has_offset).like(first)
            if table.labels is not None and table.fitted_offset is None:
                rows.summary = Rows(Dense(np.zeros((len(own), 1))), own, self.targets.weights[:, None])
            return rows

        self._pose(rows_for, fit_intercept, shift, levels)

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self.workers.each(work, items)


def read_table(
    model: Model, X: Any, y: Any, weights: Any, settings: Settings, pack: bool, offset: Any = None
) -> tuple[Table, Targets]:
    """Check all rows, and sum up the target. With `pack`, the pieces hold a `Matrix`."""
    if not isinstance(settings.method, Newton | None):
        raise inputs.needs_memory(type(settings.method).__name__, 'Use solver="auto"')
    source, reader = Source(X, "X"), pieces.Thalweg()
    for estimator in model, reader:
        inputs.features(estimator, pieces.template(X), reset=True)
    settings.check_regularizer(X.shape[1])
    inputs.require_target(model, y)
    workers, labelled = source.workers(settings.n_threads), isinstance(model, Classifier)
    options = reader, labelled, getattr(model, "_multi_output", False), pack, settings.loss

    def survey(y: Any, weights: Any, offset: Any) -> tuple[Any, list[Any] | None]:
        read: Any = Derived(pieces.read, source.partitions, y, weights, offset, *options)
        read = workers.keep(read) if workers.on_cluster or source.entangled else read
        names = getattr(model, "feature_names_in_", None)
        plan = Derived(pieces.survey, read, Spread(range(workers.count)), names)
        return read, workers.total(plan, size=16 * X.shape[1])

    given = {"y": y, "sample_weight": weights, "offset": offset}
    read, found = side_by_side(source, given, settings.n_threads, survey)
    if found is None:
        raise ValueError("X has no rows.")
    marked, outline, size, columns, weightless, values, sums = found
    marks = dict(marked)
    read = Derived(pieces.unchanged, Spread([marks.get(k, ()) for k in range(workers.count)]), read)
    inputs.row_weights(columns.total, np.zeros(1))  # it refuses a total of 0
    workers.expect(size)
    if workers.has_room and not workers.on_cluster:
        read = workers.keep(read)

    if labelled:
        labels, codes = inputs.labels(model, _all_labels(values), sum(map(len, values)))
        totals = np.bincount(codes, np.concatenate(sums))
        targets = model._checked_targets(labels, totals, settings)
        targets.loss.check(targets.y)
    else:
        labels, totals = None, np.full(2, columns.total / 2)
        targets = model._checked_targets(np.array([np.min(values, 0), np.max(values, 0)]), totals, settings)
        targets.loss.check(targets.y)
        targets = targets._replace(y=sums.stand_ins())
    all_count = not weightless and bool(targets.weights.all())
    fitted_offset = None if offset is None else model._fitted_offset(targets)
    return Table(workers, read, outline, columns, labels, totals, all_count, fitted_offset), targets


def _all_labels(found: tuple[Array, ...]) -> Array:
    """NumPy would turn numbers beside text into text."""
    mixed = len({labels.dtype.kind in "biuf" for labels in found}) > 1
    return np.concatenate(found, dtype=object if mixed else None)
