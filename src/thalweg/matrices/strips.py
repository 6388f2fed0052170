"""A matrix that is read a strip of rows at a time, each of which may have to be computed first."""

from abc import abstractmethod

import numpy as np

from thalweg._runtime.arrays import Array, matmul
from thalweg._runtime.threads import checkpoint, each, fold, spans
from thalweg.matrices.base import Matrix, Response
from thalweg.matrices.dense import Dense

_STRIP_ENTRIES = 2**19  # is still in cache for the second product
_MOST_RUNS = 32  # of strips, each for one thread
_TALL = 1024  # rows that outweigh reading or adding a square matrix
_MOMENT_ROWS = 256


class Strips(Matrix):
    """X = S B, where S comes in strips and B is square. A product applies B once, and starts threads."""

    in_strips = True
    parallel = True
    shiftable = False  # its digits are lost, if at all, before a shift could save them
    precision: type  # of a strip
    values: Array  # the first rows of S, as many as are held in memory

    @abstractmethod
    def strip(self, cut: slice) -> Array:
        """Rows of S, not to be written to."""

    @abstractmethod
    def rows(self, which: slice | Array) -> "Strips": ...

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def mix(self, w: Array) -> Array:
        """B w"""
        return w

    def finish(self, strip: Array) -> Array:
        """strip B"""
        return strip

    def strip_height(self) -> int:
        return max(1, _STRIP_ENTRIES // self.shape[1])

    def _cuts(self, height: int) -> list[slice]:
        return spans(self.shape[0], -(-self.shape[0] // height))

    def sweep(self, w: Array, respond: Response) -> tuple[Array, Array]:
        return self._products(w, respond, w.shape[1])

    def _products(self, w: Array | None, respond: Response | None, outputs: int) -> tuple[Array, Array]:
        """X w and Xᵀ respond(X w), or either one, from a single reading of each strip."""
        mixed: Array | None = None if w is None else self.mix(w).astype(self.precision)
        scores, cuts = np.zeros((self.shape[0], outputs), order="F"), self._cuts(self.strip_height())

        def run(some: slice) -> Array:
            part = np.zeros((outputs, self.shape[1]))
            for cut in cuts[some]:
                checkpoint()
                strip = self.strip(cut)
                if mixed is not None:
                    scores[cut] = matmul(strip, mixed)
                if respond:
                    part += matmul(respond(cut, scores[cut]).T.astype(self.precision), strip)
            return part

        first, *others = each(run, spans(len(cuts), _MOST_RUNS))
        total = sum(others, first)
        return scores, (self.finish(total) if respond else total).T

    def times(self, w: Array) -> Array:
        return self._products(w, None, w.shape[1])[0]

    def transposed_times(self, r: Array) -> Array:
        return self._products(None, lambda cut, _: r[cut], r.shape[1])[1]

    def gram_times(self, weights: Array, w: Array, shift: Array) -> tuple[Array, Array]:
        scores, product = self.sweep(w, lambda cut, z: (z + shift) * weights[cut])
        return product, ((scores + shift) * weights).sum(axis=0)

    def to_array(self, precision: type) -> Array:
        """X as a new array."""
        entries: Array = np.empty(self.shape, precision)

        def fill(cut: slice) -> None:
            rows = self.rows(cut)
            parts = each(rows.strip, rows._cuts(self.strip_height()))
            entries[cut] = self.finish(np.concatenate(parts))

        each(fill, self._cuts(_TALL))
        return entries

    def dense(self) -> Array:
        return self.to_array(np.float64)

    def dense_float32(self) -> Array:
        return self.to_array(np.float32)

    def gram(self, weights: Array) -> Array:
        which, total = np.flatnonzero(weights), np.zeros((self.shape[1] + 1,) * 2)

        def part(cut: slice) -> Array:
            return Dense(self.rows(which[cut]).dense()).gram(weights[which[cut]])

        fold(part, spans(len(which), -(-len(which) // (2 * _TALL))), total.__iadd__)  # type: ignore[arg-type]
        return total

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """From a sample. Solvers take only scales from them, and all rows would cost as much as a Hessian."""
        cumulative = np.cumsum(weights.sum(axis=1))
        which = cumulative.searchsorted((np.arange(_MOMENT_ROWS) + 0.5) * (cumulative[-1] / _MOMENT_ROWS))
        shares = np.tile(weights.sum(axis=0) / _MOMENT_ROWS, (_MOMENT_ROWS, 1))
        return Dense(self.rows(which).dense()).moments(shares)

    def squared_lengths(self) -> Array:
        return np.concatenate(
            each(lambda cut: Dense(self.rows(cut).dense()).squared_lengths(), self._cuts(_TALL))
        )

    def columns(self, which: Array) -> Dense:
        return Dense(np.concatenate([tile[:, which] for _, tile in self.tiles(_TALL)]))


class Held(Strips):
    """Strips that are held in memory, with B already applied."""

    def __init__(self, values: Array) -> None:
        self.values, self.shape, self.precision = values, values.shape, values.dtype.type

    def strip(self, cut: slice) -> Array:
        return self.values[cut]

    def rows(self, which: slice | Array) -> "Held":
        return Held(self.values[which])

    def dense_float32(self) -> Array:
        return self.values.astype(np.float32, copy=False)

    def float32(self) -> "Held":
        held = Held(self.dense_float32())
        held.landmarks = self.landmarks
        return held

    def product_cost(self, outputs: int = 1) -> float:
        return self.values.nbytes * (0.05 if outputs == 1 else 0.12 + 0.006 * outputs)
