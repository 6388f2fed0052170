"""A fully connected network: its scores, its loss and its gradient.

The gradient comes by backpropagation (Rumelhart, Hinton and Williams, 1986).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each, spans
from thalweg.losses import Loss

_TILE_ENTRIES = 2**18  # of a layer's output, so that it stays in cache

Layer = tuple[Array, Array]  # coefficients (inputs, units) and intercepts (units,)


class Activation(NamedTuple):
    apply: Callable[[Array], Array]  # may overwrite its argument
    slope: Callable[[Array], Array | int]  # from the activation's value
    gain: float  # the variance of first weights, times their number, that keeps a signal's size


ACTIVATIONS = {
    "relu": Activation(lambda z: np.maximum(z, np.zeros(z.shape[1], z.dtype), out=z), lambda a: a > 0, 2.0),
    "tanh": Activation(lambda z: np.tanh(z, out=z), lambda a: 1 - a * a, 1.0),
    "logistic": Activation(lambda z: 0.5 + 0.5 * np.tanh(0.5 * z), lambda a: a * (1 - a), 16.0),
    "identity": Activation(lambda z: z, lambda a: 1, 1.0),
}


def forward(layers: Sequence[Layer], activation: Activation, X: Array) -> list[Array]:
    """Each layer's input, and then the last one's output."""
    signals = [X]
    for depth, (coefficients, intercepts) in enumerate(layers, 1):
        z = signals[-1] @ coefficients
        z += intercepts
        signals.append(activation.apply(z) if depth < len(layers) else z)
    return signals


def tiles(n_samples: int, sizes: Sequence[int]) -> list[slice]:
    """Runs of rows to pass together through layers of these sizes."""
    return spans(n_samples, -(-n_samples * max(sizes) // _TILE_ENTRIES))


@dataclass(frozen=True)
class Network:
    """The objective Σ weights × loss(y, level + spread × output) × importance + ½ Σ penalty w².

    All parameters lie in one vector `w`: for each layer the coefficients, then the intercepts.
    """

    sizes: tuple[int, ...]  # features, hidden units, outputs
    activation: Activation
    loss: Loss
    X: Array | scipy.sparse.csr_array  # dense or CSR, in the precision of the arithmetic
    y: Array  # (rows, outputs)
    weights: Array  # (rows,)
    level: Array  # this and the next two: (outputs,)
    spread: Array
    importance: Array

    @property
    def size(self) -> int:
        return sum((inputs + 1) * units for inputs, units in pairwise(self.sizes))

    @property
    def row_cost(self) -> float:
        """Multiplications in one row's scores."""
        if isinstance(self.X, np.ndarray):
            return self.size
        return self.size - (self.sizes[0] - self.X.nnz / self.X.shape[0]) * self.sizes[1]

    def layers(self, w: Array) -> list[Layer]:
        """Views of `w`."""
        layers, start = [], 0
        for inputs, units in pairwise(self.sizes):
            block = w[start : (start := start + (inputs + 1) * units)].reshape(-1, units)
            layers.append((block[:-1], block[-1]))
        return layers

    def _by_row(self, values: Array) -> Array:
        """A coupled loss has one column of values, and the same importance for every output."""
        return values @ self.importance[: values.shape[1]]

    def lowest_terms(self, rows: Array) -> Array:
        """`terms` if every row had its best score."""
        y, weights = self.y[rows], self.weights[rows]
        return self._by_row(-self.loss.conjugate(y, np.zeros(y.shape))) * (weights / weights.sum())

    def terms(self, w: Array, rows: Array) -> Array:
        """Each row's part in their mean loss."""
        layers, weights = self.layers(w), self.weights[rows]

        def part(span: slice) -> Array:
            scores = self.level + self.spread * forward(layers, self.activation, self.X[rows[span]])[-1]
            return self._by_row(self.loss.value(self.y[rows[span]], scores))

        return np.concatenate(each(part, tiles(len(rows), self.sizes[1:]))) * (weights / weights.sum())

    def gradient(self, layers: Sequence[Layer], rows: Array, shares: Array, out: Sequence[Layer]) -> float:
        """Return Σ shares × loss over `rows`, and write its gradient to `out`."""
        *signals, outputs = forward(layers, self.activation, self.X[rows])
        # By columns, in which NumPy reduces each row's few scores several times faster.
        scores = self.level + self.spread * np.asfortranarray(outputs)
        values, slopes, _ = self.loss.expand(np.asfortranarray(self.y[rows]), scores)
        deltas = (slopes * shares[:, None] * (self.spread * self.importance)).astype(outputs.dtype)
        ones = np.ones(len(rows), outputs.dtype)
        for depth in reversed(range(len(layers))):
            signal, (coefficients, intercepts) = signals[depth], out[depth]
            np.matmul(ones, deltas, out=intercepts)
            if isinstance(signal, np.ndarray):
                np.matmul(signal.T, deltas, out=coefficients)
            else:
                coefficients[...] = signal.T @ deltas
            if depth:
                deltas = deltas @ layers[depth][0].T
                deltas *= self.activation.slope(signal)
        return float(shares @ self._by_row(values))
