"""What can be had without features: the yardstick for `relative_gap`."""

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array, to_host
from thalweg._runtime.caching import cached_property
from thalweg.losses import Loss
from thalweg.matrices.storage import spread_rows
from thalweg.objectives.intercepts import OffsetSummary, best_intercepts
from thalweg.objectives.rows import Block, Rows

Fences = tuple[Array, Array]  # targets beyond them are outliers

_FLOOR = 1e-6  # of the intercept-only model's excess, so that a perfect fit still has a scale
_FLOOR_WITH_OUTLIERS = 0.03  # of the same, for a model that predicts the outliers and so removes their loss
_FENCE = 20.0  # median absolute deviations from the median: 13 standard deviations of a normal target
_SAMPLE = 1000  # targets from each block that place the fences
_NEARLY_BEST, _BEST = 1e-3, 1e-18  # shares of the excess that better intercepts might still gain


def _is_robust(loss: Loss) -> bool:
    """Whether the slope is bounded on both sides, so that a far target pulls no harder than a near one."""
    lower, upper = loss.slope_range(np.array(1.0))
    return bool(-np.inf < lower < 0 < upper < np.inf)


def _target_sample(block: Block) -> tuple[None, tuple[tuple[Array], tuple[Array]]]:
    """Some targets, and the two extremes. Each is in a tuple, since adding tuples joins them."""
    y = to_host(block.y)[:, 0]
    return None, ((y[spread_rows(len(y), _SAMPLE)],), (np.array([y.min(), y.max()]),))


def _fences(rows: Rows) -> Fences | None:
    return fences_around(*map(np.concatenate, rows.run_in_place(_target_sample)[1]))


def fences_around(sample: Array, extremes: Array) -> Fences | None:
    """Bounds that only outliers exceed, or None if no value in `extremes` does."""
    median = np.sort(sample)[len(sample) // 2]
    deviations = np.sort(np.abs(sample[sample != median] - median))  # most targets may be equal, as to 0
    if not len(deviations):
        return None
    distance = _FENCE * deviations[(len(deviations) - 1) // 2]
    return (median - distance, median + distance) if np.abs(extremes - median).max() > distance else None


def _targets(block: Block, loss: Loss, fences: Fences | None) -> tuple[None, tuple[Array, Array]]:
    lowest = -loss.conjugate(block.y, block.constant(np.zeros(1)))
    y = block.y if fences is None else np.clip(block.y, *fences)
    return None, (block.weights[:, 0] @ y, block.mean(lowest))


def _at_constant(
    block: Block, loss: Loss, intercept: Array, fences: Fences | None
) -> tuple[None, tuple[Array, Array, Array | float]]:
    """The mean loss and squared slope with the targets inside the fences, and the loss that lies beyond."""
    scores = block.null_scores(intercept)
    y = block.y if fences is None else np.clip(block.y, *fences)
    values, slopes, _ = loss.expand(y, scores)
    beyond = 0.0 if fences is None else block.mean(loss.value(block.y, scores) - values)
    return None, (block.mean(values), block.mean(slopes * slopes), beyond)


class Baseline:
    """The model that has only an intercept, and the saturated one that fits every row as well as can be.

    Under a robust loss, an outlier adds a large constant to the objective and hardly moves the optimum.
    That constant is left out of every yardstick here, or one row would loosen the tolerance for all others.
    """

    def __init__(self, rows: Rows, loss: Loss, fit_intercept: bool) -> None:
        rows = rows.summary or rows
        self._rows, self._loss, self._fit_intercept = rows, loss, fit_intercept
        self._fences = _fences(rows) if _is_robust(loss) else None
        mean, self.saturated = rows.total(_targets, loss=loss, fences=self._fences)
        self.intercept = loss.constant_score(mean) if fit_intercept else np.zeros(rows.n_outputs)
        self._offset = OffsetSummary.of(rows, loss) if rows.has_offset else None
        if self._offset and fit_intercept:
            self.intercept = self._improved(self.intercept - self._offset.level, _NEARLY_BEST)
        rows.schedule(_at_constant, loss=loss, intercept=self.intercept, fences=self._fences)
        if rows.in_memory:
            self._sums  # noqa: B018 (now, so that the time limit cannot interrupt it)

    def _improved(self, intercept: Array, tol: float) -> Array:
        if not (self._offset and self._fit_intercept):
            return intercept
        return best_intercepts(
            self._rows, self._loss, intercept, 1 + self._offset.spread, self.saturated, tol
        )

    def exact_intercept(self) -> Array:
        """`intercept`, without the error that an offset leaves in it."""
        return self._improved(self.intercept, _BEST)

    @property
    def offset_size(self) -> float:
        """The offset's root mean square."""
        return self._offset.size if self._offset else 0.0

    def _sums_at(self, intercept: Array) -> list[float]:
        return self._rows.total(_at_constant, loss=self._loss, intercept=intercept, fences=self._fences)

    @cached_property
    def _sums(self) -> list[float]:
        return self._sums_at(self.intercept)

    @cached_property
    def excess(self) -> float:
        """The mean loss at `intercept`, above `saturated`."""
        return self._sums[0] - self.saturated

    def excess_of(self, objective: float) -> float:
        """The part of an objective that a better model might remove."""
        excess, outlying = objective - self.saturated, self._sums[2]
        return min(excess, max(excess - outlying, _FLOOR_WITH_OUTLIERS * self.excess)) if outlying else excess

    def is_beaten_by(self, objective: float) -> bool:
        return bool(self.excess_of(objective) <= self.excess)

    @property
    def inverse_curvature(self) -> float:
        """How far the scores are from their targets, per unit of slope: a typical curvature's inverse."""
        return self.excess / self._sums[1] if self.excess > 0 and 0 < self._sums[1] < np.inf else 1.0

    @cached_property
    def _null_excess(self) -> float:
        """`excess` at the best intercept, which for some losses is not their `constant_score`."""
        from scipy.optimize import minimize_scalar

        def excess(shift: float) -> float:
            return self._sums_at(self.intercept + shift)[0] - self.saturated

        if not np.isfinite(self.excess):
            return 0.0
        if not self._fit_intercept or self._loss.quadratic or self._loss.coupled:
            return self.excess
        found = minimize_scalar(excess, bracket=(0.0, min(self.inverse_curvature, 1.0))).fun
        return float(np.fmin(found, self.excess)) or self.excess  # 0 would be no yardstick

    def scale(self, objective: float) -> float:
        """What a gap at this objective is measured against."""
        excess = self.excess_of(objective)
        if self.excess <= 64 * EPSILON * abs(self.saturated):  # the baseline fits, up to rounding
            return max(excess, abs(self.saturated), EPSILON * self.offset_size)
        return excess if excess >= _FLOOR * self.excess else max(excess, _FLOOR * self._null_excess)
