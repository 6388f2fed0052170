"""The automatic optimizer for networks: Adam (Kingma and Ba, 2015), with a warm-up and averaged weights.

m ← m + (1 − β₁)(g − m),   v ← v + (1 − β₂)(g² − v),   w ← w − rate · m / (√v + ε)
"""

import math
from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each, spans
from thalweg.objectives.network import Network
from thalweg.solvers.networks.adam_formula import FIRST_SHARE, SECOND_SHARE, adam

_RATE = 0.08  # of a weight's first size, in one step
_WARM_UP = 20  # steps, while the mean squares rest on few batches
_SLOWING = 0.3  # the rate's factor after a stall
_AVERAGED = 0.1  # the running mean spans about this share of the steps so far
_WORTH_COMPILING = 30_000  # parameters; NumPy updates fewer in less time than their gradient takes
_WORTH_A_THREAD = 10**5  # parameters, whose update outlasts the waking of a thread


class Adam:
    """`sizes` is each parameter's natural size, which its steps are measured in."""

    def __init__(self, w: Array, penalty: Array, sizes: Array) -> None:
        self.w, self.result = w, w.copy()
        self._state = (w, self.result, np.zeros_like(w), np.zeros_like(w))
        self._penalty, self._sizes = penalty, sizes
        self._rate, self._steps = _RATE, 0

    def batches(
        self, network: Network, rows: Array, size: int, random: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """Rows and their shares, from one shuffled epoch after another."""
        parts = spans(len(rows), -(-len(rows) // size))
        while True:
            order = random.permutation(rows)
            shares = network.weights[order]
            shares *= len(parts) / shares.sum()
            yield from ((order[part], shares[part]) for part in parts)

    def slow_down(self) -> bool:
        self._rate *= _SLOWING
        return True

    def step(self, gradients: Array) -> None:
        """`gradients` has a row for each part of the batch."""
        t = self._steps = self._steps + 1
        bias_correction = math.sqrt(1 - (1 - float(SECOND_SHARE)) ** t) / (1 - (1 - float(FIRST_SHARE)) ** t)
        rate, mean_share = self._rate * min(1.0, t / _WARM_UP) * bias_correction, 1 / (1 + _AVERAGED * t)
        if len(self.w) < _WORTH_COMPILING:
            gradient = sum(gradients, self._penalty * self.w)
            for old, new in zip(
                self._state, adam(*self._state, gradient, rate * self._sizes, mean_share), strict=True
            ):
                old[...] = new
            return
        from thalweg.solvers.networks.adam_loops import update

        for more in gradients[2:]:
            gradients[1] += more
        shared = len(gradients) > 1
        arrays = (*self._state, gradients[0], gradients[int(shared)], self._penalty, self._sizes)
        factors = np.array([shared, rate, mean_share])
        pieces = spans(len(self.w), len(self.w) // _WORTH_A_THREAD)
        each(lambda span: update(*(array[span] for array in arrays), factors), pieces)
