"""Newton's equations for expansion coefficients, by preconditioned conjugate gradients.

With W = C × curvature, a change of W t in the coefficients and of b in the intercepts must meet

    t + K W t + b = target,    Σ W t = total.

The operator is symmetric in the inner product xᵀW y, so W is never inverted. With a residual r, the
quadratic model is within alpha/2 rᵀW r of its minimum.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.kernels.features.low_rank import BLOCK, LowRank
from thalweg.linalg.conjugate_gradients import Recurrence
from thalweg.linalg.panel_cholesky import Indefinite
from thalweg.matrices.base import FLOPS_PER_NANOSECOND
from thalweg.objectives.kernel import KernelProblem
from thalweg.solvers.kernel.gram import PanelGram, triangle_bytes
from thalweg.solvers.kernel.preconditioners import Direct, OnFeatures, RowCurvature

_ALWAYS_DIRECT = 700  # rows up to which a factorisation costs less than the calls that would avoid it
_USABLE = 0.9  # of the budget; tiles and vectors need the rest
_FACTOR_SHARE = 0.55  # at most, for the low-rank factor
_HESSIAN_COPIES = 6  # on that factor, while threads add up their parts
_FLOAT32_ERROR = 0.5  # a bound on what float32 may add to an operator that is at least 1
_COSTLY_KERNEL = 4.0  # nanoseconds for an entry, above which it is better computed once, in float64
_CALLS = 2e5  # nanoseconds that an iteration spends in the interpreter
_MOST_PRODUCTS = 2000  # in one run


class Change(NamedTuple):
    """A solution of the equations, as far as it has got."""

    a: Array
    intercept: Array
    scores: Array  # K a
    residual_square: float  # rᵀW r


class Equations:
    """Chooses the precision, what to hold and how to precondition, by cost and within the memory budget.

    About `uses` systems will be solved, which together must shrink a residual by e to the power `depth`.
    """

    def __init__(self, problem: KernelProblem, rows: Array | None, uses: int, depth: float) -> None:
        self.points = problem.points if rows is None else problem.points.take(rows)
        self.lengths = problem.lengths if rows is None else problem.lengths[rows]
        self.size, self.outputs = len(self.points), problem.y.shape[1]
        self.blocks = self.outputs if problem.loss.coupled else 1
        self.budget, self.fit_intercept = _USABLE * problem.budget, problem.fit_intercept
        self.uses, self.depth = uses, depth
        self.float32_allowed = self.size > _ALWAYS_DIRECT  # whether float32 may be used
        self.effort = 1.0  # how many more products it takes than was foreseen
        self.release()

    def release(self) -> None:
        """Free the memory. The next `prepare` chooses anew."""
        self.gram, self.planned = PanelGram(self.points), False
        self.low_rank: LowRank | None = None
        self.preconditioner: Direct | OnFeatures | None = None

    def to_float64(self) -> bool:
        """Go over to float64. Returns whether that is a change."""
        changes, self.float32_allowed = self.float32_allowed, False
        if changes:
            self.release()
        return changes

    def _plan(self, weights: Array) -> None:
        """Choose between a whole Cholesky factor and one of low rank, and what to hold beside it."""
        size, budget, itemsize = self.size, self.budget, 4 if self.float32_allowed else 8
        if self.float32_allowed and (
            self.points.cost < _COSTLY_KERNEL or 1.5 * triangle_bytes(size) > budget
        ):
            self.gram = PanelGram(self.points.float32())
        self.planned, self.patience, direct = True, 10.0, math.inf
        if self.blocks == 1 and (room := budget - triangle_bytes(size, itemsize)) >= 0:
            self.gram.hold(room, always=True)
            direct = self.uses * (self.gram.factor_cost(itemsize) + 3 * self.gram.cost(self.outputs))
        if size <= _ALWAYS_DIRECT and direct < math.inf:
            return

        self.gram.hold(0.8 * budget)
        side = math.sqrt((1 - _FACTOR_SHARE) * budget / (8 * _HESSIAN_COPIES)) / self.blocks
        low_rank = LowRank(self.points, weights, int(min(side, _FACTOR_SHARE * budget / (8 * size))))
        iterations, cost = self._grow(low_rank, weights, direct)
        if cost > direct:
            self.gram = PanelGram(self.points) if triangle_bytes(size) <= room else self.gram
            self.gram.hold(room, always=True)
            return
        low_rank.trim()
        self.low_rank, self.patience = low_rank, min(10 + 2 * iterations, _MOST_PRODUCTS)
        hessians = 8 * _HESSIAN_COPIES * (low_rank.rank * self.blocks) ** 2
        self.gram.hold(budget - low_rank.columns.nbytes - hessians, always=size <= _ALWAYS_DIRECT)

    def _grow(self, low_rank: LowRank, weights: Array, direct: float) -> tuple[float, float]:
        """Until the factor costs half as much as the products that remain. Returns their count and all cost.

        The error falls by (√κ − 1)/(√κ + 1) in each, and the newest columns show how large κ − 1 still is.
        """
        eigenvalue = float(weights @ low_rank.residual_diagonal)
        while True:
            rate = math.log1p(2 / max(math.sqrt(1.0 + eigenvalue) - 1, 1e-9))
            iterations = self.effort * (self.uses + self.depth / max(rate, 1e-9))
            products = iterations * (self.gram.cost(self.outputs) + self.size * low_rank.rank + _CALLS)
            hessians = self.uses * self.size * (low_rank.rank * self.blocks) ** 2 / FLOPS_PER_NANOSECOND
            if not low_rank.can_grow or low_rank.cost() + hessians > min(products / 2, direct / 6):
                return iterations, hessians + products
            new = low_rank.grow(max(BLOCK // self.blocks, BLOCK // 8))
            newest = (np.square(new) @ weights).max(initial=0.0) or math.inf
            eigenvalue = min(float(weights @ low_rank.residual_diagonal), newest)

    def prepare(self, curvature: RowCurvature) -> None:
        """Build a preconditioner for this W."""
        self.preconditioner, self.curvature, weights = None, curvature, curvature.typical
        if self.float32_allowed:
            scaled = np.sqrt(weights) * self.lengths
            errors = np.maximum(self.points.float32().errors(), np.finfo(np.float32).eps)
            if not np.linalg.norm(errors * scaled) * scaled.max() < _FLOAT32_ERROR:
                self.to_float64()
        if not self.planned:
            self.low_rank = None
            self.gram.hold(0.0)
            self._plan(weights)
        if self.low_rank is None:
            dtype = np.float32 if self.float32_allowed else np.float64
            self.preconditioner = Direct(self.gram, curvature, self.fit_intercept, dtype)
        else:
            factor = self.low_rank.factor if self.low_rank.rank else np.zeros((self.size, 1))
            self.preconditioner = OnFeatures(factor, curvature, self.fit_intercept)

    def _first_change(self, target: Array, known: Array | None, total: Array) -> tuple[Change, Array]:
        """A start that holds `known` and sums to `total`, and its residual."""
        assert self.preconditioner is not None
        if known is None:
            t, intercept = self.preconditioner.solve(target, total)
        else:
            pushed = self.preconditioner.guess(known)
            t, intercept = self.preconditioner.solve(-pushed, total - known.sum(axis=0))
        a = self.curvature.times(t) + (0.0 if known is None else known)
        scores = self.gram.times(a)
        return Change(a, intercept, scores, math.inf), target - t - scores - intercept

    def solve(self, target: Array, known: Array | None, total: Array) -> Iterator[Change]:
        """Ever better changes `known` + W t that sum to `total`. It ends where rounding or patience does."""
        assert self.preconditioner is not None
        weigh, no_sum = self.curvature.times, np.zeros_like(total)
        a, intercept, scores, residual = np.zeros_like(target), no_sum, np.zeros_like(target), target
        if started := known is not None or (self.fit_intercept and total.any()):
            (a, intercept, scores, _), residual = self._first_change(target, known, total)
        axis = None if self.blocks > 1 else 0  # outputs that are not coupled take steps of their own lengths
        recurrence = Recurrence(residual, lambda u, v: (weigh(u) * v).sum(axis=axis))
        for count in itertools.count():
            preconditioned, shift = self.preconditioner.solve(recurrence.residual, no_sum)
            recurrence.residual, intercept = recurrence.residual - shift, intercept + shift
            search = recurrence.turn(preconditioned)
            solved = not np.any(recurrence.square > 0)
            if count or started or solved:
                square = np.vdot(weigh(recurrence.residual), recurrence.residual)
                yield Change(a, intercept, scores, float(square))
            if count > self.patience:
                self.effort, self.planned = 4 * self.effort, False
                return
            if solved:
                return
            move = weigh(search)
            moved = self.gram.times(move)
            if (length := recurrence.advance(search + moved)) is None:
                raise Indefinite
            a, scores = a + length * move, scores + length * moved

    @property
    def float32_products(self) -> bool:
        return self.gram.points is not self.points

    def exact_scores(self, a: Array) -> Array:
        """Ka in float64."""
        return self.points.times(self.points, a) if self.float32_products else self.gram.times(a)
