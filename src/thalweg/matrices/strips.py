"""A matrix that is read a strip of rows at a time, each of which may have to be computed first."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from thalweg._runtime.arrays import Array, matmul
from thalweg._runtime.threads import checkpoint, each, fold, spans
from thalweg.matrices.base import Matrix
from thalweg.matrices.dense import Dense

Response = Callable[[slice, Array], Array]  # from some rows and their scores to a value for each score

_STRIP_ENTRIES = 2**19  # is still in cache for the second product
_MOST_RUNS = 32  # of strips, each for one thread
_TALL = 1024  # rows that outweigh reading or adding a square matrix
_MOMENT_ROWS = 256


class Strips(Matrix):
    """X = S B, where S comes in strips and B is square. A product applies B once, and starts threads."""

    precision: type  # of a strip
    landmarks: Array = np.zeros(0, np.intp)  # rows that may be alone in their direction: no sample omits them

    @abstractmethod
    def strip(self, cut: slice) -> Array:
        """Rows of S, not to be written to."""

    @abstractmethod
    def rows(self, which: slice | Array) -> "Strips": ...

    def mix(self, w: Array) -> Array:
        """B w"""
        return w

    def finish(self, strip: Array) -> Array:
        """strip B"""
        return strip

    def finish_cost(self) -> float:
        """Nanoseconds on one core to finish a row."""
        return 0.0

    def strip_height(self) -> int:
        return max(1, _STRIP_ENTRIES // self.shape[1])

    def _cuts(self, n_samples: int) -> list[slice]:
        return spans(self.shape[0], -(-self.shape[0] // n_samples))

    def sweep(self, w: Array | None, respond: Response | None, outputs: int) -> tuple[Array, Array]:
        """X w and Xᵀ respond(X w), or either one, from a single reading of each strip."""
        mixed = None if w is None else self.mix(w).astype(self.precision)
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

        total: Array = sum(each(run, spans(len(cuts), _MOST_RUNS)))
        return scores, (self.finish(total) if respond else total).T

    def times(self, w: Array) -> Array:
        return self.sweep(w, None, w.shape[1])[0]

    def transposed_times(self, r: Array) -> Array:
        return self.sweep(None, lambda cut, _: r[cut], r.shape[1])[1]

    def gram_times(self, weights: Array, w: Array, shift: Array) -> tuple[Array, Array]:
        scores, product = self.sweep(w, lambda cut, z: (z + shift) * weights[cut], w.shape[1])
        return product, ((scores + shift) * weights).sum(axis=0)

    def entries(self, precision: type) -> Array:
        """X as a new array."""
        entries: Array = np.empty(self.shape, precision)

        def fill(cut: slice) -> None:
            rows = self.rows(cut)
            parts = each(rows.strip, rows._cuts(self.strip_height()))
            entries[cut] = self.finish(np.concatenate(parts))

        each(fill, self._cuts(_TALL))
        return entries

    def dense(self) -> Array:
        return self.entries(np.float64)

    def single(self) -> Array:
        return self.entries(np.float32)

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

    def shifted(self, shift: Array) -> Dense:
        return Dense(self.dense(), shift)


class Held(Strips):
    """Strips that stand finished in memory."""

    def __init__(self, values: Array) -> None:
        self.values, self.shape, self.precision = values, values.shape, values.dtype.type

    def strip(self, cut: slice) -> Array:
        return self.values[cut]

    def rows(self, which: slice | Array) -> "Held":
        return Held(self.values[which])

    def single(self) -> Array:
        return self.values.astype(np.float32, copy=False)

    def rounded(self) -> "Held":
        twin = Held(self.single())
        twin.landmarks = self.landmarks
        return twin

    def product_cost(self, outputs: int = 1) -> float:
        return self.values.nbytes * (0.05 if outputs == 1 else 0.12 + 0.006 * outputs)
