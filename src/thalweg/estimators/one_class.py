"""The constant model of a classifier whose weights leave only one class, as a bootstrap's may."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.solvers.certificate import Certificate, in_turn

SURE_SCORE = 16.0  # at which the logistic loss is 1e-7


def sure_score(loss: Loss) -> float:
    """The whole number from 1 to `SURE_SCORE` at which a right score has the least loss."""
    scores = np.arange(1.0, SURE_SCORE + 1)
    return float(scores[loss.value(np.ones_like(scores), scores).argmin()])


class Constant(NamedTuple):
    intercepts: Array  # one for each output
    certificate: Certificate


class OnlyOneClass(ValueError):
    """All the weight is on one of several classes. Estimators catch this, and keep a `constant` model."""

    def __init__(self, classes: Array, winner: int) -> None:
        super().__init__(
            "A classifier needs at least two classes, but y has only one class "
            f"({classes.tolist()[winner]!r}) with any weight."
        )
        self.classes, self.winner = classes, winner

    def __reduce__(self) -> tuple[type, tuple[Array, int]]:
        return type(self), (self.classes, self.winner)

    def constant(self, loss: Loss, allowed: bool, by_pairs: bool = False) -> Constant:
        """Scores at which the loss is next to nothing. `allowed` says that such a model is feasible."""
        member = 1.0 * (np.arange(len(self.classes)) == self.winner)
        if by_pairs:
            first, second = np.triu_indices(len(member), 1)
            signs = member[first] - member[second]
        else:
            signs = 2 * member[1:] - 1 if len(member) == 2 else 2 * member - 1
        score = sure_score(loss)
        at_zero, at_score = loss.value(np.ones(2), np.array([0.0, score]))
        # No objective is below 0, so its value is also its gap.
        gap = float(at_score) * np.count_nonzero(signs)
        relative_gap = float(at_score / at_zero) if gap else 0.0
        converged = allowed and relative_gap <= 1e-6
        certificate = Certificate(gap, gap, relative_gap, converged, allowed, in_turn([[(0.0, gap, gap)]]))
        return Constant(score * signs, certificate)
