"""Textbook SGD for networks."""

from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.objectives.network import Network
from thalweg.solvers.classical.steps import Step, step_sizes


class TextbookSGD:
    """w ← w − η_t g, for a constant step size or a schedule."""

    def __init__(self, w: Array, penalty: Array, step: Step) -> None:
        self.w = self.result = w
        self._penalty, self._step, self._steps = penalty, step, 0

    def batches(
        self, network: Network, rows: Array, size: int, random: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """Rows drawn with replacement, in proportion to their weight, and their equal shares."""
        edges, shares = network.weights[rows].cumsum(), np.full(size, 1 / size)
        while True:
            yield rows[edges[:-1].searchsorted(edges[-1] * random.random(size), side="right")], shares

    def slow_down(self) -> bool:
        return False

    def step(self, gradients: Array) -> None:
        self._steps += 1
        self.w -= step_sizes(self._step, self._steps, 1) * sum(gradients, self._penalty * self.w)
