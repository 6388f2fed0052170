"""Nyström models on partitions. Only the candidates for centres are gathered; the model needs those rows."""

from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_random_state

from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Settings
from thalweg.estimators.kernel.restricted import CentreSpan, check_room, choose_centres, fit_span, shortlist
from thalweg.estimators.kernel.task import FitOptions
from thalweg.estimators.partitioned.data import PartitionedData, read_partitions
from thalweg.estimators.partitioned.moments import two_rows_with
from thalweg.estimators.partitioned.tasks import Partition, outline
from thalweg.kernels import Kernel, Linear
from thalweg.kernels.check import refute
from thalweg.kernels.features.nystrom import Nystrom, NystromBasis
from thalweg.matrices import Dense
from thalweg.partitions import Derived, Outline, PerPartition
from thalweg.proofs.features import Lengths
from thalweg.solvers.solution import Watch


@dataclass(frozen=True)
class Candidates:
    """Rows from which `choose_centres` picks what it would pick from all."""

    count: int  # of centres
    classes: int  # 0 in regression
    X: Any
    places: Array  # among all rows
    weights: Array
    draws: Array
    codes: Array

    def __add__(self, below: "Candidates") -> "Candidates":
        sparse = scipy.sparse.issparse(self.X) or scipy.sparse.issparse(below.X)
        X = scipy.sparse.vstack([self.X, below.X], format="csr") if sparse else np.vstack([self.X, below.X])
        columns = (np.concatenate(pair) for pair in zip(self._columns, below._columns, strict=True))
        return Candidates(self.count, self.classes, X, *columns).thinned()

    @property
    def _columns(self) -> tuple[Array, ...]:
        return self.places, self.weights, self.draws, self.codes

    def thinned(self) -> "Candidates":
        which = shortlist(self.draws / self.weights, self.count, self.codes, self.classes)
        return Candidates(self.count, self.classes, self.X[which], *(part[which] for part in self._columns))


def _counts(partition: Partition) -> tuple[int, int]:
    return len(partition.weights), int(np.count_nonzero(partition.weights))


def _candidates(
    partition: Partition, start: tuple[int, np.random.RandomState], count: int
) -> Candidates | None:
    if not len(kept := np.flatnonzero(partition.weights)):
        return None
    draws, weights = deepcopy(start[1]).exponential(size=len(kept)), partition.weights[kept]
    if partition.labels is None:
        codes, classes = np.zeros_like(kept), 0
    else:
        codes, classes = partition.y[kept], len(partition.labels)
    which = shortlist(draws / weights, count, codes, classes)
    rows = kept[which]
    return Candidates(
        count, classes, partition.X[rows], start[0] + rows, weights[which], draws[which], codes[which]
    )


def _gather_candidates(
    data: PartitionedData, weights: Array, count: int, random_state: Any
) -> tuple[Candidates, Any]:
    """The candidates for centres, and the generator after one draw for each row, as in a fit in memory."""
    random = check_random_state(0 if random_state is None else random_state)
    weighted = data.weighted(weights)
    starts, first = [], 0
    for counts in data.workers.collect(Derived(_counts, weighted)):
        n_rows, kept = counts or (0, 0)
        starts.append((first, deepcopy(random)))
        random.exponential(size=kept)
        first += n_rows
    return data.workers.total(Derived(_candidates, weighted, PerPartition(starts), count)), random


def _with_features(partition: Partition, shared: tuple[NystromBasis, Kernel, Any], held: bool) -> Partition:
    basis, kernel, centres = shared
    basis = copy(basis)
    basis.centres = kernel.points(centres)
    features = Nystrom(basis.centres.alike(partition.X), basis)
    return replace(partition, X=Dense(features.dense()) if held else features)


def _features(
    data: PartitionedData, basis: NystromBasis, kernel: Kernel, centres: Any, memory: float
) -> PartitionedData:
    """The Nyström features: held if they fit in so many bytes, else recomputed in each round."""
    workers, n_rows, n_features = data.workers, data.shape[0], len(basis.kept)
    held = workers.has_room and 8 * n_rows * n_features <= memory
    bare = copy(basis)
    del bare.centres  # points hold locks, so each worker prepares its own
    plan = Derived(_with_features, data.partitions, workers.share((bare, kernel, centres[basis.kept])), held)
    square = Dense(np.broadcast_to(0.0, (n_features, n_features))) if held else Nystrom(basis.centres, basis)
    costs, growth = outline(square), n_rows / n_features
    whole = Outline((n_rows, n_features), costs.product * growth, costs.gram * growth)
    return replace(data, partitions=workers.keep(plan) if held else plan, outline=whole, columns=None)


def _longest(partition: Partition, kernel: Kernel) -> float:
    return float(np.sqrt(np.abs(kernel.points(partition.X).diagonal()).max()))


def _lengths(data: PartitionedData, kernel: Kernel) -> Lengths:
    found = data.workers.collect(Derived(_longest, data.partitions, kernel))
    longest = max(length or 0.0 for length in found)
    return Lengths(longest, longest)


def fit_partitions(
    model: Any, kernel: Kernel, X: Any, y: Any, weights: Any, settings: Settings, watch: Watch
) -> None:
    """Fit a `KernelClassifier` or `KernelRegressor`, to the centres that it would choose in memory."""
    if type(kernel) is Linear or kernel.domain not in ("vectors", "objects"):
        raise inputs.needs_memory(f"A kernel model with {kernel!r}", "Use a linear estimator on numbers")
    if getattr(model, "centers", None) is None:
        remedy = "Use KernelClassifier or KernelRegressor with `centers`"
        raise inputs.needs_memory(f"{type(model).__name__} without centres", remedy)
    data, targets = read_partitions(model, X, y, weights, settings, pack=False)
    check_room(min(model.centers, data.shape[0]), model.memory)
    assert data.columns is not None
    model.kernel_ = kernel.fitted(two_rows_with(data.columns), np.ones(2))
    kept = np.flatnonzero(targets.weights)
    data, targets = data.rows(kept), targets._replace(y=targets.y[kept], weights=targets.weights[kept])
    alpha, codes = model._alpha(targets), model._codes(targets)

    pool, random = _gather_candidates(data, targets.weights, model.centers, model.random_state)
    points, classes = model.kernel_.points(pool.X), None if codes is None else pool.codes
    chosen = choose_centres(points, pool.weights, model.centers, random, classes, pool.draws)
    basis = NystromBasis(points.take(chosen))
    features = _features(data, basis, model.kernel_, pool.X[chosen], model.memory)
    pairs = codes if model._one_vs_one() else None
    span = CentreSpan(features, basis, _lengths(data, model.kernel_), len(chosen))
    options = FitOptions(settings.fit_intercept, settings.tol, model.memory, watch)
    coefficients, solutions, *_ = fit_span(span, targets, alpha, pairs, options)
    intercepts = np.concatenate([solution.w[-1] for solution in solutions])
    model._keep(pool.X, chosen, None if classes is None else classes[chosen], coefficients, intercepts)
    model.support_ = pool.places[model.support_]
    model._conclude(alpha, solutions, model.kernel_.definite or refute(points) is None, restricted=True)
