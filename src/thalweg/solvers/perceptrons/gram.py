"""The kernel perceptron (Aizerman, Braverman and Rozonoer, 1964): f ← f + y k(x, ·) on each mistake.

Every row's score is kept up to date, so only a mistake costs kernel values.
"""

import math

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint
from thalweg.kernels.points import Points
from thalweg.solvers.perceptrons.epochs import NotFinite, UpdateRule, UpdateSums, loops

_MOST_AHEAD = 256  # turns in a rehearsal, whose tile then stays in cache
_CALL_NANOSECONDS = 3e5  # what asking for tiles costs, however small they are
_ENTRIES_BETWEEN_CHECKPOINTS = 2**26


class GramPerceptron:
    """Holds the Gram matrix's rows for the mistakes, as many as fit in `budget` bytes.

    At a mistake whose row is missing, it rehearses the next turns on their own small tile. That tells which
    of them will be mistakes too, and all their rows are computed together.
    """

    def __init__(self, points: Points, rule: UpdateRule, sums: UpdateSums, budget: float) -> None:
        self.points, self.rule, self.sums, size = points, rule, sums, len(points)
        self.scores = np.zeros((sums.b.shape[1], size))
        room = max(2, int(budget / (8 * size)))
        # A rehearsal may cost as much as one row, or as the calls that it saves.
        self.ahead = min(_MOST_AHEAD, math.isqrt(int(max(size, _CALL_NANOSECONDS / points.cost))), room // 2)
        # New rows are computed outside `gram`, so they count too. Untouched pages cost nothing.
        self.gram = np.empty((min(size, room - self.ahead), size))
        self.slots, self.filled = np.full(size, -1), 0
        self.transient = np.zeros(0, np.intp)

    def visit(self, order: Array) -> None:
        sums, stride = self.sums, max(1, _ENTRIES_BETWEEN_CHECKPOINTS // len(self.points))
        while len(order):
            checkpoint()
            erred = self._walk(self.gram, self.slots, order[:stride], self.rule, sums, self.scores)
            sums.seen += len(erred)
            sums.mistakes += int(np.count_nonzero(erred))
            order = order[len(erred) :]
            if len(order) and len(erred) < stride:
                self._fetch(self._next_mistakes(order[: self.ahead]))
        if not np.isfinite(self.scores).all():
            raise NotFinite

    @staticmethod
    def _walk(
        gram: Array, slots: Array, order: Array, rule: UpdateRule, sums: UpdateSums, scores: Array
    ) -> Array:
        """For each turn that could be taken, whether it was a mistake."""
        erred = np.zeros(len(order), bool)
        turns = loops()[1].over_gram(gram, slots, order, *rule, sums.seen, scores, sums.b, sums.a, erred)
        return erred[:turns]

    def _next_mistakes(self, rows: Array) -> Array:
        block, turns, b = self.points.take(rows), np.arange(len(rows)), self.sums.b[:1].copy()
        rule = self.rule._replace(codes=self.rule.codes[rows], weights=self.rule.weights[rows])
        trial = UpdateSums(self.sums.w, b, np.zeros((*b.shape, len(rows))))
        tile = np.ascontiguousarray(block.tile(block))
        return rows[self._walk(tile, turns, turns, rule, trial, self.scores.take(rows, axis=1))]

    def _fetch(self, rows: Array) -> None:
        """The first rows stay and the rest share a few slots: in a cycle, the oldest is needed soonest."""
        lasting = len(self.gram) - (self.ahead if len(self.gram) < len(self.points) else 0)
        self.slots[self.transient] = -1
        rows = rows[self.slots[rows] < 0]
        self.gram[self.filled : self.filled + len(rows)] = self.points.take(rows).gram(self.points)
        self.slots[rows] = self.filled + np.arange(len(rows))
        self.transient = rows[lasting - self.filled :]
        self.filled += len(rows) - len(self.transient)
