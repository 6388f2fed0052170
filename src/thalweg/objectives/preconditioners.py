"""Cheap stand-ins for the Hessian. Both work on centred columns, which uncouples them from the intercept."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import TINY, Array, namespace, to_host
from thalweg._runtime.threads import each, spans
from thalweg.linalg.factors import TSQR, Factor, cholesky
from thalweg.losses import Loss
from thalweg.matrices import Matrix
from thalweg.matrices.base import FLOPS_PER_NANOSECOND
from thalweg.objectives.hessians import coupled_outputs
from thalweg.objectives.rows import Block, Rows, gather
from thalweg.objectives.smooth import Local, Point, Smooth

_MOST_ENTRIES = 2**26  # in the blocks of all classes; beyond these 256 MB they share one
_ROUNDING = 1e-6  # of a sum in float32
_UNEVEN = 30.0  # the largest column's curvature over a typical one's
_HEAVY, _MOST_HEAVY = 1e4, 32  # a heavy column's curvature over a typical one's, and how many may count so
_ROOT_JITTER = 1e-24  # just above the rounding in a QR factor of unit columns
# Weight, in sampled rows, of an imagined row in each column: it stands in for the rare ones missed.
_RARE = 0.25


class Preconditioner(NamedTuple):
    objective: Smooth
    means: Array  # of the columns, weighted by curvature: (features, outputs)
    totals: Array  # the intercepts' curvature
    solve_centred: Callable[[Array], Array]

    def solve(self, gradient: Array) -> Array:
        if self.objective.loss.coupled:  # rounding adds what no step can remove, and would break the symmetry
            gradient = self.objective.centred(gradient.copy())
        direction = np.zeros_like(gradient)
        direction[:-1] = self.solve_centred(gradient[:-1] - self.means * gradient[-1])
        if self.objective.fit_intercept:
            direction[-1] = gradient[-1] / self.totals - (self.means * direction[:-1]).sum(axis=0)
        return self.objective.centred(direction)


class HeavyColumns(NamedTuple):
    """The Hessian's exact block for the few columns in far larger units than the rest.

    Such columns are often nearly equal, as a start and an end time are. What tells them apart is lost in a
    diagonal, and even in their Gram matrix, so the block is held as the R of a QR factorisation.
    """

    columns: Array
    roots: list[Array]  # for each output, or one for all

    def factor(self, output: int, free: Array, ridge: Array) -> Factor:
        """Of the block's free columns, with `ridge` added to their diagonal."""
        root = self.roots[output % len(self.roots)][:, free]
        squares = (root**2).sum(axis=0)
        extra = ridge[free] + _ROOT_JITTER * squares + (squares == 0)
        return Factor(TSQR(np.vstack([root, np.diag(np.sqrt(extra))])).upper, np.ones(len(extra)))

    def own_curvature(self, output: int) -> Array:
        """Each column's curvature when the others are free to make up for it."""
        count = len(self.columns)
        inverse_root = np.linalg.inv(self.factor(output, np.ones(count, bool), np.zeros(count)).upper)
        return 1 / (inverse_root**2).sum(axis=1)


class Diagonal(NamedTuple):
    """A preconditioner that can be confined to some of the coordinates."""

    objective: Smooth
    means: Array
    totals: Array
    entries: Array
    heavy: HeavyColumns | None = None

    @property
    def diagonal(self) -> Array:
        """The curvature that a move of each parameter meets, the intercepts last."""
        diagonal = np.vstack([self.entries, self.totals])
        if self.heavy:
            for output, column in enumerate(diagonal.T):
                column[self.heavy.columns] = self.heavy.own_curvature(output)
        return diagonal

    def restricted(self, free: Array | None = None, ridge: Array | None = None) -> Preconditioner:
        inverse = (1.0 if free is None else free[:-1]) / (
            self.entries if ridge is None else self.entries + ridge[:-1]
        )
        if self.heavy is None:
            return Preconditioner(self.objective, self.means, self.totals, partial(np.multiply, inverse))
        heavy, blocks = self.heavy.columns, []
        for output in range(self.objective.rows.n_outputs):
            is_free = np.ones(len(heavy), bool) if free is None else free[heavy, output]
            extra = np.zeros(len(heavy)) if ridge is None else ridge[heavy, output]
            if is_free.any():
                blocks.append((heavy[is_free], output, self.heavy.factor(output, is_free, extra)))

        def solve(gradient: Array) -> Array:
            direction = gradient * inverse
            for columns, output, factor in blocks:
                direction[columns, output] = factor.solve(gradient[columns, output, None])[:, 0]
            return direction

        return Preconditioner(self.objective, self.means, self.totals, solve)


def _row_curvature(block: Block, local: Local, loss: Loss) -> Array:
    return (
        loss.hessian_diagonal(local.curvature[:, :1] if loss.quadratic else local.curvature) * block.weights
    )


def _moments(block: Block, local: Local, loss: Loss) -> tuple[None, tuple[Array, ...]]:
    weights = _row_curvature(block, local, loss)
    return None, (*block.X.moments(weights), weights.sum(axis=0))


def _heavy_roots(
    block: Block, local: Local, loss: Loss, columns: Array, means: Array
) -> tuple[None, tuple[TSQR, ...]]:
    values, roots = block.X.columns(columns).dense(), np.sqrt(_row_curvature(block, local, loss))
    means = block.X.here(means)
    return None, tuple(TSQR((values - means[:, k]) * roots[:, k, None]) for k in range(roots.shape[1]))


def _heavy_columns(objective: Smooth, point: Point, means: Array, entries: Array) -> HeavyColumns | None:
    sizes = entries.max(axis=1)
    columns = np.flatnonzero(sizes > _HEAVY * np.median(sizes))
    if len(columns) < 2 or objective.regularizer.matrix is not None:
        return None
    columns = np.sort(columns[np.argsort(-sizes[columns])[:_MOST_HEAVY]])
    message = {"loss": objective.loss, "columns": columns, "means": means[columns]}
    _, triangles = objective.rows.run_in_place(_heavy_roots, point.state, **message)
    ridge = np.diag(np.sqrt(np.broadcast_to(np.ravel(objective.ridge), len(sizes))[columns]))
    return HeavyColumns(columns, [np.vstack([triangle.upper, ridge]) for triangle in triangles])


def diagonal(objective: Smooth, point: Point, scaled: bool = True) -> Diagonal:
    """The Hessian's diagonal or, unless `scaled`, its mean."""
    rows, loss = objective.rows, objective.loss
    if loss.quadratic:
        totals = np.full(1, loss.constant_curvature)
        first, second = (totals * moment[:, None] for moment in rows.moments)
    else:
        first, second, totals = rows.total(_moments, point.state, loss=loss)
        totals = np.where(totals > 0, totals, 1.0)
    means = first / totals * objective.fit_intercept
    entries = np.maximum(second - means * first, 1e-10 * totals * rows.moments[1][:, None]) + objective.ridge
    if (matrix := objective.regularizer.matrix) is not None:
        entries += matrix.diagonal()[:, None]
    if rows.n_features > rows.n_samples and objective.regularizer.smooth and objective.regularizer.uniform:
        # One scale keeps steps in the rows' span, outside which only the penalty gives curvature.
        scaled &= entries.max() > _UNEVEN * np.median(entries)
    if not scaled:
        return Diagonal(objective, means, totals, np.full_like(entries, entries.mean() or 1.0))
    entries = entries + (entries == 0)
    return Diagonal(objective, means, totals, entries, _heavy_columns(objective, point, means, entries))


def _curvatures(block: Block, local: Local, loss: Loss) -> tuple[Array, tuple[()]]:
    return _row_curvature(block, local, loss), ()


def _draw(weights: Array, count: int, seed: int, certain: Array | slice) -> tuple[Array, Array]:
    """About `count` rows, in proportion to weight, and the weights that make their sums unbiased."""
    chances = weights * (count / (weights.sum() + TINY))
    for _ in range(2):  # a row is drawn at most once; share out what the heaviest cannot use
        chances = np.minimum(chances * (count / (np.minimum(chances, 1.0).sum() + TINY)), 1.0)
    chances[certain] = weights[certain] > 0
    which = np.flatnonzero(namespace(weights).random.default_rng(seed).random(len(weights)) < chances)
    return which, weights[which] / chances[which]


def _centred_gram(X: Matrix, which: Array, weights: Array, centre: Array) -> tuple[Array, Array]:
    sample = X.rows(which).dense_float32()
    roots = np.sqrt(weights).astype(np.float32)
    sample -= centre
    sample *= roots[:, None]
    return sample.T @ sample, roots @ sample


def sample_cost(rows: Rows, count: int) -> float:
    """Nanoseconds for one block of `sampled`."""
    each_row = rows.n_features * (2 + 0.5 * rows.n_features / FLOPS_PER_NANOSECOND)
    each_row += rows.X.finish_cost()
    return min(count, rows.n_samples) * each_row + rows.n_features**3 / 200


def sampled(objective: Smooth, point: Point, count: int, seed: int) -> Preconditioner:
    """One float32 block for each output, from `count` rows. It needs the rows in memory."""
    rows = objective.rows.local
    curvatures = gather(rows.run(_curvatures, point.state, loss=objective.loss)[0])
    outputs = coupled_outputs(rows, objective.loss)
    if outputs > 1 and outputs * rows.n_features**2 > _MOST_ENTRIES:
        curvatures, outputs = curvatures.mean(axis=1, keepdims=True), 1
    mean, square = rows.moments
    centre = mean * objective.fit_intercept
    chunk_rows = max(2 * rows.n_features, 2**20 // rows.n_features) if rows.X.on_host else count

    def build(k: int) -> tuple[Factor, Array, float]:
        total = float(curvatures[:, k].sum()) or 1.0
        which, weights = _draw(curvatures[:, k] / total, count, seed + k, rows.X.landmarks)
        origin = rows.X.here(centre.astype(np.float32))
        chunks = spans(len(which), 2 * -(-len(which) // (2 * chunk_rows)) if chunk_rows < count else 1)
        parts = each(lambda chunk: _centred_gram(rows.X, which[chunk], weights[chunk], origin), chunks)
        gram, drift = (sum(part[1:], start=part[0]) for part in zip(*parts, strict=True))
        drift = drift * np.float32(
            objective.fit_intercept / (float(weights.sum()) + TINY) ** 0.5 if len(which) else 0
        )
        gram -= np.outer(drift, drift)
        missed = _RARE / count if count < rows.n_samples else 0.0
        extra = objective.regularizer.l2 / total + missed * np.maximum(square - centre**2, 0.0)
        # Where the curved rows are alike, centring leaves only rounding, of either sign.
        entries = np.abs(gram.diagonal()) + _ROUNDING * drift**2
        np.fill_diagonal(gram, entries + namespace(gram).asarray(np.minimum(extra, 1e36), np.float32))
        return cholesky(gram, jitter=_ROUNDING), centre + to_host(drift), total

    factors, means, totals = zip(*each(build, range(outputs)), strict=True)

    def solve(gradient: Array) -> Array:
        if outputs == 1:
            return factors[0].solve(gradient) / totals[0]
        return np.hstack([factors[k].solve(gradient[:, k, None]) / totals[k] for k in range(outputs)])

    return Preconditioner(objective, np.column_stack(means), np.array(totals), solve)
