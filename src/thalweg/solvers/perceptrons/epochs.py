"""The perceptron (Rosenblatt, 1958): w ← w + y x for each row with y w·x ≤ margin, until a pass has none.

The averaged perceptron follows Freund and Schapire (1999).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.matrices import Matrix


class NotFinite(Exception):
    """A score is NaN or infinite."""


class UpdateRule(NamedTuple):
    """In the order that the compiled loops take."""

    codes: Array  # each row's class
    weights: Array  # each row's step
    margin: float
    bias: float  # the constant feature: 1 with an intercept, else 0


@dataclass
class UpdateSums:
    """What the updates add up to, in arrays of shape (layers, outputs, ...).

    Layer 0 is the latest model. An averaged perceptron has a layer 1, in which each update is multiplied by
    the number of rows before it. So the mean costs nothing on the rows that are right.
    """

    w: Array  # for each feature, if there are any
    b: Array
    a: Array  # for each row, if they are wanted
    seen: int = 0  # rows so far
    mistakes: int = 0

    @classmethod
    def zeros(cls, classes: int, average: bool, features: int = 0, rows: int = 0) -> "UpdateSums":
        shape = 2 if average else 1, 1 if classes == 2 else classes
        return cls(np.zeros((*shape, features)), np.zeros(shape), np.zeros((*shape, rows)))


def result(layers: Array, seen: int) -> Array:
    """The latest model, or the mean of the models after each row."""
    return layers[0] if len(layers) == 1 else layers[0] - layers[1] / max(seen, 1)


@cache
def loops() -> tuple[ModuleType, ModuleType]:
    from thalweg.matrices import row_loops
    from thalweg.solvers.perceptrons import loops as perceptron_loops

    return row_loops, perceptron_loops


def over_features(X: Matrix, rule: UpdateRule, sums: UpdateSums, order: Array) -> None:
    """Visit these rows."""
    row_loops, perceptron_loops = loops()
    for piece in row_loops.pieces(X, order, work=sums.b.size):
        mistakes = perceptron_loops.over_features(*piece, *rule, sums.seen, sums.w, sums.b, sums.a)
        if mistakes < 0:
            raise NotFinite
        sums.seen += len(piece[1])
        sums.mistakes += mistakes


def until_clean(
    visit: Callable[[Array], None],
    sums: UpdateSums,
    rows: Array,
    max_epochs: int,
    random: np.random.Generator | None,
) -> tuple[int, bool]:
    """The number of passes, and whether the last had no mistake. With `random`, each has its own order."""
    for epoch in range(1, max_epochs + 1):
        before = sums.mistakes
        visit(rows if random is None else random.permutation(rows))
        if sums.mistakes == before:
            return epoch, True
    return max_epochs, False
