"""Weighted rows in blocks, and the passes that sum over them.

A pass is a pure function `task(block, *states, **message) -> (state, sums)`. States hold per-row values, one
piece for each block; only the message and the sums are small and shared. Neither the blocks nor the order of
summing depends on the number of threads, so results do not either.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from thalweg._runtime.arrays import Array, score_order, to_host
from thalweg._runtime.threads import Result, checkpoint, each, fold, spans
from thalweg.matrices import Matrix, MatrixInfo
from thalweg.matrices.storage import spread_rows

State = Any  # a list with a piece for each block; for partitioned rows, a way to compute one
Task = Callable[..., tuple[Any, tuple[Any, ...]]]

ROW_COST = 20.0  # nanoseconds for a loss and its derivatives on one score
_BLOCK_COST = 1.5e5  # nanoseconds below which handing a block to a thread is not worth it


class Block(NamedTuple):
    X: Matrix
    y: Array  # (rows, outputs)
    weights: Array  # (rows, 1), positive, summing to 1 over all blocks
    offset: Array | None = None  # (rows, outputs), a known part of the scores

    def scores(self, w: Array) -> Array:
        """x·w + b + offset, for coefficients `w[:-1]` and intercepts `w[-1]`."""
        return self._plus_offset(self.change(w))

    def null_scores(self, intercept: Array) -> Array:
        """The scores of the model that has only an intercept."""
        return self._plus_offset(self.constant(intercept))

    def change(self, direction: Array) -> Array:
        """How the scores change when the parameters move by `direction`. The offset has no part in it."""
        if not direction[0, 0] and not direction[:-1].any():
            return self.constant(direction[-1])
        change = self.X.times(direction[:-1])
        change += self.X.here(direction[-1])
        return change

    def _plus_offset(self, scores: Array) -> Array:
        """In place."""
        if self.offset is not None:
            scores += self.offset
        return scores

    def constant(self, row: Array) -> Array:
        return self.X.xp.zeros(self.y.shape, order=score_order(self.y)) + self.X.here(row)

    def gradient(self, slopes: Array) -> tuple[Array, Array]:
        """The weighted sum of slope × row, for the coefficients and for the intercepts."""
        weighted = slopes * self.weights
        return self.X.transposed_times(weighted), self.weights[:, 0] @ slopes

    def products(self, w: Array, slopes: Array) -> tuple[Array, Array]:
        """`scores`, and the coefficients' `gradient`. Strips are read once for both."""
        if not self.X.in_strips:
            return self.scores(w), self.gradient(slopes)[0]
        scores, gradient = self.X.sweep(w[:-1], lambda cut, _: slopes[cut] * self.weights[cut])
        return self._plus_offset(scores + w[-1]), gradient

    def mean(self, values: Array) -> Array:
        """This block's share of the weighted mean, summed over outputs."""
        if values.shape[1] == 1:
            return self.weights[:, 0].dot(values[:, 0])
        return (self.weights.T @ values).sum()

    def gram(self, curvature: Array | float) -> Array:
        """The weighted Gram matrix of the rows, with a last column of ones."""
        return self.X.gram((curvature * self.weights)[:, 0])


class Cache:
    """What depends on X and the weights alone, under the function that computes it.

    Fits of several targets to the same rows share one, also across threads.
    """

    def __init__(self) -> None:
        self._results: dict[tuple[Any, ...], Any] = {}
        self._lock = threading.RLock()

    def get(self, compute: Callable[..., Result], rows: "Rows", *options: Any) -> Result:
        with self._lock:
            if (key := (compute, *options)) not in self._results:
                self._results[key] = compute(rows, *options)
            return self._results[key]

    def put(self, compute: Callable[..., Result], result: Result) -> None:
        self._results[compute,] = result

    def has(self, compute: Callable[..., Any]) -> bool:
        return (compute,) in self._results


class Rows(ABC):
    """Weighted rows wherever they are stored, reached through passes.

    A quadratic loss must have its offset taken out of the target, since its routes read that directly.
    """

    in_memory: bool  # whether `local` is available. If not, each pass is a round trip to workers or to files
    round_cost = 0.0  # nanoseconds that a pass costs beyond its arithmetic
    n_partitions = 1
    n_blocks: int  # whose sums a pass adds up; a partition counts as one
    summary: "Rows | None" = None  # a few rows at hand whose targets have the same distribution

    def __init__(self, X: MatrixInfo, n_outputs: int, has_offset: bool) -> None:
        self.X, self.n_outputs, self.has_offset = X, n_outputs, has_offset
        self.n_samples, self.n_features = X.shape
        self.cache = Cache()

    @property
    def local(self) -> "LocalRows":
        """The rows with their arrays, for a route that needs them in memory."""
        raise TypeError("These rows are not in this process's memory.")

    @abstractmethod
    def run_in_place(self, task: Task, *states: State | None, **message: Any) -> tuple[State, list[Any]]:
        """Run a pass. The sums stay on the device that holds the rows."""

    @abstractmethod
    def field(self, state: State, name: str) -> State:
        """One field of a state that has several."""

    @abstractmethod
    def narrowed(self, columns: Array) -> "Rows":
        """The same rows with only these columns, in the same blocks, and with an empty cache."""

    @abstractmethod
    def sum_over_partitions(self, function: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        """The sums of `function(rows, *arguments)`, each from the `LocalRows` of one partition."""

    def run(self, task: Task, *states: State | None, **message: Any) -> tuple[State, list[Any]]:
        """Run a pass and bring its sums to the host."""
        state, totals = self.run_in_place(task, *states, **message)
        return state, totals if self.X.on_host else [np.asarray(to_host(total))[()] for total in totals]

    def total(self, task: Task, *states: State | None, **message: Any) -> list[Any]:
        return self.run(task, *states, **message)[1]

    def derive(self, task: Task, *states: State | None, **message: Any) -> State:
        """The state of a pass without sums. Partitioned rows put it off until a sum needs it."""
        return self.run(task, *states, **message)[0]

    def keep(self, state: State) -> State:
        """Partitioned rows recompute a state whenever it is used, unless it is kept."""
        return state

    def schedule(self, task: Task, *states: State | None, **message: Any) -> None:  # noqa: B027
        """Say that this pass will probably be asked for. Partitioned rows run it along with the next one."""

    def with_columns(self, columns: Array) -> "Rows":
        """`narrowed`, with the moments that are known already."""
        rows = self.narrowed(columns)
        rows.cache.put(_moments, tuple(moment[columns] for moment in self.moments))
        return rows

    def gradient(self, slopes: State) -> Array:
        """The weighted sum of slope × row."""
        return self.total(_gradient, slopes)[0]

    def cached(self, compute: Callable[..., Result], *options: Any) -> Result:
        """`compute(rows, *options)`, which must depend on X and the weights alone."""
        return self.cache.get(compute, self, *options)

    @property
    def moments(self) -> tuple[Array, Array]:
        """Each column's weighted mean and mean square."""
        return self.cached(_moments)

    def deviations(self, centred: bool) -> Array:
        """Each column's root mean square, about its mean if `centred`; positive even for a constant one."""
        return self.cached(_deviations, centred)

    @property
    def squared_lengths(self) -> State:
        return self.cached(_lengths)[0]

    @property
    def mean_square(self) -> float:
        """The weighted mean of ‖x‖². It is far cheaper than `moments` on wide sparse rows."""
        if self.cache.has(_moments) or not self.X.is_sparse:
            return self.moments[1].sum()
        return self.cached(_lengths)[1][0]

    @property
    def gram(self) -> Array:
        """`Block.gram` at unit curvature, over all rows; not to be written to."""
        return self.cached(whole_gram)


class LocalRows(Rows):
    """Rows in this process's memory, whose passes run on threads."""

    X: Matrix
    in_memory = True

    def __init__(
        self,
        X: Matrix,
        y: Array,
        weights: Array,
        cuts: list[slice] | None = None,
        offset: Array | None = None,
    ) -> None:
        super().__init__(X, y.shape[1], offset is not None)
        self.y, self.weights, self.offset = y, weights, offset
        self.cuts = cuts or spans(self.n_samples, self._block_count())
        self.n_blocks = len(self.cuts)
        self.blocks = [Block(X.rows(cut), y[cut], weights[cut], rows_of(offset, cut)) for cut in self.cuts]

    @property
    def local(self) -> Self:
        return self

    def _block_count(self) -> int:
        """A power of two that grows with the root of the work: blocks get both more and larger."""
        if self.X.parallel:
            return 1
        cost = self.X.product_cost(self.n_outputs) + ROW_COST * self.y.size
        wanted = min(math.sqrt(cost / _BLOCK_COST), cost / (10 * self.n_features * self.n_outputs))
        return 2 ** int(math.log2(max(wanted, 1)))

    def with_target(self, y: Array, offset: Array | None = None) -> "LocalRows":
        rows = LocalRows(self.X, y, self.weights, self.cuts, offset)
        rows.cache = self.cache
        return rows

    def sample(self, count: int) -> "LocalRows":
        """Rows from all over, which share the weight of the others."""
        which = np.sort(spread_rows(self.n_samples, count))
        weights = self.weights[which]
        weights *= self.weights.sum() / weights.sum()
        return LocalRows(
            self.X.rows(which), np.asfortranarray(self.y[which]), weights, offset=rows_of(self.offset, which)
        )

    def with_matrix(self, X: Matrix) -> "LocalRows":
        """The same rows with other features, in the same blocks, so that states carry over."""
        return LocalRows(X, self.y, self.weights, self.cuts, self.offset)

    def narrowed(self, columns: Array) -> "LocalRows":
        return self.with_matrix(self.X.columns(columns))

    def run_in_place(self, task: Task, *states: State | None, **message: Any) -> tuple[State, list[Any]]:
        if len(self.blocks) == 1:  # nothing to share out or to add up
            checkpoint()
            piece, sums = task(self.blocks[0], *[state and state[0] for state in states], **message)
            return [piece], list(sums)
        new_state: State = []
        totals: list[Any] = []

        def work(k: int) -> tuple[Any, tuple[Any, ...]]:
            return task(self.blocks[k], *(state and state[k] for state in states), **message)

        def take(result: tuple[Any, tuple[Any, ...]]) -> None:
            if new_state:
                for k, part in enumerate(result[1]):
                    totals[k] += part
            else:
                totals.extend(result[1])
            new_state.append(result[0])

        fold(work, range(len(self.blocks)), take)
        return new_state, totals

    def field(self, state: State, name: str) -> State:
        return [getattr(piece, name) for piece in state]

    def gradient(self, slopes: State) -> Array:
        if (columns := self.X.stored_transpose()) is None:
            return super().gradient(slopes)
        # Reading along columns is twice as fast as scattering into a long vector.
        weighted = gather(slopes) * self.weights
        return gather(
            each(lambda cut: columns.rows(cut).times(weighted), spans(self.n_features, 2 * len(self.cuts)))
        )

    def scatter(self, values: Array) -> State:
        return [values[cut] for cut in self.cuts]

    @property
    def float32(self) -> "LocalRows":
        """The same rows, with faster and rougher products."""
        rows = self.with_matrix(self.cached(float32_matrix))
        rows.cache.put(_moments, self.moments)
        return rows

    def sum_over_partitions(self, function: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        return function(self, *arguments)


def _moments(rows: Rows) -> tuple[Array, Array]:
    mean, square = rows.total(column_moments)
    return mean[:, 0], square[:, 0]


def _deviations(rows: Rows, centred: bool) -> Array:
    mean, square = rows.moments
    variances = np.maximum(square - mean * mean, 1e-6 * square) if centred else square
    least = variances[variances > 0].min(initial=1.0)
    return np.sqrt(np.where(variances > 0, variances, least))


def _lengths(rows: Rows) -> tuple[State, list[Any]]:
    return rows.run(_squared_lengths)


def whole_gram(rows: Rows) -> Array:
    return rows.run_in_place(_gram)[1][0]


def float32_matrix(rows: Rows) -> Matrix:
    return rows.local.X.float32()


def column_moments(block: Block) -> tuple[None, tuple[Array, Array]]:
    return None, block.X.moments(block.weights)


def _squared_lengths(block: Block) -> tuple[Array, tuple[Array]]:
    lengths = block.X.squared_lengths()
    return lengths, (block.mean(lengths[:, None]),)


def _gradient(block: Block, slopes: Array) -> tuple[None, tuple[Array]]:
    return None, (block.gradient(slopes)[0],)


def _gram(block: Block) -> tuple[None, tuple[Array]]:
    return None, (block.gram(1.0),)


def rows_of(values: Array | None, which: Array | slice) -> Array | None:
    """Some rows of an array that may be absent."""
    return None if values is None else values[which]


def gather(state: State) -> Array:
    return state[0] if len(state) == 1 else np.concatenate(state)
