"""Lloyd's algorithm in feature space, for several starts at once.

A cluster's mean is never formed. With `sums[i]` = Σ w_j k(x_i, x_j) over the cluster's members j and W their
weight, ‖φ(x_i) − mean‖² = k(x_i, x_i) − 2 sums[i] / W + ‖mean‖².
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint, each, spans
from thalweg.kernels.points import Points

_ENTRIES_AT_ONCE = 2**19  # of a held matrix, copied for one product
_RANK_CUT = 1e-10  # of the centres' largest eigenvalue; smaller ones would amplify rounding
_ROUNDING = 1e-13  # a point moves only for a larger relative gain, so that ties cannot cycle
_ARRAYS_FOR_A_START = 4  # each of shape (points, clusters)


class Clustering(NamedTuple):
    labels: Array
    inertia: float
    norms: Array  # each mean's squared length
    iterations: int
    converged: bool


class KernelSums:
    """Products with a Gram matrix. It is held if it fits in `memory`, and computed in tiles if not."""

    def __init__(self, points: Points, basis: Points, memory: float) -> None:
        self.points, self.basis = points, basis
        fits = len(points) * len(basis) * np.dtype(points.dtype).itemsize <= memory
        self.held = points.gram(basis) if fits else None

    def expansion(self, rows: Array, coefficients: Array) -> Array:
        """Σ coefficients[j] φ(x_rows[j]), as coefficients of the basis."""
        spread = np.zeros((len(self.points), coefficients.shape[1]))
        spread[rows] = coefficients
        return spread

    def sums(self, rows: Array, coefficients: Array) -> Array:
        """The inner product of that sum with each point."""
        return self._against_basis(rows, coefficients)

    def _against_basis(self, rows: Array, coefficients: Array) -> Array:
        if (held := self.held) is None:
            return self.basis.times(self.points.take(rows), coefficients)
        cuts = spans(len(self.basis), math.ceil(len(rows) * len(self.basis) / _ENTRIES_AT_ONCE))
        return np.concatenate(each(lambda cut: held[rows, cut].T @ coefficients, cuts))


class ProjectedSums(KernelSums):
    """The same, with every sum projected on the span of a few centres (Nyström's approximation)."""

    def __init__(self, points: Points, basis: Points, memory: float) -> None:
        super().__init__(points, basis, memory)
        values, vectors = scipy.linalg.eigh(basis.gram(basis))
        kept = values > _RANK_CUT * max(values[-1], 0.0)
        self._whitening = vectors[:, kept] / np.sqrt(values[kept])

    def expansion(self, rows: Array, coefficients: Array) -> Array:
        return self._whitening @ (self._whitening.T @ self._against_basis(rows, coefficients))

    def sums(self, rows: Array, coefficients: Array) -> Array:
        expansion = self.expansion(rows, coefficients)
        if (held := self.held) is None:
            return self.points.times(self.basis, expansion)
        cuts = spans(len(held), math.ceil(held.size / _ENTRIES_AT_ONCE))
        return np.concatenate(each(lambda cut: held[cut] @ expansion, cuts))


def seeded_labels(points: Points, weights: Array, clusters: int, random: np.random.RandomState) -> Array:
    """Each point's nearest seed under greedy k-means++: every seed is the best of a few draws."""
    diagonal = points.diagonal()
    labels, nearest = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    for cluster in range(clusters):
        odds = weights * nearest if cluster and nearest.any() else weights
        draws = random.choice(len(points), 2 + int(math.log(clusters)) if cluster else 1, p=odds / odds.sum())
        distances = diagonal[:, None] + diagonal[draws] - 2 * points.gram(points.take(draws))
        distances = np.clip(distances, 0.0, nearest[:, None])
        best = distances[:, (weights @ distances).argmin()]
        labels[best < nearest], nearest = cluster, best
    return labels


def members(labels: Array, clusters: int) -> Array:
    """Indicators along a new last axis."""
    return (labels[..., None] == np.arange(clusters)).astype(np.float64)


def best_clustering(
    gram: KernelSums, weights: Array, starts: list[Array], clusters: int, max_iter: int, memory: float
) -> Clustering:
    """The lowest inertia that Lloyd's algorithm reaches from any of the starting labels."""
    needed = 8 * _ARRAYS_FOR_A_START * len(weights) * clusters * len(starts)
    runs = (
        run
        for batch in spans(len(starts), math.ceil(needed / memory))
        for run in _lloyd(gram, weights, np.column_stack(starts[batch]), clusters, max_iter)
    )
    return min(runs, key=lambda run: run.inertia)


def _lloyd(
    gram: KernelSums, weights: Array, labels: Array, clusters: int, max_iter: int
) -> Iterator[Clustering]:
    """Iterate on all columns of `labels` together, and yield each when it has settled."""
    diagonal, n_samples = gram.points.diagonal(), len(weights)
    for column in labels.T:
        _fill_empty(column, diagonal, clusters)
    moved, change = np.arange(n_samples), members(labels, clusters)
    sums = np.zeros(change.shape)  # (points, starts, clusters)
    for iteration in range(1, max_iter + 1):
        checkpoint()
        sums += gram.sums(moved, weights[moved, None] * change.reshape(len(moved), -1)).reshape(sums.shape)
        proposals, unsettled = labels.copy(), []
        for start, own in enumerate(labels.T):
            proposals[:, start], inertia, norms = _reassign(sums[:, start], own, weights, diagonal)
            settled = np.array_equal(proposals[:, start], own)
            if settled or iteration == max_iter:
                yield Clustering(own, inertia, norms, iteration, settled)
            else:
                unsettled.append(start)
        if not unsettled:
            return
        if len(unsettled) < labels.shape[1]:
            labels, proposals, sums = labels[:, unsettled], proposals[:, unsettled], sums[:, unsettled]
        moved = np.flatnonzero((proposals != labels).any(axis=1))
        change, labels = members(proposals[moved], clusters) - members(labels[moved], clusters), proposals


def _reassign(sums: Array, labels: Array, weights: Array, diagonal: Array) -> tuple[Array, float, Array]:
    """Each point's nearest mean; and the inertia and the means' squared lengths before the move."""
    rows, clusters = np.arange(len(labels)), sums.shape[1]
    totals = np.bincount(labels, weights, clusters)
    norms = np.bincount(labels, weights * sums[rows, labels], clusters) / totals**2
    offsets = sums * (-2 / totals) + norms  # squared distances, less k(x, x)
    nearest, own = offsets.argmin(axis=1), offsets[rows, labels]
    gains = own - offsets[rows, nearest]
    proposal = np.where(gains > _ROUNDING * np.abs(own), nearest, labels)
    _fill_empty(proposal, diagonal + own - gains, clusters)
    return proposal, float(weights @ np.maximum(diagonal + own, 0.0)), norms


def _fill_empty(labels: Array, distances: Array, clusters: int) -> None:
    """Give each empty cluster the farthest point that is not alone in its own."""
    for empty in np.flatnonzero(np.bincount(labels, minlength=clusters) == 0):
        accompanied = np.bincount(labels)[labels] > 1
        labels[np.where(accompanied, distances, -np.inf).argmax()] = empty
