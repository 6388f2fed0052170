"""The exact Hessian of a smooth objective, over `w.T.ravel()`: output by output, each with its intercept."""

from collections.abc import Callable
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array, beside, matmul, namespace, to_host
from thalweg._runtime.threads import checkpoint, spans
from thalweg.linalg.factors import TSQR
from thalweg.linalg.semidefinite import square_root
from thalweg.losses import Loss
from thalweg.matrices import Matrix
from thalweg.matrices.base import FLOPS_PER_NANOSECOND
from thalweg.objectives.problem import Problem
from thalweg.objectives.rows import ROW_COST, Block, Rows
from thalweg.objectives.smooth import Local, Point, Smooth

_SMALL = 1e6  # nanoseconds
_NARROW = 48  # columns
_WORTH_UPDATING = 5e5  # nanoseconds for a block's whole Gram matrix
_FEW_SWITCHES = 0.4  # of the rows with curvature
_CANCELLED = 1e-5  # share of a column's curvature below which what is left of it has too few digits
CALL_COST = 2e4  # nanoseconds of Python around one product


def coupled_outputs(rows: Rows, loss: Loss) -> int:
    """How many outputs one Hessian spans. Several uncoupled ones (least squares) share a single block."""
    return rows.n_outputs if loss.coupled else 1


def iteration_cost(rows: Rows) -> float:
    """Nanoseconds for a step of a method that has no Hessian."""
    return (
        2 * rows.X.product_cost(rows.n_outputs)
        + 2 * ROW_COST * rows.n_samples * rows.n_outputs
        + 10 * CALL_COST
    )


def factor_cost(size: int) -> float:
    return size**2 * (size / 100 + 8)


def forming_cost(rows: Rows, loss: Loss) -> float:
    outputs = coupled_outputs(rows, loss)
    if outputs > 1 and rows.n_features < _NARROW:
        size = outputs * (rows.n_features + 1)
        return rows.n_samples * size * (1 + size / FLOPS_PER_NANOSECOND) + 5 * CALL_COST
    pairs = max(1, outputs * (outputs - 1) // 2)
    return pairs * (rows.X.gram_cost() + CALL_COST + 2 * rows.n_blocks * rows.n_features**2)


def is_small(problem: Problem) -> bool:
    """Whether a Newton step takes under a millisecond or so."""
    rows = problem.rows
    cost = factor_cost(coupled_outputs(rows, problem.loss) * (rows.n_features + 1)) + iteration_cost(rows)
    return cost < _SMALL and cost + forming_cost(rows, problem.loss) < _SMALL


def grams(block: Block, local: Local, coupled: bool = False) -> tuple[None, tuple[Array]]:
    """The Hessian of each output; or if they are `coupled`, as in softmax, that of each pair of classes.

    Softmax's Hessian is a sum over those pairs with weights p p', in which nothing cancels.
    """
    p = local.curvature
    if p.shape[1] == 1:
        return None, (block.gram(p),)
    if not coupled:
        return None, (np.stack([block.gram(p[:, k, None]) for k in range(p.shape[1])]),)
    (first, second), side = np.triu_indices(p.shape[1], 1), block.X.shape[1] + 1
    if side > _NARROW:
        return None, (
            np.stack([block.gram(p[:, k, None] * p[:, m, None]) for k, m in zip(first, second, strict=True)]),
        )
    # Narrow products waste BLAS, so make all pairs in one.
    xp, roots = namespace(p), np.sqrt(block.weights[:, 0])
    total = xp.zeros((p.shape[1] * side,) * 2)
    for span in spans(len(p), -(-p.size * side // block.X.tile_entries)):
        columns = xp.vstack([block.X.rows(span).dense().T * roots[span], roots[span]])
        products = (p[span].T[:, None, :] * xp.ascontiguousarray(columns)).reshape(len(total), -1)
        total += matmul(products, products.T)
    return None, (total.reshape(p.shape[1], side, -1, side)[first, :, second],)


def _switches(block: Block, local: Local, before: Array) -> tuple[None, tuple[np.integer, np.integer]]:
    return None, (np.count_nonzero(local.curvature != before), np.count_nonzero(local.curvature != 0))


def _gram_change(block: Block, local: Local, before: Array) -> tuple[None, tuple[Array]]:
    return None, (block.gram(local.curvature - before),)


def _updated_gram(objective: Smooth, point: Point) -> Array:
    """Between the steps of a piecewise loss few rows change their piece, so only those are read."""
    rows, usable = objective.rows, False
    if objective.last_gram:
        before, gram, peak = objective.last_gram.pop()
        changed, curved = rows.total(_switches, point.state, before)
        if changed < _FEW_SWITCHES * curved:
            gram += rows.total(_gram_change, point.state, before)[0]
            peak, left = np.maximum(peak, gram.diagonal()), gram.diagonal().copy()
            left[:-1] += np.ravel(objective.ridge)
            usable = (left >= _CANCELLED * peak).all()
    if not usable:
        (gram,) = rows.total(grams, point.state)
        peak = gram.diagonal().copy()
    objective.last_gram.append((rows.field(point.state, "curvature"), gram, peak))
    return gram.copy()


def _updates_pay(rows: Rows, loss: Loss) -> bool:
    in_memory = rows.n_outputs == 1 and rows.in_memory and rows.X.on_host
    return loss.is_piecewise and in_memory and rows.X.gram_cost() > _WORTH_UPDATING * rows.n_blocks


def loss_hessian(objective: Smooth, point: Point) -> Array:
    """On the device that holds the rows. Without an intercept, its rows and columns are 0."""
    rows, loss = objective.rows, objective.loss
    if loss.quadratic:
        hessian = rows.gram * loss.constant_curvature
    elif _updates_pay(rows, loss):
        hessian = _updated_gram(objective, point)
    else:
        _, (hessian,) = rows.run_in_place(grams, point.state, coupled=loss.coupled)

    side = rows.n_features + 1
    if loss.coupled:
        pairs, hessian = hessian, namespace(hessian).zeros((rows.n_outputs, side, rows.n_outputs, side))
        first, second = np.triu_indices(rows.n_outputs, 1)
        hessian[first, :, second] = hessian[second, :, first] = -pairs
        for k in range(rows.n_outputs):
            hessian[k, :, k] = -hessian[k].sum(axis=1)
        hessian = hessian.reshape(rows.n_outputs * side, -1)
    elif rows.n_outputs > 1 and not (
        loss.quadratic and objective.regularizer.smooth
    ):  # the penalty ties them
        parts, hessian = hessian, namespace(hessian).zeros((rows.n_outputs, side, rows.n_outputs, side))
        hessian[np.arange(rows.n_outputs), :, np.arange(rows.n_outputs)] = parts
        hessian = hessian.reshape(rows.n_outputs * side, -1)
    if not objective.fit_intercept:
        hessian[side - 1 :: side] = hessian[:, side - 1 :: side] = 0.0
    return hessian


def _extra_diagonal(objective: Smooth, diagonal: Array) -> Array:
    """The L2 term, and a trace of curvature, in the column's own units, wherever there would be none."""
    side = objective.rows.n_features + 1
    extra = np.zeros(len(diagonal))
    extra.reshape(-1, side)[:, :-1] = np.asarray(objective.ridge).T
    if not objective.loss.quadratic and np.count_nonzero(flat := diagonal + extra <= 0):
        squares = np.tile(np.append(objective.rows.moments[1], 1.0), len(diagonal) // side)
        extra += flat * squares * 1e-8 * (diagonal.sum() / squares.sum() or 1.0)
    return extra


def hessian(objective: Smooth, point: Point) -> Array:
    matrix, side = loss_hessian(objective, point), objective.rows.n_features + 1
    if objective.regularizer.matrix is not None:
        for k in range(0, len(matrix), side):
            matrix[k : k + side - 1, k : k + side - 1] += beside(matrix, objective.regularizer.dense_matrix)
    diagonal = to_host(matrix.diagonal())
    np.fill_diagonal(matrix, beside(matrix, diagonal + _extra_diagonal(objective, diagonal)))
    return matrix


def _sparse_gram(rows: Rows) -> Matrix | None:
    return rows.local.X.sparse_gram(rows.local.weights[:, 0]) if rows.in_memory else None


def hessian_product(objective: Smooth, point: Point) -> Callable[[Array], Array]:
    """For many products at one point. Those of a quadratic loss need no rows if XᵀX is sparser than X."""
    rows, loss = objective.rows, objective.loss
    if not loss.quadratic or (gram := rows.cached(_sparse_gram)) is None:
        return partial(objective.hessian_product, point)
    means, curvature = rows.moments[0], loss.constant_curvature

    def product(direction: Array) -> Array:
        checkpoint()
        move, shift = direction[:-1], direction[-1]
        sums = [gram.times(move) + np.outer(means, shift), means @ move + shift]
        return objective.joined(objective.penalty_product(move), [curvature * part for part in sums])

    return product


def _triangle(block: Block, local: Local, loss: Loss, fit_intercept: bool) -> tuple[None, tuple[TSQR]]:
    curvature = local.curvature if loss.coupled else local.curvature[:, :1]
    total = None
    # A row of X becomes outputs² rows' worth of entries, so softmax takes far fewer at a time.
    (n_samples, n_features), outputs = block.X.shape, curvature.shape[1]
    entries = block.X.tile_entries
    for span in spans(n_samples, -(-n_samples // max(8 * n_features, entries // (n_features * outputs**2)))):
        checkpoint()
        tile = block.X.rows(span).dense()
        rows = np.concatenate([tile, namespace(tile).full((len(tile), 1), float(fit_intercept))], axis=1)
        roots = loss.hessian_root(curvature[span]) * np.sqrt(block.weights[span])[:, :, None]
        part = TSQR(
            (roots[:, :, :, None] * rows[:, None, None, :]).reshape(-1, roots.shape[2] * rows.shape[1])
        )
        total = part if total is None else total + part
    assert total is not None
    return None, (total,)


def hessian_root(objective: Smooth, point: Point) -> TSQR:
    """The Hessian as RᵀR, for when its condition number exceeds float64."""
    message = {"loss": objective.loss, "fit_intercept": objective.fit_intercept}
    _, (root,) = objective.rows.run_in_place(_triangle, point.state, **message)
    if objective.regularizer.matrix is not None:
        upper = np.pad(square_root(objective.regularizer.dense_matrix), ((0, 0), (0, 1)))
        root += TSQR(np.kron(np.eye(coupled_outputs(objective.rows, objective.loss)), upper))
    extra = _extra_diagonal(objective, (root.upper**2).sum(axis=0))
    return TSQR(np.vstack([root.upper, np.diag(np.sqrt(extra))])) if extra.any() else root
