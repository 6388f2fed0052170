"""Decomposition for piecewise losses: solve the dual on a working set, then update the other rows' scores.

This is the method of Joachims (1999), with its shrinking, and with SMO (Platt, 1998) on each working set.

Kernel values are kept only while all active rows form one block. Otherwise computing them afresh in tiles,
for the coefficients that changed, is faster than fetching rows of a cache from memory.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import checkpoint
from thalweg.kernels.points import Points
from thalweg.objectives.kernel import KernelProblem, QuadraticDual, Scores
from thalweg.solvers.driver import Progress
from thalweg.solvers.goals import Goal, unit_goal
from thalweg.solvers.kernel.block import loops, solve_block
from thalweg.solvers.kernel.cache import KernelCache
from thalweg.solvers.kernel.proof import proven

_WORKING_SET = 512  # its Gram matrix in float32 stays close to the processor
_SMALL_SET = 384  # for few rows, where that matrix is half of the work
_ONE_BLOCK = 600  # rows up to which they all form the working set
_ONE_TILE = 200  # rows up to which a float64 block, which also serves the proof, is faster than float32
_FEW_ROWS = 3000  # up to here a round costs less than the Python around it: few, thorough rounds win
_INEXACTNESS = 0.15  # of the violation; on many rows, solving a block further is undone by the next
_THOROUGH = 0.003
_WORTH_SHRINKING = 0.15  # share of the active rows
_FLOAT32_GAP = 1e-7  # a relative gap that float32 tiles can reach, with scores corrected in float64
_PATIENCE = 30  # rounds without progress, beyond one turn for every row
_ROUNDS_FOR_EXTRA = 5  # after which one more adds little to the time
_FAST = 0.6  # of the gap, left by a round
_EXTRA_SHARE = 0.03  # of the goal, down to which such rounds go on
_MOST_PROOFS = 4  # the first two after float32 rounds, the others after float64


class _Dual:
    """The coefficients, and the scores that they give on the active rows."""

    def __init__(self, problem: KernelProblem, qp: QuadraticDual, points: Points) -> None:
        self.problem, self.qp = problem, qp
        self.a: Array = np.zeros(len(points))
        self.largest_target, self.longest = np.abs(qp[2:4]).max(), problem.lengths.max()
        self.value = problem.baseline.saturated  # of the dual
        self.recent = np.zeros(len(points), bool)  # the last working set
        self.size = _SMALL_SET if len(points) <= _FEW_ROWS else _WORKING_SET
        self.shrunk: list[tuple[Array, Array]] = []  # rows that were shrunk away, and `a` when they left
        self.use(points, Scores(*np.zeros((2, len(points), 1))))

    def use(self, points: Points, scores: Scores) -> None:
        """Go on with these points, from these scores of all rows."""
        self.points, self.f, self.errors = points, scores.values[:, 0].copy(), scores.errors[:, 0]
        self.travelled, self.cache = 0.0, KernelCache(points, self.problem.budget / (1 + self.problem.peers))
        self._activate(np.arange(len(points)), points)

    def _activate(self, rows: Array, points: Points) -> None:
        self.rows = rows
        self.cache.activate(rows, points)
        self.gram = points.tile(points) if len(rows) <= _ONE_BLOCK else None
        self.up, self.down = np.empty((2, len(rows)))
        self._check_kkt()

    def _check_kkt(self) -> None:
        state, balanced = (self.rows, self.a, self.f, *self.qp), self.problem.fit_intercept
        self.highest, self.lowest, self.intercept = loops().kkt_thresholds(
            *state, balanced, self.up, self.down
        )
        self.violation = self.highest - self.lowest
        # The whole gap, if the shrunk rows still belong where they are.
        self.gap = self.problem.alpha * abs(loops().active_gap(*state, self.intercept))

    @property
    def noise(self) -> float:
        """The violation that rounding amounts to. A far target stops counting once its row is at a bound."""
        sizes = np.abs(self.a)
        scores = self.longest * (self.problem.lengths @ sizes)
        active = scores + abs(self.intercept) + self.qp.ridge @ sizes + abs(self.violation)
        return 4 * EPSILON * (min(self.largest_target, active) + scores)

    def _choose(self) -> Array:
        """The next working set."""
        bounds = self.up, self.down, self.highest, self.lowest
        chosen = self.rows[loops().choose(self.rows, *bounds, self.recent, self.size)]
        self.recent = np.zeros(len(self.a), bool)
        self.recent[chosen] = True
        return chosen

    def advance(self, inexactness: float) -> bool:
        """Improve one working set. Returns whether anything changed."""
        if not self.violation > 2 * (noise := self.noise):
            return False
        chosen, gram = self.rows, self.gram
        if gram is None:
            gram = self.cache.block(chosen := self._choose())
        old, scores, qp = self.a[chosen], self.f[chosen], QuadraticDual(*[part[chosen] for part in self.qp])
        tolerance = max(inexactness * self.violation, noise)
        new = solve_block(gram, old, scores + self.intercept, qp, self.problem.fit_intercept, tolerance)
        change = new - old
        if not len(moved := change.nonzero()[0]):
            return False
        self.a[chosen] = new
        self.travelled += np.abs(change) @ self.problem.lengths[chosen]
        if self.gram is not None:
            self.f[self.rows] += self.gram[:, moved] @ change[moved]
        else:
            self.f[self.rows] += self.cache.times(chosen[moved], change[moved])
        self.value += self.problem.alpha * loops().gain(chosen, old, scores, self.a, self.f, *self.qp[2:])
        self._check_kkt()
        return True

    def shrink(self) -> None:
        """Stop updating the rows that are far from leaving their bounds."""
        if len(self.rows) <= (_ONE_BLOCK if self.shrunk else _FEW_ROWS):
            return
        idle = (self.up < self.lowest) & (self.down > self.highest)
        if np.count_nonzero(idle) > _WORTH_SHRINKING * len(idle):
            self.shrunk.append((self.rows[idle], self.a.copy()))
            self._activate(self.rows[~idle], self.points.take(self.rows[~idle]))

    def unshrink(self) -> None:
        """Bring the scores of the shrunk rows up to date, and make all rows active."""
        for rows, before in self.shrunk:
            if len(moved := np.flatnonzero(self.a != before)):
                change = (self.a - before)[moved, None]
                self.f[rows] += self.points.take(rows).times(self.points.take(moved), change)[:, 0]
        self.shrunk = []
        self._activate(np.arange(len(self.a)), self.points)

    def scores(self) -> Scores:
        """Accurate enough for a proof. No rows may be shrunk."""
        if self.gram is not None and self.points is self.problem.points:
            return self.problem.from_product(self.a[:, None], self.gram @ self.a[:, None])
        errors = self.errors + self.points.errors() * self.problem.lengths * self.travelled
        return self.problem.scores(self.a[:, None], Scores(self.f[:, None], errors[:, None]), self.intercept)

    @property
    def w(self) -> Array:
        return np.concatenate([self.a, [self.intercept]])[:, None]


def smo(problem: KernelProblem, w: Array, goal: Goal) -> Iterator[Progress]:
    """Decomposition from a = 0 whatever `w` is, since it needs a point that is feasible for the dual."""
    assert problem.quadratic_dual is not None
    # A few heavy rows must not loosen the goal for the typical ones, which have this share of the weight.
    share = min(len(problem.y) * np.sort(problem.weights[:, 0])[len(problem.y) // 2], 1.0)
    wanted = share * unit_goal(problem, goal)
    usual, finest = _THOROUGH if len(problem.y) <= _FEW_ROWS else _INEXACTNESS, 0.1 * wanted
    float32_will_do = wanted >= _FLOAT32_GAP and len(problem.y) > _ONE_TILE
    dual = _Dual(
        problem, problem.quadratic_dual, problem.points.float32() if float32_will_do else problem.points
    )
    failures, lowest, idle = 0, np.inf, 0
    for count in itertools.count():
        checkpoint()
        before = dual.gap
        moving = dual.advance(finest if len(dual.rows) <= _ONE_BLOCK else usual)
        lowest, idle = (dual.gap, 0) if dual.gap < 0.9 * lowest else (lowest, idle + 1)
        stuck = not moving or idle > _PATIENCE + len(dual.a) / _WORKING_SET
        # A gap can be small while the intercept is still unsettled. Fast rounds are a cheap cure.
        extra = count >= _ROUNDS_FOR_EXTRA and dual.gap < _FAST * before
        enough = share * goal(dual.value + dual.gap)
        if dual.gap > (_EXTRA_SHARE if extra else 1.0) * enough and not stuck:
            yield Progress(dual.w, dual.value + dual.gap, dual.gap, lambda: None, ready=False)
            dual.shrink()
            continue
        if dual.shrunk:
            dual.unshrink()
            lowest, idle = dual.gap, 0
            if dual.gap > share * goal(dual.value + dual.gap):
                continue
        scores = dual.scores()
        yield proven(problem, dual.w, scores)
        failures += 1
        if failures == _MOST_PROOFS or (stuck and dual.points is problem.points):
            return
        dual.use(problem.points if stuck or failures > 1 else dual.points, scores)
        lowest, idle = np.inf, 0
