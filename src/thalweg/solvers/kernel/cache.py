"""The kernel cache of SMO: values are computed in each round, until holding them would have cost less."""

import numpy as np

from thalweg._runtime.arrays import Array, matmul
from thalweg._runtime.threads import each, spans
from thalweg.kernels.points import Points

_WORTH_HOLDING = 1.5  # nanoseconds to compute a value
_BREAK_EVEN = 0.5  # share of the matrix after which it is held: by symmetry, that is what holding it costs
_STRIP_ENTRIES = 2**17


class KernelCache:
    """Kernel values among the active rows, which are numbered as in `points`."""

    def __init__(self, points: Points, budget: float) -> None:
        self.points, self.computed = points, 0
        self.room = budget / np.dtype(points.dtype).itemsize if points.cost > _WORTH_HOLDING else 0.0
        self.held: Array | None = None
        self.places = np.full(len(points), -1)  # in what is held

    def activate(self, rows: Array, points: Points) -> None:
        self.rows, self.active = rows, points
        if self.places[rows].min(initial=0) < 0:
            self.held = None

    def block(self, rows: Array) -> Array:
        """The Gram matrix of some active rows."""
        size = len(self.rows) ** 2
        if self.held is None and size <= min(self.room, self.computed / _BREAK_EVEN):
            self.held, self.computed = self.active.gram(self.active), 0
            self.places[:], self.places[self.rows] = -1, np.arange(len(self.rows))
        if self.held is not None:
            return self.held.take(self.places[rows, None] * len(self.held) + self.places[rows])
        self.computed += len(rows) ** 2
        block = self.points.take(rows)
        return block.tile(block)

    def times(self, rows: Array, change: Array) -> Array:
        """How the active rows' scores move with these rows' coefficients."""
        if (held := self.held) is None:
            self.computed += len(rows) * len(self.rows)
            return self.active.times(self.points.take(rows), change[:, None])[:, 0]
        places, change = self.places[rows], change.astype(held.dtype)[None]
        strips = spans(len(rows), len(rows) * len(held) // _STRIP_ENTRIES)
        parts = each(lambda strip: matmul(change[:, strip], held[places[strip]])[0], strips)
        return sum(parts, np.zeros(len(held)))[self.places[self.rows]]
