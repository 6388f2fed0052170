"""What can be had without features: the yardstick for `relative_gap`."""

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.caching import cached_property
from thalweg.losses import Loss
from thalweg.objectives.rows import Block, Rows

_FLOOR = 1e-6  # of the intercept-only model's excess, so that a perfect fit still has a scale


def _targets(block: Block, loss: Loss) -> tuple[None, tuple[Array, Array]]:
    lowest = -loss.conjugate(block.y, block.constant(0.0))
    return None, (block.weights[:, 0] @ block.y, block.mean(lowest))


def _at_constant(block: Block, loss: Loss, intercept: Array) -> tuple[None, tuple[Array, Array]]:
    value, slopes, _ = loss.expand(block.y, block.constant(intercept))
    return None, (block.mean(value), block.mean(slopes * slopes))


class Baseline:
    def __init__(self, rows: Rows, loss: Loss, fit_intercept: bool) -> None:
        rows = rows.summary or rows
        self._rows, self._loss, self._fit_intercept = rows, loss, fit_intercept
        mean, self.saturated = rows.total(_targets, loss=loss)  # the mean of each row's lowest loss
        self.intercept = loss.link(mean) if fit_intercept else np.zeros(rows.outputs)
        rows.foresee(_at_constant, loss=loss, intercept=self.intercept)
        if not rows.round_cost:
            self._sums  # noqa: B018 (now, so that the time limit cannot interrupt it)

    @cached_property
    def _sums(self) -> list[float]:
        return self._rows.total(_at_constant, loss=self._loss, intercept=self.intercept)

    @property
    def excess(self) -> float:
        """The mean loss at `intercept`, above `saturated`."""
        return self._sums[0] - self.saturated

    def is_beaten_by(self, objective: float) -> bool:
        return bool(objective <= self.saturated + self.excess)

    @property
    def reach(self) -> float:
        """How far the scores are from their targets, per unit of slope: a typical curvature's inverse."""
        return self.excess / self._sums[1] if self.excess > 0 and 0 < self._sums[1] < np.inf else 1.0

    @cached_property
    def _null_excess(self) -> float:
        """`excess` at the best intercept, which for some losses is not their `link`."""
        from scipy.optimize import minimize_scalar

        def excess(shift: float) -> float:
            intercept = self.intercept + shift
            return self._rows.total(_at_constant, loss=self._loss, intercept=intercept)[0] - self.saturated

        if not np.isfinite(self.excess):
            return 0.0
        if not self._fit_intercept or self._loss.quadratic or self._loss.coupled:
            return self.excess
        found = minimize_scalar(excess, bracket=(0.0, min(self.reach, 1.0))).fun
        return float(np.fmin(found, self.excess)) or self.excess  # 0 would be no yardstick

    def scale(self, objective: float) -> float:
        """What a gap at this objective is measured against."""
        excess = objective - self.saturated
        if self.excess <= 64 * EPSILON * abs(self.saturated):  # a constant target: all else is rounding
            return max(excess, abs(self.saturated))
        return excess if excess >= _FLOOR * self.excess else max(excess, _FLOOR * self._null_excess)
