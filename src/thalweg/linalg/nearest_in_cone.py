"""The nearest point with A x ≥ 0, by Mehrotra's (1992) interior-point method.

Its number of steps hardly depends on how many of the conditions bind, or on how they depend on each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint
from thalweg.linalg.factors import Factor, cholesky

_MOST_STEPS = 80
_TO_THE_BOUNDARY = 0.995  # the share of the way that a step may go
_INFEASIBILITY = 1e-7  # of the first


class Conditions(NamedTuple):
    """Rows of A that are 0 outside these columns."""

    columns: Array
    rows: Array


def _stacked(blocks: Sequence[Conditions], size: int) -> sparse.csr_array:
    identity = sparse.eye_array(size, format="csr")
    return sparse.vstack([sparse.csr_array(rows) @ identity[columns] for columns, rows in blocks], "csr")


class _Point(NamedTuple):
    x: Array
    slacks: Array
    multipliers: Array

    def reach(self, step: "_Point") -> float:
        """The largest share of the step, up to all of it, that keeps slacks and multipliers positive."""
        fastest = max((-step.slacks / self.slacks).max(), (-step.multipliers / self.multipliers).max())
        return float(_TO_THE_BOUNDARY / max(fastest, _TO_THE_BOUNDARY))

    def moved(self, step: "_Point", share: float) -> "_Point":
        return _Point(*(own + share * change for own, change in zip(self, step, strict=True)))

    @property
    def gap(self) -> float:
        return float(self.slacks @ self.multipliers)


def _newton_step(
    point: _Point, A: sparse.csr_array, factor: Factor, gradient: Array, aim: Array | float
) -> _Point:
    """Towards the point where each slack times its multiplier is `aim`."""
    x, slacks, multipliers = point
    shortfall = slacks - A @ x
    move = factor.solve((A.T @ ((aim + multipliers * shortfall) / slacks) - gradient)[:, None])[:, 0]
    change = A @ move - shortfall
    return _Point(move, change, (aim - multipliers * change) / slacks - multipliers)


def nearest_in_cone(
    centre: Array, metric: Array, blocks: Sequence[Conditions], unit: float, gap: float
) -> Array:
    """Minimise ½ (x − centre)ᵀ metric (x − centre) to within `gap`. `unit` is a typical size of A x."""
    A = _stacked(blocks, len(centre))
    stops = np.cumsum([len(rows) for _, rows in blocks])
    slacks = np.abs(A @ centre) + unit
    point, infeasibility = _Point(centre, slacks, np.sqrt(len(slacks)) / slacks), 1.0
    for _ in range(_MOST_STEPS):
        checkpoint()
        hessian, weights = metric.copy(), np.split(np.sqrt(point.multipliers / point.slacks), stops)
        for (columns, rows), own in zip(blocks, weights, strict=False):
            weighted = rows * own[:, None]
            hessian[np.ix_(columns, columns)] += weighted.T @ weighted
        factor, gradient = cholesky(hessian), metric @ (point.x - centre)

        trial = _newton_step(point, A, factor, gradient, 0.0)
        centring = (point.moved(trial, point.reach(trial)).gap / point.gap) ** 3 * point.gap / len(slacks)
        step = _newton_step(point, A, factor, gradient, centring - trial.slacks * trial.multipliers)
        share = point.reach(step)
        point, infeasibility = point.moved(step, share), (1 - share) * infeasibility
        if point.gap < gap and infeasibility < _INFEASIBILITY:
            break
    return point.x
