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
from thalweg.estimators.kernel.restricted import Lengths, check_room, choose_centres, fit_features, shortlist
from thalweg.estimators.partitioned.pieces import Piece, outline
from thalweg.estimators.partitioned.table import Table, read_table
from thalweg.kernels import Kernel, Linear
from thalweg.kernels.check import refute
from thalweg.kernels.features.nystrom import Nystrom, NystromBasis
from thalweg.matrices import Dense
from thalweg.partitions import Derived, Outline, Spread
from thalweg.solvers.driver import Watch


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


def _counts(piece: Piece) -> tuple[int, int]:
    return len(piece.weights), int(np.count_nonzero(piece.weights))


def _candidates(piece: Piece, start: tuple[int, np.random.RandomState], count: int) -> Candidates | None:
    if not len(kept := np.flatnonzero(piece.weights)):
        return None
    draws, weights = deepcopy(start[1]).exponential(size=len(kept)), piece.weights[kept]
    codes, classes = (np.zeros_like(kept), 0) if piece.labels is None else (piece.y[kept], len(piece.labels))
    which = shortlist(draws / weights, count, codes, classes)
    rows = kept[which]
    return Candidates(
        count, classes, piece.X[rows], start[0] + rows, weights[which], draws[which], codes[which]
    )


def _gather_candidates(table: Table, weights: Array, count: int, random_state: Any) -> tuple[Candidates, Any]:
    """With the generator as it stands after a draw for each row, which is what a fit in memory takes."""
    random, weighted = (
        check_random_state(0 if random_state is None else random_state),
        table.weighted(weights),
    )
    starts, first = [], 0
    for counts in table.workers.collect(Derived(_counts, weighted)):
        height, kept = counts or (0, 0)
        starts.append((first, deepcopy(random)))
        random.exponential(size=kept)
        first += height
    return table.workers.total(Derived(_candidates, weighted, Spread(starts), count)), random


def _with_features(piece: Piece, shared: tuple[NystromBasis, Kernel, Any], held: bool) -> Piece:
    basis, kernel, centres = shared
    basis = copy(basis)
    basis.centres = kernel.points(centres)
    features = Nystrom(basis.centres.alike(piece.X), basis)
    return replace(piece, X=Dense(features.dense()) if held else features)


def _features(table: Table, basis: NystromBasis, kernel: Kernel, centres: Any, memory: float) -> Table:
    """The Nyström features: held if they fit in so many bytes, else recomputed in each round."""
    workers, height, width = table.workers, table.shape[0], len(basis.kept)
    held = workers.has_room and 8 * height * width <= memory
    bare = copy(basis)
    del bare.centres  # points hold locks, so each worker prepares its own
    plan = Derived(_with_features, table.pieces, workers.share((bare, kernel, centres[basis.kept])), held)
    costs = outline(Dense(np.broadcast_to(0.0, (width, width))) if held else Nystrom(basis.centres, basis))
    whole = Outline((height, width), costs.product * height / width, costs.gram * height / width)
    return replace(table, pieces=workers.keep(plan) if held else plan, outline=whole, columns=None)


def _longest(piece: Piece, kernel: Kernel) -> float:
    return float(np.sqrt(np.abs(kernel.points(piece.X).diagonal()).max()))


def _lengths(table: Table, kernel: Kernel) -> Lengths:
    found = table.workers.collect(Derived(_longest, table.pieces, kernel))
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
    table, targets = read_table(model, X, y, weights, settings, pack=False)
    check_room(min(model.centers, table.shape[0]), model.memory)
    assert table.columns is not None
    model.kernel_ = kernel.fitted(table.columns.stand_ins(), np.ones(2))
    kept = np.flatnonzero(targets.weights)
    table, targets = table.rows(kept), targets._replace(y=targets.y[kept], weights=targets.weights[kept])
    alpha, codes = model._alpha(targets), model._codes(targets)

    pool, random = _gather_candidates(table, targets.weights, model.centers, model.random_state)
    points, classes = model.kernel_.points(pool.X), None if codes is None else pool.codes
    chosen = choose_centres(points, pool.weights, model.centers, random, classes, pool.draws)
    basis = NystromBasis(points.take(chosen))
    features = _features(table, basis, model.kernel_, pool.X[chosen], model.memory)
    pairs = codes if model._one_vs_one() else None
    lengths, intercept = _lengths(table, model.kernel_), settings.fit_intercept
    w, solutions = fit_features(
        features, basis, lengths, len(chosen), targets, alpha, intercept, settings.tol, watch, pairs
    )
    model._keep(pool.X, chosen, None if classes is None else classes[chosen], w[:-1].T, w[-1])
    model.support_ = pool.places[model.support_]
    model._conclude(alpha, solutions, model.kernel_.definite or refute(points) is None, restricted=True)
